package integer

import (
	"math"
	"math/bits"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/quantizers"
)

func (c *Conv) geometry(l *Layer) kernel.Geometry { return geometryOf(l, c.Window, c.Groups) }
func (*Dense) geometry(l *Layer) kernel.Geometry  { return geometryOf(l, kernel.Point, 1) }

func geometryOf(l *Layer, w Window, groups int) kernel.Geometry {
	in := l.Inputs[0].image()
	return kernel.Geometry{Window: w, Height: in.Height, Width: in.Width, Channels: in.Channels, Filters: l.Output.Channels(), Groups: groups}
}

func (c *Conv) compile(l *Layer) routine       { return c.convolveWide(l, c.geometry(l)) }
func (d *Dense) compile(l *Layer) routine      { return d.convolveWide(l, d.geometry(l)) }
func (c *Conv) codeOp(l *Layer) kernel.CodeOp  { return c.convolve(l, c.geometry(l)) }
func (d *Dense) codeOp(l *Layer) kernel.CodeOp { return d.convolve(l, d.geometry(l)) }

func (w *Weights) convolve(l *Layer, g kernel.Geometry) kernel.CodeOp {
	r := w.requantizer(l.Inputs[0], l.Output)
	if r == nil {
		return nil
	}
	bias := make([]int32, len(w.Bias))
	convert(bias, w.Bias)
	return kernel.NewCodeConv(g, w.Codes, bias, *r)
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
	k := &kernel.Requantizer{Zero: out.Zero, Min: out.Min, Max: out.Max}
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
		if math.Ldexp(max(bound, float64(w.Channels[c].Factor)), left) >= math.MaxInt32 {
			return nil
		}
		factor := w.Channels[c].Factor
		channel := kernel.Rescaling{Pre: factor << left, Multiplier: r.Multiplier, Half: 1 << rest >> 1, Sign: 32, Shift: int32(rest), Bound: int32(bound) / factor}
		if _, nudge := r.Offsets(); nudge != 0 && !lean {
			channel.Sign = 31
		}
		k.Channels = append(k.Channels, channel)
	}
	return k
}

// convolveWide accumulates in 64 bits, which 16-bit codes need.
func (w *Weights) convolveWide(l *Layer, g kernel.Geometry) routine {
	in, out := l.Inputs[0], l.Output
	sources, taps, n := g.Sources(g.Height, g.Width), g.Taps(), g.Filters
	depth, filters := g.Channels/g.Groups, n/g.Groups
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
