package graph

import (
	"math"

	"github.com/go-qat/qat/quantizers"
)

// A rescaling block's kernel is ±1, so its gain is only as near as a multiplier of
// the target, and its bias a whole number of input codes. Far from zero, a gain that
// is 2% off moves the result by several deviations.

// An AffineMap is a gain and an offset in codes: the output, less its zero point,
// is Gain × x + Offset for an input x less its own.
type AffineMap struct{ Gain, Offset float64 }

// CodeMap returns what the block's normalization does to the codes of a channel.
func (b *Block) CodeMap(c int, in, out quantizers.Format) AffineMap {
	gain, offset := b.Affine(c)
	return AffineMap{gain * float64(in.Scale) / float64(out.Scale), offset / float64(out.Scale)}
}

// At returns the output for an input.
func (m AffineMap) At(x float64) float64 { return m.Gain*x + m.Offset }

// Inverse returns the input that comes nearest to giving y.
func (m AffineMap) Inverse(y float64, in quantizers.Format) float64 {
	if m.Gain == 0 {
		return 0
	}
	return min(max((y-m.Offset)/m.Gain, float64(in.Min-in.Zero)), float64(in.Max-in.Zero))
}

// Span returns the least and the greatest input at which the output is not saturated.
func (m AffineMap) Span(in, out quantizers.Format) (lo, hi float64) {
	a, b := m.Inverse(float64(out.Min-out.Zero), in), m.Inverse(float64(out.Max-out.Zero), in)
	return min(a, b), max(a, b)
}

// Distance returns how many output codes another map is off within m's span.
func (m AffineMap) Distance(other AffineMap, in, out quantizers.Format) float64 {
	lo, hi := m.Span(in, out)
	return max(math.Abs(other.At(lo)-m.At(lo)), math.Abs(other.At(hi)-m.At(hi)))
}

// A constantChannel is one channel of a rescaling block, whose taps all have one code.
type constantChannel struct {
	quantizers.Channel
	code float64
	bias int64
}

// unit returns the output codes to one unit of the accumulator.
func (k constantChannel) unit() float64 { return float64(k.Factor) * k.Rescale.Real() }

func (k constantChannel) affine(taps float64) AffineMap {
	return AffineMap{k.code * taps * k.unit(), float64(k.bias) * k.unit()}
}

// refine corrects each channel of a rescaling block that is over half a code off. It
// first chooses the bias that is exact where the result is zero. If that is not
// enough, a norm's one weight may take any 8-bit code, and not only ±1.
func (f *Fold) refine(t quantizers.Target, in, out quantizers.Format) {
	const tolerance, largestCode = 0.5, 127
	taps := float64(f.block.constantTaps())
	widens := taps == 1 && !f.FullRange && f.block.AccumulatorBits == 0
	lo, hi := f.Limits()
	for c := range f.Channels {
		exact, inverse := f.block.CodeMap(c, in, out), &f.rounder.Row(0)[c]
		code := min(max(math.RoundToEven(float64(f.weights[c]**inverse)), float64(lo)), float64(hi))
		best := constantChannel{f.Channels[c], code, f.Bias[c]}
		least := exact.Distance(best.affine(taps), in, out)
		if least <= tolerance || math.Abs(exact.Gain) > f.steep(out) {
			continue
		}
		pivot := exact.Inverse(0, in)
		try := func(k constantChannel) {
			bias := exact.At(pivot)/k.unit() - k.code*taps*pivot
			if !(math.Abs(bias)*float64(k.Factor) <= t.Rules().MaxBias()) {
				return
			}
			k.bias = t.Rules().Bias(bias, in)
			miss := exact.Distance(k.affine(taps), in, out)
			if miss < least {
				best, least = k, miss
			}
		}
		try(best)
		gain, _ := f.block.Affine(c)
		for size := float64(largestCode); widens && gain != 0 && size >= 1 && least > tolerance/2; size-- {
			channel := t.Channel(in, out, math.Abs(gain)/size, largestCode)
			try(constantChannel{Channel: channel, code: math.Copysign(size, gain)})
		}
		f.Channels[c], f.Bias[c] = best.Channel, best.bias
		if best.code != code {
			*inverse = float32(best.code * taps)
			f.Bits, f.rounder.Min, f.rounder.Max = 8, -largestCode, largestCode
		}
	}
}
