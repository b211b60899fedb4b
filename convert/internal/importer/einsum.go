package importer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/shapes"
)

var equation = regexp.MustCompile(`^([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)$`)

// Einsum multiplies two operands as an equation of Einstein's says. One may be a constant.
func (b *Builder) Einsum(text string, p, q Value) Value {
	terms := equation.FindStringSubmatch(strings.ReplaceAll(text, " ", ""))
	if terms == nil || len(terms[1]) != b.Rank(p) || len(terms[2]) != b.Rank(q) {
		b.Fail("want an equation with a letter for each axis of two operands and of the result, got %q", text)
		return Placeholder()
	}
	if b.Batch == OpenBatch {
		b.Fail("it may work along the batch, which must then be fixed at 1")
		return Placeholder()
	}
	left, right, result := terms[1], terms[2], terms[3]
	if !p.Computed() {
		p, q, left, right = q, p, right, left
	}
	sizes := map[rune]int{}
	for i, n := range slices.Concat(b.Shape(p), b.Shape(q)) {
		sizes[rune((left + right)[i])] = n
	}
	// pick returns the letters of a term that are in the other operand, or not, and in the result, or not.
	pick := func(term, other string, inOther, inResult bool) string {
		return strings.Map(func(letter rune) rune {
			if strings.ContainsRune(other, letter) != inOther || strings.ContainsRune(result, letter) != inResult {
				return -1
			}
			return letter
		}, term)
	}
	shape := func(letters string) (all []int) {
		for _, letter := range letters {
			all = append(all, sizes[letter])
		}
		return all
	}
	arrange := func(x Value, from, to string) Value {
		var order []int
		for _, letter := range to {
			order = append(order, strings.IndexRune(from, letter))
		}
		return b.Transpose(x, order)
	}
	stack, summed := pick(left, right, true, true), pick(left, right, true, false)
	rows, columns := pick(left, right, false, true), pick(right, left, false, true)
	matrices := func(x Value, term, first, second string) Value {
		matrix := []int{shapes.Size(shape(first)), shapes.Size(shape(second))}
		return b.Reshape(arrange(x, term, stack+first+second), append(shape(stack), matrix...))
	}
	y := b.Product(matrices(p, left, rows, summed), matrices(q, right, summed, columns))
	return arrange(b.Reshape(y, shape(stack+rows+columns)), stack+rows+columns, result)
}
