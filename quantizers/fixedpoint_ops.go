package quantizers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// Add returns the sum of two aligned tensors of one shape, in x's container.
func (x FixedPoint) Add(other FixedPoint) (FixedPoint, error) {
	if err := errors.Join(x.Validate(), other.Validate()); err != nil {
		return FixedPoint{}, err
	}
	if !slices.Equal(x.Shape, other.Shape) || !x.alignedWith(other) {
		const mismatch = "want aligned tensors of one shape, got %v with %v fractional bits and %v with %v"
		return FixedPoint{}, fmt.Errorf(mismatch, x.Shape, x.FracBits, other.Shape, other.FracBits)
	}
	x.Values = slices.Clone(x.Values)
	for i, v := range other.Values {
		x.Values[i] += v
	}
	return x, x.Validate()
}

// AlignAndAdd aligns x and other in a buffer of bufferBits, the sign included, and
// adds them. It also returns the left shift that each took. A value that the buffer
// cannot hold is an [ErrOverflow].
func (x FixedPoint) AlignAndAdd(other FixedPoint, bufferBits int) (sum FixedPoint, shifts [2][]int, err error) {
	a, shiftA, errA := x.Align(other, bufferBits-1)
	b, shiftB, errB := other.Align(x, bufferBits-1)
	if err := cmp.Or(errA, errB); err != nil {
		return sum, shifts, err
	}
	sum, err = a.Add(b)
	return sum, [2][]int{shiftA, shiftB}, err
}

func (x FixedPoint) alignedWith(other FixedPoint) bool {
	return slices.Max(zip(x.FracBits, other.FracBits, func(a, b int) int { return max(a-b, b-a) })) == 0
}

// Mul multiplies x by a tensor of its shape, a vector along its last axis or a
// single number, in x's container.
func (x FixedPoint) Mul(other FixedPoint) (FixedPoint, error) {
	if err := errors.Join(x.Validate(), other.Validate()); err != nil {
		return FixedPoint{}, err
	}
	if len(other.Values) != 1 && !slices.Equal(other.Shape, x.Shape) && !slices.Equal(other.Shape, []int{x.channels()}) {
		return FixedPoint{}, fmt.Errorf("cannot multiply shape %v by shape %v", x.Shape, other.Shape)
	}
	x.Values, x.FracBits = slices.Clone(x.Values), zip(x.FracBits, other.FracBits, plus)
	for i, v := range x.Values {
		factor := entry(other.Values, i)
		if math.Abs(float64(v)*float64(factor)) > 1<<(maxValueBits+1) {
			return FixedPoint{}, fmt.Errorf("%w: %d × %d does not fit %d value bits", ErrOverflow, v, factor, x.ValueBits)
		}
		x.Values[i] *= factor
	}
	return x, x.Validate()
}

// Concat joins x and other along an axis, which counts from the end if negative,
// in the wider container. Along the last axis each channel keeps its fractional
// bits; along any other the two must be aligned.
func (x FixedPoint) Concat(other FixedPoint, axis int) (FixedPoint, error) {
	if err := errors.Join(x.Validate(), other.Validate()); err != nil {
		return FixedPoint{}, err
	}
	if axis < 0 {
		axis += len(x.Shape)
	}
	shape, err := shapes.Concat(axis, [][]int{x.Shape, other.Shape})
	if err != nil {
		return FixedPoint{}, err
	}
	y := FixedPoint{make([]int64, shapes.Size(shape)), shape, x.FracBits, max(x.ValueBits, other.ValueBits)}
	if axis == len(shape)-1 {
		spread := func(x FixedPoint) []int { return slices.Repeat(x.FracBits, x.channels()/len(x.FracBits)) }
		y.FracBits = append(spread(x), spread(other)...)
	} else if !x.alignedWith(other) {
		return FixedPoint{}, fmt.Errorf("want aligned tensors, got %v and %v fractional bits", x.FracBits, other.FracBits)
	}
	rows, left, right := shapes.Size(shape[:axis]), shapes.Size(x.Shape[axis:]), shapes.Size(other.Shape[axis:])
	shapes.CopyRows(y.Values, left+right, x.Values, left, rows, left)
	shapes.CopyRows(y.Values[min(left, len(y.Values)):], left+right, other.Values, right, rows, right)
	return y, nil
}
