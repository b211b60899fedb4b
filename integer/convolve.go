package integer

import (
	"math"
	"math/bits"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/quantizers"
)

func (c *Conv) compile(l *Layer) routine {
	in := l.Inputs[0]
	return c.convolve(l, c.Window, in.Shape[0], in.Shape[1], c.Groups)
}

func (d *Dense) compile(l *Layer) routine {
	in := l.Inputs[0]
	return d.convolve(l, kernel.Point, in.Size()/in.Channels(), 1, 1)
}

func (w *Weights) convolve(l *Layer, window Window, height, width, groups int) routine {
	in, out := l.Inputs[0], l.Output
	r := w.requantizer(in, out)
	if r == nil {
		return w.convolveWide(l, window, height, width, groups)
	}
	bias := make([]int32, len(w.Bias))
	convert(bias, w.Bias)
	g := kernel.Geometry{Window: window, Height: height, Width: width, Channels: in.Channels(), Filters: out.Channels(), Groups: groups}
	conv := kernel.NewCodeConv(g, w.Codes, bias, in.Zero, r)
	return func(y []byte, x [][]byte, s *kernel.Scratch) {
		conv.Run(kernel.View[int8](y), kernel.View[int8](x[0]), s)
	}
}

// requantizer returns the channels' rescales in the form of the vector kernel,
// or nil if they do not fit its 32 bits.
func (w *Weights) requantizer(in, out *Tensor) *kernel.Requantizer {
	if in.Type != Int8 {
		return nil
	}
	r := &kernel.Requantizer{Table: kernel.NewTable[int32](kernel.RequantizerRows, len(w.Channels)), Zero: out.Zero, Min: out.Min, Max: out.Max}
	// The kernel shifts by 32 and then by the rest. Double's first rounding is a
	// carry into those 32 bits; HalfUp needs a rest to round in.
	rounding, leastShift := w.Channels[0].Rescale.Rounding, 33
	if rounding == quantizers.Double {
		r.Carry, leastShift = 1<<31, 32
	}
	for c, bound := range w.bounds(quantizers.Format{Zero: in.Zero, Min: math.MinInt8, Max: math.MaxInt8}) {
		rescale := w.Channels[c].Rescale
		if rounding == quantizers.HalfUp {
			spare := min(bits.LeadingZeros32(uint32(rescale.Multiplier))-1, 62-rescale.Shift)
			rescale.Multiplier, rescale.Shift = rescale.Multiplier<<spare, rescale.Shift+spare
		}
		left := max(leastShift-rescale.Shift, 1)
		rest := rescale.Shift + left - 32
		if rescale.Rounding != rounding || math.Ldexp(max(bound, 128), left) >= math.MaxInt32 {
			return nil
		}
		r.Row(kernel.Pre)[c], r.Row(kernel.Multiplier)[c] = w.Channels[c].Factor<<left, rescale.Multiplier
		r.Row(kernel.Half)[c], r.Row(kernel.Shift)[c], r.Row(kernel.Sign)[c] = 1<<rest>>1, int32(rest), 32
		if _, nudge := rescale.Offsets(); nudge != 0 {
			r.Row(kernel.Sign)[c] = 31
		}
	}
	r.Spread()
	return r
}

// convolveWide accumulates in 64 bits, which 16-bit codes need.
func (w *Weights) convolveWide(l *Layer, window Window, height, width, groups int) routine {
	in, out := l.Inputs[0], l.Output
	sources, taps, n := window.Sources(height, width), window.Taps(), out.Channels()
	depth, filters := in.Channels()/groups, n/groups
	return widened(l, func(y []int32, x [][]int32, s *kernel.Scratch) {
		sums := kernel.Borrow[int64](s, n)
		for pixel := range len(y) / n {
			copy(sums, w.Bias)
			for tap, source := range sources[pixel*taps:][:taps] {
				if source < 0 {
					continue
				}
				for i, code := range x[0][int(source)*in.Channels():][:in.Channels()] {
					first := i / depth * filters
					for c, weight := range w.Codes[(tap*depth+i%depth)*n+first:][:filters] {
						sums[first+c] += int64(code-in.Zero) * int64(weight)
					}
				}
			}
			for c, channel := range w.Channels {
				y[pixel*n+c] = out.Saturate(channel.Rescale.Apply(int64(channel.Factor) * sums[c]))
			}
		}
	})
}
