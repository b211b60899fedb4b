package nettest

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// window draws a window over the image x and returns the size of its result.
// Pools get the windows that Keras gives them: undilated, same or valid.
func (b *builder) window(x *integer.Tensor, conv bool) (w integer.Window, out [2]int, ok bool) {
	if len(x.Shape) != 3 {
		return w, out, false
	}
	dilated, strided := conv && b.oneIn(4), b.oneIn(3)
	taps, stride := 5, 3
	if b.Coarse {
		taps, stride = 10, 5
	}
	for axis := range 2 {
		w.Size[axis], w.Stride[axis], w.Dilation[axis] = b.between(1, taps), 1, 1
		if dilated {
			w.Dilation[axis] = b.between(1, 3)
		}
		if strided {
			w.Stride[axis] = b.between(1, stride)
		}
	}
	if b.oneIn(2) {
		n := []int{1, 2, 3, 3}[b.IntN(4)]
		w.Size = [2]int{n, n}
	}
	if b.Coarse && x.Shape[0] == 1 { // as in a layer of one dimension
		w.Size[0], w.Stride[0], w.Dilation[0] = 1, 1, 1
	}
	switch padding := b.IntN(4); {
	case padding < 2:
		w = w.Same(x.Shape[0], x.Shape[1])
	case padding == 2 && conv:
		w.Pad = [2][2]int{{b.IntN(3), b.IntN(3)}, {b.IntN(3), b.IntN(3)}}
	}
	if b.causal {
		w.Pad[b.time] = [2]int{}
		if !conv {
			w.Pad = [2][2]int{}
		} else if b.oneIn(2) {
			w.Pad[b.time][0] = w.Span(b.time) - w.Stride[b.time]
		}
	}
	out, err := w.Output(x.Shape[0], x.Shape[1])
	return w, out, err == nil
}

func (b *builder) pool(x *integer.Tensor) *integer.Tensor {
	w, out, ok := b.window(x, false)
	if !ok {
		return nil
	}
	op := []integer.Op{&integer.MaxPool{Window: w}, &integer.AveragePool{Window: w}}[b.IntN(2)]
	return b.try(op, []int{out[0], out[1], x.Channels()}, x.Format, x)
}

func (b *builder) conv(x *integer.Tensor) *integer.Tensor {
	w, out, ok := b.window(x, true)
	if !ok {
		return nil
	}
	groups, n := 1, b.channels()
	switch b.IntN(4) {
	case 0:
		groups = x.Channels()
		n = groups * []int{1, 1, 2, 3}[b.IntN(4)]
	case 1:
		for groups = b.between(2, 4); x.Channels()%groups != 0; {
			groups--
		}
		n = groups * b.between(1, 6)
	}
	f := b.weightedFormat()
	op := &integer.Conv{Window: w, Groups: groups, Weights: b.weights(x, f, w.Taps(), groups, n, false)}
	return b.try(op, []int{out[0], out[1], n}, f, x)
}

func (b *builder) dense(x *integer.Tensor) *integer.Tensor {
	return b.project(x, b.channels(), b.weightedFormat())
}

// project returns a dense layer with n channels in the format f.
func (b *builder) project(x *integer.Tensor, n int, f quantizers.Format) *integer.Tensor {
	if n*x.Channels() > 64*maxSize {
		return nil
	}
	shape := slices.Clone(x.Shape)
	shape[len(shape)-1] = n
	return b.try(&integer.Dense{Weights: b.weights(x, f, 1, 1, n, b.oneIn(3))}, shape, f, x)
}

func (b *builder) weightedFormat() quantizers.Format {
	f, a := b.output(b.NormFloat64()/2, 0.5+3*b.Float64())
	return a.clamp(f)
}

// weights draws n channels whose results spread over the codes of out. With
// perTensor they share one step.
func (b *builder) weights(x *integer.Tensor, out quantizers.Format, taps, groups, n int, perTensor bool) integer.Weights {
	depth := x.Channels() / groups
	w := integer.Weights{Codes: make([]int8, taps*depth*n), Bits: b.bits(), Bias: make([]int64, n)}
	largest := 1<<(w.Bits-1) - 1
	for i := range w.Codes {
		w.Codes[i] = int8(b.between(-largest, largest))
	}
	if w.Bits == 2 && taps*depth%2 == 0 {
		w.Bits = 1
		for i, code := range w.Codes {
			w.Codes[i] = code | 1
		}
	}
	mean, variance := b.moments(x, x.Channels())
	lo, hi := float64(out.Dequantize(out.Min)), float64(out.Dequantize(out.Max))
	unbiased, step := b.oneIn(8), 0.0
	for c := range n {
		centre, spread := 0.0, float64(x.Scale)*float64(x.Scale)
		for row := range taps * depth {
			code, i := float64(w.Codes[row*n+c]), c/(n/groups)*depth+row%depth
			centre += code * mean[i]
			spread += code * code * variance[i]
		}
		if c == 0 || !perTensor {
			step = (hi - lo) * (0.15 + 0.2*b.Float64()) / math.Sqrt(spread)
			// A channel that never varies would get a multiplier in the thousands.
			step = min(step, 8*float64(out.Scale/x.Scale))
		}
		channel := b.target.Channel(x.Format, out, step, int32(largest))
		w.Channels = append(w.Channels, channel)
		if !unbiased {
			wanted := lo + (hi-lo)*(0.2+0.5*b.Float64())
			w.Bias[c] = int64((wanted/channel.Step() - centre) / float64(x.Scale))
		}
	}
	return w
}
