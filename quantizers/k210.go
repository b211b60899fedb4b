package quantizers

import (
	"math"

	"github.com/go-qat/qat/internal/shapes"
)

// K210Shift is the greatest shift of a weighted channel of the k210 target. The
// KPU adds a bias only after its own shift, so it is exact only if that drops no
// bits. This many fractional bits leave the bias room for ±4096 output steps.
const K210Shift = 18

// k210 is the Kendryte K210's arithmetic, on constants for which its runtime
// and its KPU round once, with halves up. docs/k210.md derives the rules.
type k210 struct {
	shift int
	mean  bool
}

func (k210) Name() string           { return "k210" }
func (k210) MaxActivationBits() int { return 8 }
func (k210) Rules() Rules           { return Rules{CameraInputs: true} }

// ScaleBias returns nncase's description of unsigned codes that span the reals
// lo to hi: real = (code + bias) / scale.
func ScaleBias(lo, hi float64, bits int) (scale, bias float64) {
	scale = (math.Ldexp(1, bits) - 1) / (hi - lo)
	return scale, math.RoundToEven(lo * scale)
}

// ValueAndShift returns nncase's multiplier and shift for v: the largest shift,
// up to maxShift, at which v × 2^shift fits the given bits with its sign.
// Rounding can carry the multiplier to 2^(bits−1).
func ValueAndShift(v float64, bits, maxShift int) (multiplier int64, shift int) {
	if v == 0 {
		return 0, 0
	}
	_, exponent := math.Frexp(v)
	shift = min(maxShift, bits-1-exponent)
	return int64(math.RoundToEven(math.Ldexp(v, shift))), shift
}

func (k210) Format(step float32, below int32, bits int) Format {
	scale, bias := ScaleBias(-float64(below)*float64(step), float64(1<<bits-1-below)*float64(step), bits)
	return affineFormat(float32(1/scale), int32(-bias), bits)
}

// Specialize gives up fractional bits until the layer's bias fits the KPU's 32
// bits and its sums the KPU's 36.
func (k210) Specialize(p LayerProfile) Target {
	const leastShift, margin = 10, 1.125
	t := k210{K210Shift, p.Mean}
	need := margin * max(16*(p.Bias+256), p.Bias+256+p.Reach)
	for t.shift > leastShift && math.Ldexp(need, t.shift+1) > 1<<35 {
		t.shift--
	}
	return t
}

// Channel rounds a small multiplier up, so that no weight is clipped.
func (t k210) Channel(in, out Format, step float64, largest int32) Channel {
	const limit = 1<<22 - 1 // the KPU's 24 bits, less the sign and a bit that breaks ties
	ratio := float64(in.Scale) / float64(out.Scale)
	wanted := math.Ldexp(ratio*step, t.shift)
	factor := min(max(math.Ceil(wanted/limit), 1), float64(127/largest))
	r := Rescale{int32(min(math.Round(wanted/factor), limit)), t.shift, HalfUp}
	switch {
	case t.mean:
		factor, r = 1, NewRescale(oddFraction(ratio*step), 31, HalfUp)
	case wanted < 1<<11:
		r.Multiplier = int32(max(math.Ceil(wanted*(1-0x1p-12)), 1))
	}
	return Channel{int32(factor), float32(r.Real() / ratio), r}
}

// oddFraction returns a fraction near x with a small odd denominator. No
// multiple of it comes near a tie, so the runtime's float32 pooling rounds as
// integers do.
func oddFraction(x float64) float64 {
	const maxDenominator = 1023
	best := 1 / (2*math.Floor(0.5/x) + 1)
	for d := 1.0; d <= maxDenominator; d += 2 {
		m := math.Round(x*d) / d
		if m > 0 && math.Abs(m-x) < math.Abs(best-x) {
			best = m
		}
	}
	return best
}

// Sum makes the multipliers coprime, so that the offsets of the runtime's
// operands can add any constant to the sum.
func (k210) Sum(a, b, out Format) (Sum, float32, error) {
	out.Scale = max(out.Scale, max(a.Scale, b.Scale)*0x1p-10)
	ra, rb := float64(a.Scale)/float64(out.Scale), float64(b.Scale)/float64(out.Scale)
	_, shift := ValueAndShift(max(ra, rb), 21, 22)
	ma, _ := ValueAndShift(ra, 32, shift)
	mb, _ := ValueAndShift(rb, 32, shift)
	ma, mb = max(ma, 1), max(mb, 1)
	larger := &ma
	if mb > ma {
		larger = &mb
	}
	for shapes.GCD(ma, mb) > 1 {
		*larger--
	}
	byA, byB := Rescale{Multiplier: int32(ma)}, Rescale{Multiplier: int32(mb)}
	return Sum{A: byA, B: byB, Out: Rescale{Multiplier: 1, Shift: shift}}, out.Scale, nil
}

// Product serves C and npz; a kmodel cannot multiply tensors.
func (k210) Product(a, b, out Format) (Rescale, float32, error) {
	return NewRescale(float64(a.Scale)*float64(b.Scale)/float64(out.Scale), 31, HalfUp), out.Scale, nil
}
