package graph

import (
	"math/bits"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

// Records hold what the device multiplies and shifts by, as QuantizeML's recorders
// do: a positive shift is to the left. They are for users, and freezing reads none.
type Records struct {
	// Multiplier and OutputShift take an accumulator or a sum to the output's
	// format. A block with weights has an entry for each channel.
	Multiplier, OutputShift recorders.TensorRecorder
	// BiasShift takes each bias from the target's width to the accumulator.
	BiasShift recorders.TensorRecorder
}

// Record fills the recorders of every block with what the plan now computes by.
// Whatever runs a quantized model calls it. It passes over a plan that is not calibrated.
func (p *Plan) Record() error {
	if !p.Calibrated() {
		return nil
	}
	d, err := p.Deploy()
	if err != nil {
		return err
	}
	for b, sum := range d.Sums {
		for i, r := range [2]quantizers.Rescale{sum.A, sum.B} {
			b.Shifts[i].Record(sum.LeftShift + bits.Len32(uint32(r.Multiplier)) - 1 - r.Shift)
		}
		b.Records.recordRescales(1, sum.Out)
	}
	parallel.For(len(p.Blocks), func(i int, _ *parallel.Scratch) {
		b := p.Blocks[i]
		if b.Folds() {
			b.recordFold(p.Target, d.Formats[b.In[0]], d.Formats[b.Out])
		}
	})
	return nil
}

// Folds reports whether the block becomes an integer layer with weights.
func (b *Block) Folds() bool {
	return !b.IsInput() && (b.Op.Role() == Weighted || b.Op.Role() == Rescaling)
}

func (b *Block) recordFold(t quantizers.Target, in, out quantizers.Format) {
	f := NewFold(b)
	f.Deploy(t, in, out)
	rescales, shifts := make([]quantizers.Rescale, len(f.Channels)), make([]int, len(f.Channels))
	for c, channel := range f.Channels {
		rescales[c], shifts[c] = channel.Rescale, t.Rules().BiasShift(float64(f.Bias[c]), in)
	}
	b.Records.recordRescales(8, rescales...)
	b.Records.BiasShift.Record(shifts...)
}

// recordRescales shows the zeros that end a multiplier wider than multiplierBits as a left shift.
func (r *Records) recordRescales(multiplierBits int, rescales ...quantizers.Rescale) {
	multipliers, shifts := make([]int, len(rescales)), make([]int, len(rescales))
	for i, rescale := range rescales {
		left := 0
		if rescale.Shift == 0 && rescale.Multiplier > 0 {
			m := uint32(rescale.Multiplier)
			left = max(min(bits.Len32(m)-multiplierBits, bits.TrailingZeros32(m)), 0)
		}
		multipliers[i], shifts[i] = int(rescale.Multiplier>>left), left-rescale.Shift
	}
	r.Multiplier.Record(multipliers...)
	r.OutputShift.Record(shifts...)
}
