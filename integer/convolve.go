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
	codes, bias := make([]float32, len(w.Codes)), make([]int32, len(w.Bias))
	for row := 0; row < len(codes); row += len(bias) {
		for c, code := range w.Codes[row:][:len(bias)] {
			codes[row+c] = float32(int32(code) * w.Channels[c].Factor)
		}
	}
	for c, b := range w.Bias {
		bias[c] = int32(b) * w.Channels[c].Factor
	}
	g := kernel.Geometry{Window: window, Height: height, Width: width, Channels: in.Channels(), Filters: out.Channels(), Groups: groups}
	conv := kernel.NewCodeConv(g, codes, bias, in.Zero, r)
	return func(y []byte, x [][]byte, s *kernel.Scratch) {
		conv.Run(kernel.View[int8](y), kernel.View[int8](x[0]), s)
	}
}

// requantizer returns the channels' rescales in the form of the vector kernel,
// or nil if they do not fit its 32 bits.
func (w *Weights) requantizer(in, out *Tensor) *kernel.Requantizer {
	if in.Type != Int8 || out.Type != Int8 || w.Channels[0].Rescale.Rounding == quantizers.Float32 {
		return nil
	}
	rounding, rescales := w.Channels[0].Rescale.Rounding, make([]quantizers.Rescale, len(w.Channels))
	// The kernel shifts by 32 and then by the rest, in which it rounds. Double
	// differs from HalfUp by a carry into those 32 bits, and on negative sums.
	double := rounding == quantizers.Double
	lean := !double || out.Min >= out.Zero
	for c, channel := range w.Channels {
		r := channel.Rescale
		if !double {
			spare := min(bits.LeadingZeros32(uint32(r.Multiplier))-1, 62-r.Shift)
			r.Multiplier, r.Shift = r.Multiplier<<spare, r.Shift+spare
		}
		if r.Rounding != rounding {
			return nil
		}
		rescales[c], lean = r, lean && r.Shift > 32
	}
	k := &kernel.Requantizer{Table: kernel.NewTable[int32](kernel.RequantizerRows, len(rescales)), Zero: out.Zero, Min: out.Min, Max: out.Max, Lean: lean}
	leastLeft, leastShift := 1, 33
	if lean {
		leastLeft = 0
	}
	if double {
		k.Carry, leastShift = 1<<(30+leastLeft), 32
	}
	for c, bound := range w.bounds(quantizers.Format{Zero: in.Zero, Min: math.MinInt8, Max: math.MaxInt8}) {
		r := rescales[c]
		left := max(leastShift-r.Shift, leastLeft)
		rest := r.Shift + left - 32
		if math.Ldexp(bound, left) >= math.MaxInt32 {
			return nil
		}
		k.Row(kernel.Pre)[c], k.Row(kernel.Multiplier)[c] = 1<<left, r.Multiplier
		k.Row(kernel.Half)[c], k.Row(kernel.Shift)[c], k.Row(kernel.Sign)[c] = 1<<rest>>1, int32(rest), 32
		if _, nudge := r.Offsets(); nudge != 0 && !lean {
			k.Row(kernel.Sign)[c] = 31
		}
	}
	k.Spread()
	return k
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
