package shapes

import (
	"fmt"
	"slices"
)

// A Layout moves the elements of a tensor without computing. It is the same
// for real numbers and for codes.
type Layout interface {
	// Shape returns the shape of the result.
	Shape(in []int) ([]int, error)
	// Moves says where each run of the result comes from.
	Moves(in []int) Moves
}

// Pad surrounds a tensor with zeros. Amounts has how many go before and after, on each axis.
type Pad struct{ Amounts [][2]int }

// Shape implements [Layout].
func (p Pad) Shape(in []int) ([]int, error) {
	invalid := func(a [2]int) bool { return min(a[0], a[1]) < 0 || max(a[0], a[1]) > MaxElements }
	if len(p.Amounts) != len(in) || slices.ContainsFunc(p.Amounts, invalid) {
		return nil, fmt.Errorf("cannot pad shape %v by %v", in, p.Amounts)
	}
	out := slices.Clone(in)
	for axis, a := range p.Amounts {
		out[axis] += a[0] + a[1]
	}
	return out, nil
}

// Moves implements [Layout].
func (p Pad) Moves(in []int) Moves {
	offsets := ramps(in)
	for axis, a := range p.Amounts {
		offsets[axis] = slices.Concat(slices.Repeat([]int{-1}, a[0]), offsets[axis], slices.Repeat([]int{-1}, a[1]))
	}
	return moves(offsets)
}

// Transpose reorders axes: axis i of the result is axis Order[i] of the input.
type Transpose struct{ Order []int }

// Shape implements [Layout].
func (t Transpose) Shape(in []int) ([]int, error) {
	if !slices.Equal(slices.Sorted(slices.Values(t.Order)), Ramp(len(in), 1)) {
		return nil, fmt.Errorf("%v is no order of the axes of shape %v", t.Order, in)
	}
	return permute(in, t.Order), nil
}

// Moves implements [Layout].
func (t Transpose) Moves(in []int) Moves {
	return moves(permute(ramps(in), t.Order))
}

func permute[T any](items []T, order []int) []T {
	out := make([]T, len(order))
	for i, j := range order {
		out[i] = items[j]
	}
	return out
}

// Take picks positions on one axis. It crops, slices, reverses and repeats.
type Take struct {
	Axis    int
	Indices []int
}

// Shape implements [Layout].
func (t Take) Shape(in []int) ([]int, error) {
	outside := func(i int) bool { return i < 0 || i >= in[t.Axis] }
	if t.Axis < 0 || t.Axis >= len(in) || len(t.Indices) == 0 || slices.ContainsFunc(t.Indices, outside) {
		return nil, fmt.Errorf("cannot take %d positions on axis %d of shape %v", len(t.Indices), t.Axis, in)
	}
	out := slices.Clone(in)
	out[t.Axis] = len(t.Indices)
	return out, nil
}

// Moves implements [Layout].
func (t Take) Moves(in []int) Moves {
	offsets := ramps(in)
	offsets[t.Axis] = permute(offsets[t.Axis], t.Indices)
	return moves(offsets)
}
