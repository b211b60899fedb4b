package integer

import (
	"math"
	"math/bits"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

func (c *Conv) geometry(l *Layer) kernel.Geometry { return geometryOf(l, c.Window, c.Groups) }
func (*Dense) geometry(l *Layer) kernel.Geometry  { return geometryOf(l, shapes.Point, 1) }

func geometryOf(l *Layer, w Window, groups int) kernel.Geometry {
	in := l.Inputs[0].image()
	return kernel.Geometry{
		Window: w, Height: in.Height, Width: in.Width, Channels: in.Channels,
		Filters: l.Output.Channels(), Groups: groups,
	}
}

func (c *Conv) compile(l *Layer) routine  { return c.convolveWide(l, c.geometry(l)) }
func (d *Dense) compile(l *Layer) routine { return d.convolveWide(l, d.geometry(l)) }

func (c *Conv) engineOp(l *Layer) engine.Op {
	return c.convolve(l.Inputs[0], l.Output, c.geometry(l))
}

func (d *Dense) engineOp(l *Layer) engine.Op {
	return d.convolve(l.Inputs[0], l.Output, d.geometry(l))
}

// convolve returns the engine's op for the weights, or nil if the sums or their rescales do not fit 32 bits.
func (w *Weights) convolve(in, out *Tensor, g kernel.Geometry) engine.Op {
	if !in.fitsEngine() {
		return nil
	}
	k, bias, ok := requantizer(w.Channels, w.Bias, w.reaches(in.anyCode()), out)
	if !ok {
		return nil
	}
	return engine.NewConv(g, w.Codes, bias, k)
}

// requantizer returns the engine's form of the channels and of their biases, for
// sums within the reaches. It fails if those or their rescales do not fit 32 bits.
func requantizer(channels []quantizers.Channel, biases []int64, reaches [][2]float64, out *Tensor) (
	k engine.Requantizer, starts []int32, ok bool,
) {
	rounding := channels[0].Rescale.Rounding
	if !out.fitsEngine() || rounding == quantizers.Float32 {
		return k, nil, false
	}
	// code returns channel c's least result for end 0, and its greatest for end 1.
	code := func(c, end int) int32 {
		channel := channels[c]
		return out.Saturate(channel.Rescale.Apply(int64(channel.Factor) * (biases[c] + int64(reaches[c][end]))))
	}
	// A lean rescale leaves out the Pre and the Sign of an [engine.Rescaling]. It needs
	// shifts of over 32 and, with Double rounding, that negative sums saturate.
	lean := rounding != quantizers.Double || out.Min >= out.Zero
	for c, channel := range channels {
		bias := float64(biases[c])
		largest := float64(channel.Factor) * max(-reaches[c][0]-bias, reaches[c][1]+bias)
		if channel.Rescale.Rounding != rounding || channel.Rescale.Multiplier < 0 || largest >= math.MaxInt32 {
			return k, nil, false
		}
		lean = lean && (normalized(channel.Rescale).Shift > 32 || code(c, 0) == code(c, 1))
	}
	k = engine.Requantizer{Zero: out.Zero, Min: out.Min, Max: out.Max, Wide: out.Type == Int16}
	starts = make([]int32, len(channels))
	for c, channel := range channels {
		// A channel with only one possible code often has a vast bias. Half alone gives that code.
		r := engine.Rescaling{Pre: 1, Half: code(c, 0) - out.Zero, Sign: 32}
		if code(c, 0) != code(c, 1) {
			starts[c] = int32(biases[c])
			r, k.Carry = rescaling(channel, lean)
		}
		lo, hi := reaches[c][0]+float64(starts[c]), reaches[c][1]+float64(starts[c])
		if r.Pre < 1 || lo*float64(r.Pre) < math.MinInt32 || hi*float64(r.Pre) > math.MaxInt32 {
			return k, nil, false
		}
		r.Bound = int32(min(max(-lo, hi, 1), math.MaxInt32))
		k.Channels = append(k.Channels, r)
	}
	return k, starts, true
}

// normalized returns r with as wide a multiplier as leaves it the same.
func normalized(r quantizers.Rescale) quantizers.Rescale {
	if r.Rounding != quantizers.Double {
		spare := min(bits.LeadingZeros32(uint32(r.Multiplier))-1, 62-r.Shift)
		r.Multiplier, r.Shift = r.Multiplier<<spare, r.Shift+spare
	}
	return r
}

// rescaling returns a channel in the form of the kernel, which shifts by 32 and
// then rounds the rest. Its Pre is 0 if that would overflow.
func rescaling(c quantizers.Channel, lean bool) (k engine.Rescaling, carry uint32) {
	r, leastLeft, leastShift := normalized(c.Rescale), 1, 33
	if lean {
		leastLeft = 0
	}
	if r.Rounding == quantizers.Double {
		carry, leastShift = 1<<(30+leastLeft), 32
	}
	left := max(leastShift-r.Shift, leastLeft)
	rest := r.Shift + left - 32
	k = engine.Rescaling{Multiplier: r.Multiplier, Half: int32(int64(1) << rest >> 1), Sign: 32, Shift: int32(rest)}
	pre := int64(c.Factor) << left
	if pre <= math.MaxInt32 {
		k.Pre = int32(pre)
	}
	_, nudge := r.Offsets()
	if nudge != 0 && !lean {
		k.Sign = 31
	}
	return k, carry
}
