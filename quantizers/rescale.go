package quantizers

import "math"

// A Rounding says how a [Rescale] drops the bits that it shifts out.
type Rounding uint8

const (
	// HalfUp rounds once, halves towards +∞.
	HalfUp Rounding = iota
	// Double is TFLite Micro's rule: round to 31 bits with halves up, and then
	// round the rest of the shift with halves away from zero.
	Double
	// Float32 is HalfUp with every step rounded to a float32, as QuantizeML
	// computes it. The two differ only once a product passes 24 bits.
	Float32
)

// A Rescale multiplies an integer by Multiplier / 2^Shift. With Multiplier 3
// and Shift 2 it takes 2 to 2 and −2 to −1, the halves going up.
type Rescale struct {
	Multiplier int32
	Shift      int // 0 to 62
	Rounding   Rounding
}

// NewRescale returns the rescale nearest to m whose multiplier has the given
// number of bits, at most 31. A magnitude too small to matter becomes zero.
func NewRescale(m float64, bits int, rounding Rounding) Rescale {
	fraction, exponent := math.Frexp(m)
	multiplier := math.Round(math.Ldexp(fraction, bits))
	if math.Abs(multiplier) == math.Ldexp(1, bits) {
		multiplier /= 2
		exponent++
	}
	shift := bits - exponent
	switch {
	case exponent < -31:
		return Rescale{Shift: bits, Rounding: rounding}
	case shift < 0:
		multiplier, shift = max(min(math.Ldexp(multiplier, -shift), math.MaxInt32), -math.MaxInt32), 0
	}
	return Rescale{int32(multiplier), shift, rounding}
}

// Offsets returns the constants that let every rounding but Float32 be written as
//
//	(x×Multiplier + offset − (nudge if the product is negative)) >> Shift.
func (r Rescale) Offsets() (offset, nudge int64) {
	offset = 1 << r.Shift >> 1
	if r.Rounding == Double && r.Shift > 31 {
		return offset + 1<<30, 1 << 31
	}
	return offset, 0
}

// Apply rescales x. The product x×Multiplier must fit in 63 bits.
func (r Rescale) Apply(x int64) int64 {
	if r.Rounding == Float32 {
		return r.applyFloat32(x)
	}
	offset, nudge := r.Offsets()
	product := x * int64(r.Multiplier)
	return (product + offset - nudge&(product>>63)) >> r.Shift
}

func (r Rescale) applyFloat32(x int64) int64 {
	scaled := float32(float32(x)*float32(r.Multiplier)) / float32(int64(1)<<r.Shift)
	return int64(math.Floor(float64(float32(scaled) + 0.5)))
}

// Real returns the factor that r applies.
func (r Rescale) Real() float64 {
	return math.Ldexp(float64(r.Multiplier), -r.Shift)
}

// A Channel turns the accumulator of one output channel into a code:
// Rescale(Factor × accumulator), plus the output's zero point.
type Channel struct {
	// Factor fills the room that narrow weights leave in a byte. A format that
	// stores whole bytes multiplies it into the weights and the bias.
	Factor int32
	// Scale is the real value of one unit of Factor × weight.
	Scale   float32
	Rescale Rescale
}

// Step returns the real value of one unit of a weight.
func (c Channel) Step() float64 {
	return float64(c.Factor) * float64(c.Scale)
}

// A Sum aligns two operands, less their zero points, and rescales their sum.
type Sum struct {
	LeftShift int
	A, B, Out Rescale
}

// NewSum returns the sum that TFLite computes for these scales. The operands
// gain leftShift bits: 20 for 8-bit codes and 15 for 16-bit ones.
func NewSum(a, b, out float32, leftShift int) Sum {
	top := 2 * float64(max(a, b))
	return Sum{
		LeftShift: leftShift,
		A:         NewRescale(float64(a)/top, 31, Double),
		B:         NewRescale(float64(b)/top, 31, Double),
		Out:       NewRescale(top/math.Ldexp(float64(out), leftShift), 31, Double),
	}
}

// Apply returns the sum at the output's scale.
func (s Sum) Apply(a, b int64) int64 {
	return s.Out.Apply(s.A.Apply(a<<s.LeftShift) + s.B.Apply(b<<s.LeftShift))
}
