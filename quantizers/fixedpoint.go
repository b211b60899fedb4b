package quantizers

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// A FixedPoint is a tensor of integers with a binary point: each stands for
// value / 2^FracBits. Its methods leave it unchanged and return a new one.
type FixedPoint struct {
	Values []int64
	Shape  []int
	// FracBits has one entry for the whole tensor, or one for each position on
	// the last axis. They may be negative.
	FracBits []int
	// ValueBits is the width without the sign: values lie in [−2^ValueBits, 2^ValueBits).
	ValueBits int
}

// ErrOverflow is the cause when a result does not fit its value bits.
var ErrOverflow = errors.New("fixed-point overflow")

// maxValueBits leaves an int64 room for a sum.
const maxValueBits = 61

// NewFixedPoint rounds reals to the given format, halves to even, and saturates them.
func NewFixedPoint(reals []float32, shape []int, valueBits int, fracBits ...int) (FixedPoint, error) {
	x := FixedPoint{make([]int64, len(reals)), slices.Clone(shape), slices.Clone(fracBits), valueBits}
	if err := x.Validate(); err != nil {
		return FixedPoint{}, err
	}
	for i, v := range reals {
		x.Values[i] = x.round(math.Ldexp(float64(v), entry(fracBits, i)))
	}
	return x, nil
}

// Validate reports fields that do not fit together. The zero FixedPoint, like
// any without fractional bits, is not quantized.
func (x FixedPoint) Validate() error {
	size, channels := shapes.Size(x.Shape), x.channels()
	switch {
	case len(x.FracBits) == 0:
		return errors.New("want a quantized tensor, got one without fractional bits")
	case size != len(x.Values):
		return fmt.Errorf("want %d values for shape %v, got %d", size, x.Shape, len(x.Values))
	case len(x.FracBits) != 1 && len(x.FracBits) != channels:
		return fmt.Errorf("want fractional bits for the tensor or for each of %d channels, got %d",
			channels, len(x.FracBits))
	case x.ValueBits < 1 || x.ValueBits > maxValueBits:
		return fmt.Errorf("want 1 to %d value bits, got %d", maxValueBits, x.ValueBits)
	}
	for _, v := range x.Values {
		if v>>x.ValueBits != v>>63 {
			return fmt.Errorf("%w: %d does not fit %d value bits", ErrOverflow, v, x.ValueBits)
		}
	}
	return nil
}

// entry returns the entry for element i of a list that is per tensor or per channel.
func entry[T any](list []T, i int) T { return list[i%len(list)] }

// zip applies f to two such lists.
func zip(a, b []int, f func(a, b int) int) []int {
	out := make([]int, max(len(a), len(b)))
	for i := range out {
		out[i] = f(entry(a, i), entry(b, i))
	}
	return out
}

func plus(a, b int) int { return a + b }

func (x FixedPoint) channels() int { return shapes.Size(x.Shape[max(len(x.Shape)-1, 0):]) }

// round returns the whole number nearest to v, halves to even, saturated to x's value bits.
func (x FixedPoint) round(v float64) int64 {
	limit := int64(1) << x.ValueBits
	if !(v > float64(-limit)) {
		return -limit
	}
	return min(int64(math.RoundToEven(min(v, float64(limit)))), limit-1)
}

// Float32 returns the real numbers that x stands for.
func (x FixedPoint) Float32() []float32 {
	reals := make([]float32, len(x.Values))
	for i, v := range x.Values {
		reals[i] = float32(math.Ldexp(float64(v), -entry(x.FracBits, i)))
	}
	return reals
}

// Rescale returns x in another format, halves rounded up and saturated, and the
// left shift that this took.
func (x FixedPoint) Rescale(valueBits int, fracBits ...int) (y FixedPoint, shift []int, err error) {
	y = FixedPoint{make([]int64, len(x.Values)), x.Shape, slices.Clone(fracBits), valueBits}
	if err := errors.Join(x.Validate(), y.Validate()); err != nil {
		return FixedPoint{}, nil, err
	}
	shift = zip(fracBits, x.FracBits, func(to, from int) int { return to - from })
	for i, v := range x.Values {
		n := entry(shift, i)
		right := Rescale{Multiplier: 1, Shift: min(max(-n, 0), maxValueBits+1), Rounding: HalfUp}
		y.Values[i] = y.shiftLeft(right.Apply(v), max(n, 0))
	}
	return y, shift, nil
}

// shiftLeft returns v × 2^n, saturated to x's value bits.
func (x FixedPoint) shiftLeft(v int64, n int) int64 {
	if v != 0 && (n > x.ValueBits || v>>(x.ValueBits-n) != v>>63) {
		return x.round(math.Inf(int(v>>63 | 1)))
	}
	return v << n
}

// Align returns x with as many fractional bits as either it or other has, in
// a container of valueBits, and the left shift that this took. No bit is lost:
// a value that does not fit is an [ErrOverflow].
func (x FixedPoint) Align(other FixedPoint, valueBits int) (y FixedPoint, shift []int, err error) {
	if err := errors.Join(x.Validate(), other.Validate()); err != nil {
		return FixedPoint{}, nil, err
	}
	if len(other.FracBits) != 1 && len(other.FracBits) != x.channels() {
		return FixedPoint{}, nil, fmt.Errorf("cannot align %d channels with %d", x.channels(), len(other.FracBits))
	}
	y, shift, err = x.Rescale(valueBits, zip(x.FracBits, other.FracBits, func(a, b int) int { return max(a, b) })...)
	for i, v := range y.Values {
		n := entry(shift, i)
		if v>>n != x.Values[i] || v>>n<<n != v {
			return FixedPoint{}, nil, fmt.Errorf("%w: %d shifted by %d does not fit %d value bits",
				ErrOverflow, x.Values[i], n, valueBits)
		}
	}
	return y, shift, err
}

// Expand aligns the channels of x with the finest, as Align does two tensors.
func (x FixedPoint) Expand(valueBits int) (y FixedPoint, shift []int, err error) {
	if y, shift, err = x.Align(FixedPoint{[]int64{0}, nil, []int{finest(x.FracBits)}, 1}, valueBits); err == nil {
		y.FracBits = y.FracBits[:1]
	}
	return y, shift, err
}

func finest(fracBits []int) int { return slices.Max(append([]int{math.MinInt32}, fracBits...)) }

// Shift moves the values left by n bits, saturating, or right by −n, flooring.
// The binary point stays.
func (x FixedPoint) Shift(n int) FixedPoint {
	x.Values = slices.Clone(x.Values)
	for i, v := range x.Values {
		x.Values[i] = x.shiftLeft(v>>max(-n, 0), max(n, 0))
	}
	return x
}

// ShiftPoint divides x by 2^n by moving its binary point. The values stay.
func (x FixedPoint) ShiftPoint(n int) FixedPoint {
	x.FracBits = zip(x.FracBits, []int{n}, plus)
	return x
}

func (x FixedPoint) String() string {
	return fmt.Sprintf("FixedPoint%v with %d value bits and %v fractional bits: %v",
		x.Shape, x.ValueBits, x.FracBits, x.Values)
}
