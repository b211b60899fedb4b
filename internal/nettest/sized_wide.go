package nettest

import (
	"math"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/polyline"
	"github.com/go-qat/qat/quantizers"
)

// This file has the draws of [Sized] that are of int16 for any target, as in attention and in converted LSTMs.

// wideRows returns an input of int16 with so many fractional bits.
func (b *builder) wideRows(bits int) *integer.Tensor {
	b.typ = integer.Int16
	return b.input([]int{b.between(1, 16), max(b.width(128), 2)}, quantizers.WideFormat(bits))
}

func (b *builder) sizedSoftmax16() *integer.Tensor {
	b.Wide = true
	return b.softmax(b.wideRows(b.between(9, 13)))
}

// sizedActivation appends a table of each form: sigmoidal, smooth, a ramp, and one that is stored whole.
func (b *builder) sizedActivation() *integer.Tensor {
	x, f := b.wideRows(13), quantizers.WideFormat(15)
	kind := b.IntN(6)
	if kind < 3 {
		if kind == 2 {
			f = x.Format
		}
		y := &integer.Tensor{Type: integer.Int16, Format: f}
		op := integer.NewSigmoidal([]string{"sigmoid", "tanh", "silu"}[kind], x, y)
		return b.append(op, x.Shape, f, x)
	}
	function := []func(code int32) int32{
		func(code int32) int32 { return int32(4096 * math.Log1p(math.Exp(float64(code)/8192))) },
		func(code int32) int32 { return int32(math.Round(float64(code) * 0.37)) },
		func(code int32) int32 { return int32(math.Round(20000 * math.Sin(float64(code)/90))) },
	}[kind-3]
	op := integer.NewTable("", integer.Int16, function)
	if kind == 3 {
		op.Codes = polyline.Fit(op.Codes, 2).Table()
	}
	return b.append(op, x.Shape, f, x)
}

// sizedWidening appends the change of a byte to an int16 of the same scale, or the reverse.
func (b *builder) sizedWidening() *integer.Tensor {
	x := b.wideRows(8)
	bytes := quantizers.Format{Scale: x.Scale, Zero: int32(b.between(-128, 20)), Min: math.MinInt8, Max: math.MaxInt8}
	if b.oneIn(2) {
		b.typ = integer.Int8
		return b.requantize(x, bytes)
	}
	f := x.Format
	x.Type, x.Format = integer.Int8, bytes
	return b.requantize(x, f)
}

// sizedGate appends a product that is rescaled by a power of two.
func (b *builder) sizedGate() *integer.Tensor {
	x := b.wideRows(15)
	rounding := []quantizers.Rounding{quantizers.HalfUp, quantizers.Double}[b.IntN(2)]
	op := &integer.Mul{Rescale: quantizers.NewRescale(0x1p-15, 31, rounding)}
	return b.append(op, x.Shape, x.Format, x, b.input(x.Shape, x.Format))
}

// sizedProjection appends a dense layer of int16 that rounds twice.
func (b *builder) sizedProjection() *integer.Tensor {
	x, n, f := b.wideRows(12), b.width(64), quantizers.WideFormat(12)
	op := &integer.Dense{Weights: integer.Weights{Bits: 8, Bias: make([]int64, n)}}
	for range n * x.Channels() {
		op.Codes = append(op.Codes, int8(b.between(-127, 127)))
	}
	for range n {
		rescale := quantizers.NewRescale((1+b.Float64())/2048, 31, quantizers.Double)
		op.Channels = append(op.Channels, quantizers.Channel{Factor: 1, Scale: 1, Rescale: rescale})
	}
	return b.append(op, []int{x.Shape[0], n}, f, x)
}
