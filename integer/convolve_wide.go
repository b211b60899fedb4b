package integer

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A windowSum sets sums to the products of a layer's weights with the pixels of x
// under a window, which are −1 in the padding.
type windowSum func(sums []int64, x, sources []int32, s *parallel.Scratch)

// convolveWide accumulates in 64 bits, which 16-bit codes need.
func (w *Weights) convolveWide(l *Layer, g kernel.Geometry) routine {
	in, out := l.Inputs[0], l.Output
	sources, taps, n := g.Sources(g.Height, g.Width), g.Taps(), g.Filters
	sum := w.plainSum(g, int64(in.Zero))
	if g.Groups == 1 && taps*g.Channels <= kernel.MaxWideDepth && (in.Type == Int8 || in.Type == Int16 && in.Zero == 0) {
		sum = w.vectorSum(g, in.Zero)
	}
	return widened(l, func(y []int32, x [][]int32, s *parallel.Scratch) {
		sums := parallel.Borrow[int64](s, n)
		for pixel := range len(y) / n {
			sum(sums, x[0], sources[pixel*taps:][:taps], s)
			for c := range w.Channels {
				channel := &w.Channels[c]
				y[pixel*n+c] = out.Saturate(channel.Rescale.Apply(int64(channel.Factor) * (sums[c] + w.Bias[c])))
			}
		}
	})
}

func (w *Weights) plainSum(g kernel.Geometry, zero int64) windowSum {
	n, depth, filters := g.Filters, g.Channels/g.Groups, g.Filters/g.Groups
	return func(sums []int64, x, sources []int32, _ *parallel.Scratch) {
		clear(sums)
		for tap, source := range sources {
			if source < 0 {
				continue
			}
			pixel := x[int(source)*g.Channels:][:g.Channels]
			if depth == 1 && filters == 1 {
				for c, weight := range w.Codes[tap*n:][:n] {
					sums[c] += (int64(pixel[c]) - zero) * int64(weight)
				}
				continue
			}
			for i, code := range pixel {
				first := i / depth * filters
				for c, weight := range w.Codes[(tap*depth+i%depth)*n+first:][:filters] {
					sums[first+c] += (int64(code) - zero) * int64(weight)
				}
			}
		}
	}
}

// vectorSum is for one group, and codes that less their zero point fit an int16.
func (w *Weights) vectorSum(g kernel.Geometry, zero int32) windowSum {
	depth := g.Taps() * g.Channels
	product := kernel.NewWideDense(w.Codes, g.Filters, depth, g.Filters)
	return func(sums []int64, x, sources []int32, s *parallel.Scratch) {
		defer s.Release(s.Mark())
		patch := parallel.Borrow[int16](s, depth)
		for tap, source := range sources {
			part := patch[tap*g.Channels:][:g.Channels]
			if source < 0 {
				clear(part)
				continue
			}
			for i, code := range x[int(source)*g.Channels:][:len(part)] {
				part[i] = int16(code - zero)
			}
		}
		product.Run(sums, patch, s)
	}
}
