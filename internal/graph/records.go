package graph

import (
	"math/bits"

	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

// Records hold what the device multiplies and shifts by, as QuantizeML's recorders
// do: a positive shift is to the left. Freezing builds its layers from them.
type Records struct {
	// Multiplier and OutputShift take an accumulator or a sum to the output's
	// format. A block with weights has an entry for each channel.
	Multiplier, OutputShift recorders.TensorRecorder
	// BiasShift takes each bias from the target's width to the accumulator.
	BiasShift recorders.TensorRecorder
}

// Record notes rescales, of which a multiplier keeps so many bits before the rest
// becomes a left shift.
func (r *Records) Record(multiplierBits int, rescales ...quantizers.Rescale) {
	multipliers, shifts := make([]int, len(rescales)), make([]int, len(rescales))
	for i, rescale := range rescales {
		left := 0
		if m := uint32(rescale.Multiplier); rescale.Shift == 0 && rescale.Multiplier > 0 {
			left = max(min(bits.Len32(m)-multiplierBits, bits.TrailingZeros32(m)), 0)
		}
		multipliers[i], shifts[i] = int(rescale.Multiplier>>left), left-rescale.Shift
	}
	r.Multiplier.Record(multipliers...)
	r.OutputShift.Record(shifts...)
}

// Rescales returns those that were recorded, with a rounding.
func (r *Records) Rescales(rounding quantizers.Rounding) (rescales []quantizers.Rescale) {
	shifts := r.OutputShift.Value()
	for i, multiplier := range r.Multiplier.Value() {
		rescales = append(rescales, quantizers.Rescale{Multiplier: int32(multiplier << max(shifts[i], 0)), Shift: max(-shifts[i], 0), Rounding: rounding})
	}
	return rescales
}

// Record notes in the block's Records what Deploy chose for an input's format.
func (f *Fold) Record(rules quantizers.Rules, in quantizers.Format) {
	rescales, shifts := make([]quantizers.Rescale, len(f.Channels)), make([]int, len(f.Channels))
	for c, channel := range f.Channels {
		rescales[c], shifts[c] = channel.Rescale, rules.BiasShift(float64(f.Bias[c]), in)
	}
	f.block.Records.Record(8, rescales...)
	f.block.Records.BiasShift.Record(shifts...)
}
