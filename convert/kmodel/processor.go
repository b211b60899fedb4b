package kmodel

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// This file computes the layers that the runtime leaves to the processor. Each
// float32 operation is rounded by itself.

func reals(data []byte) []float32 { return parallel.View[float32](data) }

func saturate(x int64) uint8 { return uint8(min(max(x, 0), math.MaxUint8)) }

// carry is the K210's shift with rounding. A negative x that should round up
// goes down instead.
func carry(x int64, shift uint) int64 {
	if shift == 0 {
		return x
	}
	x >>= shift - 1
	return x>>1 + x&1*(x>>63|1)
}

func (a Affine) real(code uint8) float32 { return float32(float32(code)*a.Scale) + a.Bias }

func (a Affine) code(x float32) uint8 {
	rounded := math.Round(float64((x - a.Bias) * (1 / a.Scale)))
	if !(rounded > 0) {
		return 0
	}
	return uint8(min(rounded, math.MaxUint8))
}

func exp(x float32) float32 { return float32(math.Exp(float64(x))) }

func each[To, From any](y []To, x []From, f func(From) To) {
	for i := range y {
		y[i] = f(x[i])
	}
}

func (l *Quantize) compute(y []byte, x [][]byte, _ *parallel.Scratch)   { each(y, reals(x[0]), l.code) }
func (l *Dequantize) compute(y []byte, x [][]byte, _ *parallel.Scratch) { each(reals(y), x[0], l.real) }
func (*Upload) compute(y []byte, x [][]byte, _ *parallel.Scratch)       { copy(y, x[0]) }

func (l *ChannelDequantize) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	for c, a := range l.Channels {
		at := c * int(l.Pixels)
		each(reals(y)[at:][:l.Pixels], x[0][at:], a.real)
	}
}

func (l *Requantize) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	each(y, x[0], func(code uint8) uint8 { return l.Table[code] })
}

func (*Logistic) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	each(reals(y), reals(x[0]), func(v float32) float32 { return 1 / (1 + exp(-v)) })
}

func (*Softmax) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	const leastNormal = 0x1p-126 // where the runtime starts its maximum
	top, sum := max(slices.Max(reals(x[0])), leastNormal), float32(0)
	for i, v := range reals(x[0]) {
		reals(y)[i] = exp(v - top)
		sum += reals(y)[i]
	}
	each(reals(y), reals(y), func(v float32) float32 { return v / sum })
}

func dot(a, b []float32) (sum float32) {
	for i, v := range a {
		sum += float32(v * b[i])
	}
	return sum
}

func (*L2Normalize) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	v := reals(x[0])
	gain := 1 / float32(math.Sqrt(float64(max(dot(v, v), 1e-10))))
	each(reals(y), v, func(v float32) float32 { return v * gain })
}

func (*Add) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	for i, a := range reals(x[0]) {
		reals(y)[i] = a + reals(x[1])[i]
	}
}

func (l *QuantizedAdd) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	a, b, out := l.ScaleA, l.ScaleB, l.ScaleOut
	for i := range y {
		p := (int64(x[0][i]) + int64(a.Offset)) * int64(a.Multiplier)
		q := (int64(x[1][i]) + int64(b.Offset)) * int64(b.Multiplier)
		sum := p>>(a.Shift&63) + q>>(b.Shift&63)
		if a.Shift == b.Shift {
			sum = (p + q) >> (a.Shift & 63)
		}
		y[i] = saturate(carry(sum*int64(out.Multiplier), uint(out.Shift&63)) + int64(out.Offset))
	}
}

func mean(x []float32) (sum float32) {
	for _, v := range x {
		sum += v
	}
	return sum / float32(len(x))
}

func (l *GlobalAveragePool) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	for c := range reals(y) {
		reals(y)[c] = mean(reals(x[0])[c*int(l.Pixels):][:l.Pixels])
	}
}

// pool reduces what each window covers of x.
func pool[T any](l *QuantizedMaxPool, y, x []T, reduce func([]T) T) {
	cover := func(axis, at int, length uint32) (lo, hi int) {
		origin := at*int(l.Stride[axis]) - int(int32(l.Padding[axis]))
		lo = min(max(origin, 0), int(length))
		return lo, max(min(origin+int(l.Size[axis]), int(length)), lo)
	}
	var window []T
	for i := range y {
		c, pixel := i/l.To.pixels(), i%l.To.pixels()
		left, right := cover(0, pixel%int(l.To.Width), l.From.Width)
		top, bottom := cover(1, pixel/int(l.To.Width), l.From.Height)
		window = window[:0]
		for row := top; row < bottom; row++ {
			window = append(window, x[c*l.From.pixels()+row*int(l.From.Width):][left:right]...)
		}
		y[i] = reduce(window)
	}
}

func (l *QuantizedMaxPool) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	pool(l, y, x[0], func(window []uint8) uint8 { return slices.Max(append(window, 0)) })
}

func (l *AveragePool) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	pool(&l.QuantizedMaxPool, reals(y), reals(x[0]), mean)
}

func (*QuantizedConcat) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	for _, part := range x {
		y = y[copy(y, part):]
	}
}

func (l *FullyConnected) check() error {
	want := int(l.Inputs) * len(l.Bias)
	if len(l.Weights) != want {
		return fmt.Errorf("want %d weights, got %d", want, len(l.Weights))
	}
	return nil
}

func (l *FullyConnected) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	const relu, relu6 = 1, 2
	for i, bias := range l.Bias {
		v := dot(reals(x[0]), l.Weights[i*int(l.Inputs):]) + bias
		switch l.Activation {
		case relu:
			v = max(v, 0)
		case relu6:
			v = min(max(v, 0), 6)
		}
		reals(y)[i] = v
	}
}

func (l *Flatten) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	planar, channels := reals(x[0]), int(l.Channels)
	shapes.TransposeInto(reals(y), planar, channels, len(planar)/channels)
}

// nearest returns the source of position i when an axis of length from is resized to length to.
func nearest(i int, from, to uint32) int {
	return min(int(float32(i)*(float32(from)/float32(to))), int(from)-1)
}

func resize[T any](l *QuantizedResize, y, x []T) {
	pixels, width := l.to().pixels(), int(l.Width)
	for i := range y {
		row, column := nearest(i%pixels/width, l.From.Height, l.Height), nearest(i%width, l.From.Width, l.Width)
		y[i] = x[i/pixels*l.From.pixels()+row*int(l.From.Width)+column]
	}
}

func (l *QuantizedResize) compute(y []byte, x [][]byte, _ *parallel.Scratch) { resize(l, y, x[0]) }

func (l *Resize) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	resize(&l.QuantizedResize, reals(y), reals(x[0]))
}

// compute leaves the other pixels uninitialized, as the runtime does.
func (*AddPadding) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	for c, code := range x[0] {
		y[c*minSide*minSide] = code
	}
}

func (*RemovePadding) compute(y []byte, x [][]byte, _ *parallel.Scratch) {
	for c := range y {
		y[c] = x[0][c*minSide*minSide]
	}
}
