package quantizers

import (
	"fmt"
	"math"
	"math/bits"
)

const (
	// DefaultBufferBits is the width of a fixed-point layer's working integers.
	DefaultBufferBits = 32
	scaleBits         = 8 // of a channel's multiplier
)

// fixedPoint is QuantizeML's arithmetic: each activation is a [FixedPoint], with a
// binary point and no offset, and shifts align them.
type fixedPoint struct {
	bufferBits int
}

func (fixedPoint) Name() string           { return "fixedpoint" }
func (fixedPoint) MaxActivationBits() int { return 8 }

func (fixedPoint) Rules() Rules {
	return Rules{FullRange: true, BiasBits: 8, SignedBytes: true, InputsToEven: true}
}

// Format stores unsigned values in an int8 too, less 128. No format has more
// fractional bits than value bits.
func (fixedPoint) Format(step float32, below int32, bits int) Format {
	q := OutputQuantizer{Bits: bits, Step: step, Below: below}
	limit := int32(1) << q.ValueBits()
	f := Format{Scale: stepOf(min(fracBits(step), q.ValueBits())), Min: -limit, Max: limit - 1}
	if below == 0 {
		f.Zero, f.Min, f.Max = -128, -128, f.Max-128
	}
	return f
}

func stepOf(fracBits int) float32 { return float32(math.Ldexp(1, -fracBits)) }

// fracBits returns the fractional bits whose step is nearest by ratio.
func fracBits(step float32) int {
	fraction, exponent := math.Frexp(float64(step))
	if fraction < math.Sqrt2/2 {
		exponent--
	}
	return -exponent
}

func (fixedPoint) Channel(in, out Format, step float64, largest int32) Channel {
	ratio := float64(in.Scale) / float64(out.Scale)
	r := NewRescale(max(ratio*max(step, minScale), 0x1p-31), scaleBits, HalfUp)
	// QuantizeML multiplies in float32. Where weights are fine enough to make up for
	// it, a shorter multiplier keeps every product that does not saturate exact.
	exact := 24 - bits.Len64(uint64(out.Reach()-1))
	if largest > 7 && r.Shift > exact {
		r.Multiplier, r.Shift = int32(math.Round(math.Ldexp(r.Real(), exact))), exact
	}
	if r.Real() < ratio*minScale {
		r.Multiplier++
	}
	return Channel{1, float32(r.Real() / ratio), r}
}

// Sum adds the extremes of both formats as FixedPoint tensors. That proves that every
// sum fits the buffer, and gives the shifts that the device applies.
func (t fixedPoint) Sum(a, b, out Format) (Sum, float32, error) {
	sum, shifts, err := extremes(a).AlignAndAdd(extremes(b), t.bufferBits)
	if err != nil {
		return Sum{}, 0, fmt.Errorf("a buffer of %d bits cannot hold every sum: %w", t.bufferBits, err)
	}
	_, outputShift, err := (&OutputQuantizer{Bits: t.MaxActivationBits(), Step: out.Scale}).Call(sum)
	if err != nil {
		return Sum{}, 0, err
	}
	return Sum{A: leftShift(shifts[0][0]), B: leftShift(shifts[1][0]), Out: leftShift(outputShift[0])}, out.Scale, nil
}

// extremes returns the least and the greatest value of a format.
func extremes(f Format) FixedPoint {
	values := []int64{int64(f.Min - f.Zero), int64(f.Max - f.Zero)}
	return FixedPoint{Values: values, Shape: []int{2}, FracBits: []int{fracBits(f.Scale)}, ValueBits: maxValueBits}
}

// leftShift multiplies by 2^n, which may be a fraction.
func leftShift(n int) Rescale { return NewRescale(math.Ldexp(1, n), 1, HalfUp) }

func (fixedPoint) Product(a, b, out Format) (Rescale, float32, error) {
	return NewRescale(float64(a.Scale)*float64(b.Scale)/float64(out.Scale), 1, HalfUp), out.Scale, nil
}
