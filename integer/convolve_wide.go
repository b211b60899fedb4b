package integer

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// convolveWide computes the layers that the pipeline cannot, whose codes or sums are too wide for it.
func (w *Weights) convolveWide(l *Layer, g kernel.Geometry) routine {
	in, out := l.Inputs[0], l.Output
	if len(w.Codes)/g.Filters > kernel.MaxWideDepth || in.Type == Int32 || in.Type == Int16 && in.Zero != 0 {
		return w.convolvePlainly(l, g)
	}
	product := kernel.NewWideConv(g, w.Codes)
	finish := w.finisher(product.Lift, out)
	return func(y []byte, x [][]byte, s *parallel.Scratch) {
		codes := parallel.View[int16](x[0])
		if in.Type == Int8 {
			codes = parallel.Borrow[int16](s, len(x[0]))
			for i, code := range parallel.View[int8](x[0]) {
				codes[i] = int16(code) - int16(in.Zero)
			}
		}
		size := out.Type.Bytes()
		product.Run(codes, s, func(at int, high, low []int32) { finish(y[at*size:][:len(high)*size], high, low) })
	}
}

// A finisher stores the codes of whole pixels, from the sums of a [kernel.WideConv].
type finisher func(y []byte, high, low []int32)

func (w *Weights) finisher(lift []int64, out *Tensor) finisher {
	switch out.Type {
	case Int8:
		return finishAs[int8](w, lift, out.Format)
	case Int32:
		return finishAs[int32](w, lift, out.Format)
	}
	rescale := w.wideRescale(lift, out)
	if rescale == nil {
		return finishAs[int16](w, lift, out.Format)
	}
	return func(y []byte, high, low []int32) { rescale.Apply(parallel.View[int16](y), high, low) }
}

func finishAs[T int8 | int16 | int32](w *Weights, lift []int64, out quantizers.Format) finisher {
	n, floats := len(lift), w.Channels[0].Rescale.Rounding == quantizers.Float32
	scalers := make([]scaler, n)
	for c, channel := range w.Channels {
		scalers[c] = newScaler(channel.Rescale)
	}
	return func(y []byte, high, low []int32) {
		codes := parallel.View[T](y)
		for at := 0; at < len(codes); at += n {
			for c := range scalers {
				channel := &w.Channels[c]
				sum := int64(channel.Factor) * (int64(high[at+c])<<8 + int64(low[at+c]) + lift[c] + w.Bias[c])
				if floats {
					codes[at+c] = T(out.Saturate(channel.Rescale.Apply(sum)))
				} else {
					codes[at+c] = T(out.Saturate(scalers[c].apply(sum)))
				}
			}
		}
	}
}

// wideRescale returns the vector form of the channels, or nil if they have none.
func (w *Weights) wideRescale(lift []int64, out *Tensor) *kernel.WideRescale {
	if out.Zero != 0 || w.AccumulatorBits(quantizers.WideFormat(0)) > 32 {
		return nil
	}
	rescale := kernel.NewWideRescale(len(lift))
	rescale.Limits = [2]int32{out.Min, out.Max}
	for c, channel := range w.Channels {
		r := channel.Rescale
		// The bias may wrap around, since the whole sum fits.
		if channel.Factor != 1 || r.Rounding != quantizers.HalfUp ||
			!rescale.Set(c, int32(w.Bias[c]+lift[c]), r.Multiplier, r.Shift) {
			return nil
		}
	}
	return rescale
}

// convolvePlainly accumulates in 64 bits.
func (w *Weights) convolvePlainly(l *Layer, g kernel.Geometry) routine {
	zero, out := int64(l.Inputs[0].Zero), l.Output
	sources, taps, n := g.Sources(g.Height, g.Width), g.Taps(), g.Filters
	depth, filters := g.Channels/g.Groups, g.Filters/g.Groups
	return widened(l, func(y []int32, x [][]int32, s *parallel.Scratch) {
		sums := parallel.Borrow[int64](s, n)
		for pixel := range len(y) / n {
			copy(sums, w.Bias)
			for tap, source := range sources[pixel*taps:][:taps] {
				if source < 0 { // in the padding
					continue
				}
				for i, code := range x[0][int(source)*g.Channels:][:g.Channels] {
					first := i / depth * filters
					for c, weight := range w.Codes[(tap*depth+i%depth)*n+first:][:filters] {
						sums[first+c] += (int64(code) - zero) * int64(weight)
					}
				}
			}
			for c, channel := range w.Channels {
				y[pixel*n+c] = out.Saturate(channel.Rescale.Apply(int64(channel.Factor) * sums[c]))
			}
		}
	})
}
