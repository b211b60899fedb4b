package kmodel

import (
	"fmt"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// convolve fills in the arithmetic of conv, whose input and kernel are set, and
// emits it. It takes the codes from weight, not from w.
func (c *compiler) convolve(
	conv *Conv, x *buffer, w *integer.Weights, in, out quantizers.Format,
	weight func(filter, channel, row, column int) int8,
) (*buffer, error) {
	conv.Flags, conv.To = toMain, Shape{conv.From.Width, conv.From.Height, uint32(len(w.Channels))}
	if err := conv.filters(0, 1).checkLimits(); err != nil { // [graph.splitPasses] sees to the rest
		return nil, err
	}
	zero, taps := int64(zeroOf(in)), conv.Side*conv.Side
	conv.Padding = uint8(zero)
	conv.PerInput = times(-128)
	conv.PerWeight = times(-zero)
	conv.Offset = 128 * zero * int64(taps)
	// The last fractional bit is always set, so that no value is a tie or the
	// start of a segment: the KPU's two published emulators differ only there.
	shift := w.Channels[0].Rescale.Shift
	lowest, highest, fraction := int64(out.Min+128), int64(out.Max+128), int64(shift+1)
	conv.Activation = ramp(lowest, highest, fraction)

	for filter, channel := range w.Channels {
		r := channel.Rescale
		if r.Shift != shift || shift > quantizers.K210Shift || r.Rounding != quantizers.HalfUp ||
			r.Multiplier >= 1<<(mulBits-2) {
			return nil, errForeign
		}
		var least, most int64 // of the sum
		for i := range conv.depth() {
			code := int64(weight(filter, i/taps, i%taps/conv.Side, i%conv.Side)) * int64(channel.Factor)
			conv.Weights = append(conv.Weights, uint16(code+128))
			p, q := code*int64(in.Min-in.Zero), code*int64(in.Max-in.Zero)
			least, most = least+min(p, q, 0), most+max(p, q, 0)
		}
		norm := Linear{Multiplier: 2 * int64(channel.Rescale.Multiplier)}
		norm.Add = w.Bias[filter]*int64(channel.Factor)*norm.Multiplier + int64(zeroOf(out))<<fraction + 1
		switch low, high := norm.apply(least), norm.apply(most); {
		case high < lowest<<fraction:
			norm = Linear{Add: lowest<<fraction + 1}
		case low > highest<<fraction:
			norm = Linear{Add: highest<<fraction + 1}
		case !fits(norm.Add, addBits) || !fits(low, valueBits) || !fits(high, valueBits):
			return nil, fmt.Errorf("channel %d has a bias of %d output steps and can reach %d, "+
				"and the KPU holds %d and %d: calibrate on more varied data, or normalize the layer's input",
				filter, norm.Add>>fraction, max(-low, high)>>fraction, int64(1)<<(addBits-1-fraction),
				int64(1)<<(valueBits-1-fraction))
		}
		conv.Norms = append(conv.Norms, norm)
	}
	return c.emit(conv, x), nil
}

func fits(x int64, bits int) bool { return x>>(bits-1) == x>>63 }

// times returns a whole factor in the form that the KPU's registers take.
func times(factor int64) Linear {
	multiplier, shift := quantizers.ValueAndShift(float64(factor), 24, 15)
	return Linear{Multiplier: multiplier, Shift: int64(shift)}
}

// ramp returns the activation that drops the fraction and clamps.
func ramp(lowest, highest, fraction int64) [16]Segment {
	rising := Segment{lowest << fraction, Linear{1, fraction, lowest}}
	return segments(lowest, rising, Segment{highest<<fraction + 2, Linear{Add: highest}})
}

// segments returns an activation that ends with up to 15 segments, and gives the
// code floor before them. Its starts ascend.
func segments(floor int64, last ...Segment) (table [16]Segment) {
	for i := range table {
		table[i] = Segment{-1<<(valueBits-1) + int64(i)<<(valueBits-5), Linear{Add: floor}}
	}
	copy(table[len(table)-len(last):], last)
	return table
}
