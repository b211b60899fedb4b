package csource

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// add returns the body of a sum's function.
func (f *file) add(id string, l *integer.Layer, op *integer.Add) []string {
	linear, ok := integer.LinearSum{}, false
	if !f.sizeOnly { // finding it takes time, and it has no constants
		linear, ok = op.Linear(l)
	}
	if !ok {
		return binary(l, func(a, b string) []string { return f.exactSum(l, op, a, b) })
	}
	y, mask := l.Output, 1<<linear.Shift-1
	if linear.Doubt > 0 {
		exact := f.exactSum(l, op, "x0", "x1")
		exact[len(exact)-1] = "return " + exact[len(exact)-1] + ";"
		f.define("static APART int8_t %s_exact(int32_t x0, int32_t x1)\n{\n%s\n}\n\n",
			id, strings.Join(indented(exact), "\n"))
	}
	code := func(a, b string) []string {
		products := fmt.Sprintf("%s * INT32_C(%d) + %s * INT32_C(%d)", a, linear.A, b, linear.B)
		lines := []string{
			fmt.Sprintf("int32_t v = %s%s;", products, plus(int64(linear.Offset))),
			fmt.Sprintf("int32_t code = v >> %d;", linear.Shift),
		}
		if linear.Doubt > 0 {
			lines = append(lines, fmt.Sprintf("if ((v & %d) < %d) /* too near a tie to tell */", mask, linear.Doubt),
				fmt.Sprintf("    code = %s_exact(%s, %s);", id, a, b))
		}
		return append(lines, "(int8_t)"+f.limited(term{"code", shortBound}, y.Min, y.Max))
	}
	if scattered(l) {
		return binary(l, code)
	}
	lines := code("*x0", "*x1")
	lines[len(lines)-1] = "*y = " + lines[len(lines)-1] + ";"
	f.need("helium_add")
	loop := slices.Concat([]string{
		"for (; y != end; x0++, x1++, y++) {",
		"#ifdef ARM_HELIUM",
		fmt.Sprintf("    static const int32_t sum[] = {%d, %d, %d, %d, %d, %d, %d, %d};",
			linear.A, linear.B, linear.Offset, -linear.Shift, mask, linear.Doubt, y.Min, y.Max),
		"    const int32_t done = helium_add(x0, x1, y, (int32_t)(end - y - 1) >> 2, sum);",
		"    x0 += done, x1 += done, y += done;",
		"#endif",
	}, indented(lines), []string{"}"})
	start := []string{fmt.Sprintf("const int8_t *const end = y + %d;", y.Size())}
	if !byWords(l, linear) {
		return append(start, loop...)
	}
	f.need("cortex-m4/sum")
	everyByte := func(code int32) uint32 { return uint32(uint8(code)) * 0x01010101 }
	words := f.render("cortex-m4/add", map[string]any{
		"Sum": linear, "Size": y.Size() &^ 3, "Limited": narrowed(y),
		"ID": id, "Up": 32 - linear.Shift, "Doubtful": uint32(linear.Doubt)<<(32-linear.Shift) - 1,
		"Operands": []string{"b, a << 8, b << 8", "t, a << 8, b << 8", "b, a, b", "t, a, b"},
		"Bits":     []int{0, 16, 8, 24},
		"Low":      everyByte(y.Min), "High": everyByte(y.Max),
	})
	return slices.Concat(start, strings.Split(words, "\n"), loop)
}

// byWords reports whether a core with the DSP extension adds four codes at a time.
func byWords(l *integer.Layer, linear integer.LinearSum) bool {
	return !scattered(l) && l.Output.Size() >= 4 && linear.Shift > 0
}

// narrowed reports whether a tensor leaves out some codes of a byte.
func narrowed(t *integer.Tensor) bool { return t.Min > math.MinInt8 || t.Max < math.MaxInt8 }

// scattered reports whether a sum broadcasts an operand, or reads one from flash.
func scattered(l *integer.Layer) bool {
	return !pointwise(l) || l.Inputs[0].Constant != nil || l.Inputs[1].Constant != nil
}

// exactSum returns the declarations and then the value of a sum of two codes.
func (f *file) exactSum(l *integer.Layer, op *integer.Add, a, b string) []string {
	align := func(code string, t *integer.Tensor, r quantizers.Rescale) term {
		x := centred(code, t)
		if op.LeftShift > 0 {
			x = x.times(number64(1 << op.LeftShift))
		}
		return f.rescale(x, r)
	}
	left, declareLeft := align(a, l.Inputs[0], op.A).named("a")
	right, declareRight := align(b, l.Inputs[1], op.B).named("b")
	sum := left.plus(right)
	if op.Subtract {
		sum = left.minus(right)
	}
	return []string{declareLeft, declareRight, f.saturate(f.rescale(sum, op.Out), l.Output)}
}

func indented(lines []string) (deeper []string) {
	for _, line := range lines {
		deeper = append(deeper, "    "+line)
	}
	return deeper
}
