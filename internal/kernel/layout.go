package kernel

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
	if open := slices.Index(shape, -1); open >= 0 {
		if shape[open] = 1; CheckShape(shape) == nil {
			shape[open] = size / Size(shape)
		}
	}
}

// CheckShape reports an empty axis or more than MaxElements elements.
func CheckShape(shape []int) error {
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
	if limit := freeGrowth + maxGrowth*given; computed > limit {
		return fmt.Errorf("the model computes %d values from %d inputs and weights, past the limit of %d", computed, given, limit)
	}
	return nil
}

// A Layout moves the elements of a tensor without computing. It is the same
// for real numbers and for codes.
type Layout interface {
	// Shape returns the shape of the result.
	Shape(in []int) ([]int, error)
	// Moves says where each run of the result comes from.
	Moves(in []int) Moves
}

// Moves builds a tensor from runs of Run elements of another. From holds the
// offset of each run's source, or -1 for a run of padding.
type Moves struct {
	Run  int
	From []int32
}

// Then returns the moves that make m and then next in one pass.
func (m Moves) Then(next Moves) Moves {
	run := min(m.Run, next.Run)
	for m.Run%run != 0 || next.Run%run != 0 {
		run--
	}
	both := Moves{run, make([]int32, 0, len(next.From)*next.Run/run)}
	for _, start := range next.From {
		for at := int(start); at < int(start)+next.Run; at += run {
			if start < 0 || m.From[at/m.Run] < 0 {
				both.From = append(both.From, -1)
			} else {
				both.From = append(both.From, m.From[at/m.Run]+int32(at%m.Run))
			}
		}
	}
	return both
}

// Move applies m to src, writing fill in the padding.
func Move[T any](dst, src []T, m Moves, fill T) {
	for i, from := range m.From {
		switch run := dst[i*m.Run:][:m.Run]; {
		case from < 0:
			Fill(run, fill)
		case m.Run == 1:
			run[0] = src[from]
		default:
			copy(run, src[from:])
		}
	}
}

// Fill sets every element of dst to v.
func Fill[T any](dst []T, v T) {
	n := min(len(dst), 8)
	for i := range n {
		dst[i] = v
	}
	for ; n < len(dst); n *= 2 {
		copy(dst[n:], dst[:n])
	}
}

// moves enumerates a result whose index i on an axis lies at offsets[axis][i]
// in the source, or in the padding if that is negative.
func moves(offsets [][]int) Moves {
	m := Moves{Run: 1, From: []int32{0}}
	for len(offsets) > 0 && slices.Equal(offsets[len(offsets)-1], ramp(len(offsets[len(offsets)-1]), m.Run)) {
		m.Run *= len(offsets[len(offsets)-1])
		offsets = offsets[:len(offsets)-1]
	}
	for _, axis := range offsets {
		next := make([]int32, 0, len(m.From)*len(axis))
		for _, base := range m.From {
			for _, offset := range axis {
				if base < 0 || offset < 0 {
					next = append(next, -1)
				} else {
					next = append(next, base+int32(offset))
				}
			}
		}
		m.From = next
	}
	return m
}

func ramp(n, stride int) []int {
	offsets := make([]int, n)
	for i := range offsets {
		offsets[i] = i * stride
	}
	return offsets
}

// ramps returns the offsets that copy a tensor as it is.
func ramps(shape []int) [][]int {
	offsets := make([][]int, len(shape))
	for axis, n := range shape {
		offsets[axis] = ramp(n, Size(shape[axis+1:]))
	}
	return offsets
}

// Pad surrounds a tensor with zeros: so many before and after on each axis.
type Pad struct{ Amounts [][2]int }

// Shape implements [Layout].
func (p Pad) Shape(in []int) ([]int, error) {
	if len(p.Amounts) != len(in) || slices.ContainsFunc(p.Amounts, func(a [2]int) bool { return min(a[0], a[1]) < 0 || max(a[0], a[1]) > MaxElements }) {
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
	if !slices.Equal(slices.Sorted(slices.Values(t.Order)), ramp(len(in), 1)) {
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
	if t.Axis < 0 || t.Axis >= len(in) || len(t.Indices) == 0 || slices.Min(t.Indices) < 0 || slices.Max(t.Indices) >= in[t.Axis] {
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

// Stretch returns the moves that broadcast shape in to shape out.
func Stretch(in, out []int) Moves {
	offsets := ramps(in)
	for axis, n := range out {
		if in[axis] != n {
			offsets[axis] = make([]int, n)
		}
	}
	return moves(offsets)
}

// ConcatShape returns the shape of the tensors joined along an axis.
func ConcatShape(axis int, in [][]int) ([]int, error) {
	if len(in) == 0 || axis < 0 || axis >= len(in[0]) {
		return nil, fmt.Errorf("shapes %v have no axis %d", in, axis)
	}
	out := slices.Clone(in[0])
	for _, shape := range in[1:] {
		if len(shape) != len(out) || !slices.Equal(shape[:axis], out[:axis]) || !slices.Equal(shape[axis+1:], out[axis+1:]) {
			return nil, fmt.Errorf("shapes %v and %v differ beside the joined axis", in[0], shape)
		}
		out[axis] += shape[axis]
	}
	return out, nil
}

// CopyRows copies rows of n elements between two matrices with these strides.
func CopyRows[T any](dst []T, dstStride int, src []T, srcStride, rows, n int) {
	for r := range rows {
		copy(dst[r*dstStride:][:n], src[r*srcStride:])
	}
}
