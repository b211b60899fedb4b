package graph

import (
	"math"

	"github.com/go-qat/qat/quantizers"
)

// Bound raises the steps, after Free, until each channel's sums fit the block's
// accumulator. Weights then train on a grid that the device can hold.
func (f *Fold) Bound(in quantizers.Format) {
	if !f.canShrink() {
		return
	}
	for c := range f.Steps {
		gain, offset := f.block.Affine(c)
		for gain != 0 {
			excess := f.load(c, in, offset/math.Abs(gain*float64(f.Steps[c]*in.Scale)))
			if !(excess > 1) {
				break
			}
			f.Steps[c] *= float32(max(excess, 1.01))
			f.rounder.Row(0)[c] = 1 / f.Steps[c]
		}
	}
	f.rounder.Spread()
}

// canShrink reports whether the block has a narrow accumulator, and codes that
// shrink as their step grows. Freezing refuses any other block that overflows.
func (f *Fold) canShrink() bool {
	return f.block.AccumulatorBits != 0 && f.block.Weights != nil && f.Bits > 1
}

// load returns the share of the accumulator's range that a channel can reach,
// with its codes as they now round and the given bias.
func (f *Fold) load(c int, in quantizers.Format, bias float64) float64 {
	r, lo, hi := &f.rounder, float64(min(in.Min-in.Zero, 0)), float64(max(in.Max-in.Zero, 0))
	least, most := bias, bias
	for i := c; i < len(f.weights); i += len(f.Steps) {
		code := math.RoundToEven(float64(min(max(f.weights[i]*r.Row(0)[c], r.Min), r.Max)))
		if f.Bits == 1 {
			code = math.Copysign(1, code)
		}
		least, most = least+min(code*lo, code*hi), most+max(code*lo, code*hi)
	}
	return max(-least, most) / (math.Ldexp(1, f.block.AccumulatorBits-1) - 1)
}

// leastLargest returns the least value to pass to [quantizers.Target.Channel] as the
// largest code. The target multiplies codes by a factor that keeps the largest within
// a byte, so this keeps it from a factor that would overflow the accumulator.
func (f *Fold) leastLargest(c int, in quantizers.Format, step float64) int32 {
	if f.block.AccumulatorBits == 0 {
		return 0
	}
	_, offset := f.block.Affine(c)
	room := 0.95 / f.load(c, in, offset/(step*float64(in.Scale)))
	if !(room < 127) {
		return 0
	}
	return 127/(max(int32(room), 1)+1) + 1
}

// fits reports whether a deployed channel needs no larger step.
func (f *Fold) fits(c int, in quantizers.Format) bool {
	return !f.canShrink() || !(float64(f.Channels[c].Factor)*f.load(c, in, float64(f.Bias[c])) > 1)
}
