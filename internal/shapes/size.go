package shapes

import (
	"fmt"
	"slices"
)

// Size returns the number of elements of a tensor with this shape.
func Size(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// MaxElements bounds one sample of a tensor, and one weight.
const MaxElements = 1 << 28

// FillOpen replaces a −1 in shape by what the other axes leave of size.
func FillOpen(shape []int, size int) {
	open := slices.Index(shape, -1)
	if open < 0 {
		return
	}
	shape[open] = 1
	if Check(shape) == nil {
		shape[open] = size / Size(shape)
	}
}

// Check reports an empty axis or more than MaxElements elements.
func Check(shape []int) error {
	n := 1
	for _, d := range shape {
		if d < 1 || d > MaxElements/n {
			return fmt.Errorf("want a shape of 1 to %d elements, got %v", MaxElements, shape)
		}
		n *= d
	}
	return nil
}

// A model may compute freeGrowth elements from a sample, and maxGrowth more for each
// element of its inputs and weights.
const (
	freeGrowth = 1 << 22
	maxGrowth  = 1 << 13
)

// CheckGrowth refuses to run a model whose few given elements, in inputs and
// weights, would fill the memory with those that it computes.
func CheckGrowth(given, computed int) error {
	limit := freeGrowth + maxGrowth*given
	if computed > limit {
		return fmt.Errorf("the model computes %d values from %d inputs and weights, past the limit of %d",
			computed, given, limit)
	}
	return nil
}

// Broadcast returns the shape of an element-wise result. The operands have one
// rank, and on each axis the same size or a size of 1.
func Broadcast(a, b []int) ([]int, error) {
	out := slices.Clone(a)
	for axis := range max(len(a), len(b)) {
		if len(a) != len(b) || a[axis] != b[axis] && min(a[axis], b[axis]) != 1 {
			return nil, fmt.Errorf("shapes %v and %v do not match", a, b)
		}
		out[axis] = max(a[axis], b[axis])
	}
	return out, nil
}

// Concat returns the shape of the tensors joined along an axis.
func Concat(axis int, in [][]int) ([]int, error) {
	if len(in) == 0 || axis < 0 || axis >= len(in[0]) {
		return nil, fmt.Errorf("shapes %v have no axis %d", in, axis)
	}
	out := slices.Clone(in[0])
	for _, shape := range in[1:] {
		sameRank := len(shape) == len(out)
		if !sameRank || !slices.Equal(shape[:axis], out[:axis]) || !slices.Equal(shape[axis+1:], out[axis+1:]) {
			return nil, fmt.Errorf("shapes %v and %v differ beside the joined axis", in[0], shape)
		}
		out[axis] += shape[axis]
	}
	return out, nil
}

// GCD returns the greatest common divisor of two numbers that are not negative.
func GCD[T int | int64](a, b T) T {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Alike reports whether two shapes are the same but for axes of length 1.
func Alike(a, b []int) bool {
	squeezed := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
	}
	return slices.Equal(squeezed(a), squeezed(b))
}
