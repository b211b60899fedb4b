package quantizers

import (
	"fmt"
	"math"
	"slices"
)

// A QFloat is a [FixedPoint] times real scales, as weights are, and their
// products until an output quantizer rounds them.
type QFloat struct {
	FP FixedPoint
	// Scales has one entry for the whole tensor, or one for each position on the
	// last axis.
	Scales []float32
}

// NewQFloat divides reals by the scales, and rounds them as [NewFixedPoint] does.
func NewQFloat(reals []float32, shape []int, valueBits int, scales []float32, fracBits ...int) (QFloat, error) {
	x := QFloat{FixedPoint{make([]int64, len(reals)), shape, fracBits, valueBits}, slices.Clone(scales)}
	if err := x.Validate(); err != nil {
		return QFloat{}, err
	}
	scaled := make([]float32, len(reals))
	for i, v := range reals {
		scaled[i] = v / entry(scales, i)
	}
	var err error
	x.FP, err = NewFixedPoint(scaled, shape, valueBits, fracBits...)
	return x, err
}

// Validate reports fields that do not fit together.
func (x QFloat) Validate() error {
	if err := x.FP.Validate(); err != nil {
		return err
	}
	n := len(x.Scales)
	if n != 1 && n != x.FP.channels() {
		return fmt.Errorf("want a scale for the tensor or for each of %d channels, got %d", x.FP.channels(), n)
	}
	for _, scale := range x.Scales {
		if !(scale > 0 && scale <= math.MaxFloat32) {
			return fmt.Errorf("want positive scales, got %v", scale)
		}
	}
	return nil
}

// Float32 returns the real numbers that x stands for.
func (x QFloat) Float32() []float32 {
	reals := x.FP.Float32()
	for i := range reals {
		reals[i] *= entry(x.Scales, i)
	}
	return reals
}

// Add returns the sum of two aligned tensors with the same scales.
func (x QFloat) Add(other QFloat) (QFloat, error) {
	if !slices.Equal(x.Scales, other.Scales) {
		return QFloat{}, fmt.Errorf("want the same scales, got %v and %v", x.Scales, other.Scales)
	}
	sum, err := x.FP.Add(other.FP)
	return QFloat{sum, x.Scales}, err
}

// ToFixedPoint rounds the scales to scaleBits, and returns x multiplied by
// them, in x's container, with the rounded scales.
func (x QFloat) ToFixedPoint(scaleBits int) (y, scales FixedPoint, err error) {
	if err := x.Validate(); err != nil {
		return y, scales, err
	}
	scales = FixedPoint{Shape: []int{len(x.Scales)}, ValueBits: scaleBits}
	for _, scale := range x.Scales {
		value, frac := roundScale(scale, scaleBits)
		scales.Values, scales.FracBits = append(scales.Values, value), append(scales.FracBits, frac)
	}
	y, err = x.FP.Mul(scales)
	return y, scales, err
}

// roundScale returns a positive scale as value / 2^frac, with a value of the given
// width. A power of two saturates: in 8 bits, 1 becomes 255/256.
func roundScale(scale float32, bits int) (value int64, frac int) {
	frac = bits - IntegerBits(scale)
	return min(int64(math.RoundToEven(math.Ldexp(float64(scale), frac))), 1<<bits-1), frac
}

// IntegerBits returns ⌈log₂ x⌉, the bits before the binary point of a format
// that reaches x > 0. It takes the logarithm in float32, as QuantizeML does.
func IntegerBits(x float32) int {
	x = min(max(x, math.SmallestNonzeroFloat32), math.MaxFloat32)
	return int(math.Ceil(float64(float32(math.Log(float64(x))) / float32(math.Ln2))))
}

// MaxFracBits returns the most fractional bits with which a format still reaches
// a magnitude. The result is at most valueBits.
func MaxFracBits(valueBits int, magnitude float32) int {
	return valueBits - max(IntegerBits(magnitude), 0)
}
