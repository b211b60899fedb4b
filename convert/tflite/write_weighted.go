package tflite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// point is the window of one pixel.
var point = integer.Window{Size: [2]int{1, 1}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}

// A filter is a layer's weights with the way that they are stored.
type filter struct {
	*integer.Weights
	packed bool      // two to a byte
	scales []float32 // one, or one for each channel
	bias   schema.Type
}

func (b *builder) newFilter(x *integer.Tensor, w *integer.Weights) filter {
	f := filter{Weights: w, packed: b.micro && w.Bits <= 4 && x.Type == integer.Int8, bias: schema.Int32}
	for _, c := range w.Channels {
		f.scales, f.packed = append(f.scales, c.Scale), f.packed && c.Factor == 1
	}
	if slices.Min(f.scales) == slices.Max(f.scales) {
		f.scales = f.scales[:1]
	}
	if x.Type == integer.Int16 {
		f.bias = schema.Int64
	}
	return f
}

// check reports a channel that would compute other codes with the rescale
// derived from the scales.
func (f filter) check(y, x *integer.Tensor) error {
	for i, c := range f.Channels {
		derived := productRescale(x.Scale, c.Scale, y.Scale)
		if !(c.Scale > 0) {
			return fmt.Errorf("channel %d: want a positive weight scale, got %v", i, c.Scale)
		}
		// The kernels hold the rescaled accumulator in 32 bits.
		if gain := 31 - derived.Shift; (gain > 0 || x.Type == integer.Int16) && f.accumulatorBits(x, i)+gain > 32 {
			return fmt.Errorf("channel %d: a multiplier of %.3g can overflow 32 bits", i, derived.Real())
		}
		if x.Type == integer.Int16 {
			derived = derived.Narrow()
		}
		if !sameCodes(derived, c.Rescale, y.Format) {
			return fmt.Errorf("channel %d: want the rescale %v that TFLite derives from the scales, got %v", i, derived, c.Rescale)
		}
	}
	return nil
}

func (f filter) accumulatorBits(x *integer.Tensor, channel int) int {
	alone := integer.Weights{Bias: f.Bias[channel:][:1], Channels: f.Channels[channel:][:1]}
	for i := channel; i < len(f.Codes); i += len(f.Channels) {
		alone.Codes = append(alone.Codes, f.Codes[i])
	}
	return alone.AccumulatorBits(x.Format)
}

// operands adds x and its parameters.
func (b *builder) operands(x *integer.Tensor, f filter, axis int, shape ...int) []int32 {
	return append([]int32{b.tensor(x)}, b.parameters(x, f, axis, shape...)...)
}

// parameters adds the weights in the given shape, and the bias for inputs like x.
// The output channels are on the first axis or the last.
func (b *builder) parameters(x *integer.Tensor, f filter, axis int, shape ...int) []int32 {
	n := len(f.Channels)
	codes := slices.Clone(f.Codes)
	for i := range codes {
		codes[i] *= int8(f.Channels[i%n].Factor)
	}
	if axis == 0 {
		codes = transposed(codes, n)
	}
	zeros := make([]int64, len(f.scales))
	weights := schema.Tensor{Shape: convert[int32](shape), Type: schema.Int8}
	weights.Quantization = schema.Quantization{Scale: f.scales, Zero: zeros, Axis: int32(axis)}
	if f.packed {
		weights.Type, codes = schema.Int4, packed(codes)
	}

	bias := schema.Tensor{Shape: []int32{int32(n)}, Type: f.bias, Quantization: schema.Quantization{Zero: zeros}}
	for _, scale := range f.scales {
		bias.Scale = append(bias.Scale, x.Scale*scale)
	}
	offsets := slices.Clone(f.Bias)
	for i, c := range f.Channels {
		offsets[i] *= int64(c.Factor)
	}
	var data any = offsets
	if f.bias == schema.Int32 {
		data = convert[int32](offsets)
	}
	return []int32{b.constant(weights, codes), b.constant(bias, data)}
}

// packed returns codes of four bits in pairs, the first in a byte's low half.
func packed(codes []int8) []int8 {
	pairs := make([]int8, (len(codes)+1)/2)
	for i, code := range codes {
		pairs[i/2] |= code & 15 << (i % 2 * 4)
	}
	return pairs
}

// transposed returns the transpose of a matrix with so many columns.
func transposed[T any](matrix []T, columns int) []T {
	out, rows := make([]T, len(matrix)), len(matrix)/columns
	for i, v := range matrix {
		out[i%columns*rows+i/columns] = v
	}
	return out
}

func (b *builder) conv(y, x *integer.Tensor, c *integer.Conv) error {
	f := b.newFilter(x, &c.Weights)
	f.scales = slices.Repeat(f.scales, len(f.Channels)/len(f.scales)) // ARC's kernels take no single scale
	if err := f.check(y, x); err != nil {
		return err
	}
	x, o := b.windowed(y, x, c.Window, x.Zero)
	n, depth := y.Channels(), x.Channels()/c.Groups
	op, v, axis, shape := schema.Conv2D, version(x, 3, 4), 0, []int{n, c.Size[0], c.Size[1], depth}
	o.Kind = schema.ConvOptions
	switch {
	case c.Groups > 1 && depth == 1:
		op, v, axis, shape = schema.DepthwiseConv2D, version(x, 3, 5), 3, []int{1, c.Size[0], c.Size[1], n}
		o.Kind, o.DepthMultiplier = schema.DepthwiseOptions, int32(n/c.Groups)
	case c.Groups > 1:
		v = 6
	}
	if f.packed {
		v = 7
	}
	inputs := b.operands(x, f, axis, shape...)
	b.fused(y, func(y int32, a schema.Activation) {
		o.Activation = a
		b.emit(op, v, o, y, inputs...)
	})
	return nil
}

func (b *builder) dense(y, x *integer.Tensor, d *integer.Dense) error {
	f := b.newFilter(x, &d.Weights)
	if f.packed && len(f.scales) > 1 {
		// Only a convolution takes int4 with a scale for each channel.
		return b.pointwise(y, x, &integer.Conv{Window: point, Groups: 1, Weights: d.Weights})
	}
	if err := f.check(y, x); err != nil {
		return err
	}
	o := schema.Options{Kind: schema.DenseOptions, KeepDims: len(x.Shape) > 1}
	v := version(x, int32(4+count(o.KeepDims)), 7)
	if f.packed {
		v = 10
	}
	inputs := b.operands(x, f, 0, y.Channels(), x.Channels())
	b.fused(y, func(y int32, a schema.Activation) {
		o.Activation = a
		b.emit(schema.FullyConnected, v, o, y, inputs...)
	})
	return nil
}

// pointwise applies a 1×1 convolution to a tensor of any rank.
func (b *builder) pointwise(y, x *integer.Tensor, c *integer.Conv) error {
	if len(x.Shape) == 3 {
		return b.conv(y, x, c)
	}
	rows := x.Size() / x.Channels()
	image, result := like(x, []int{rows, 1, x.Channels()}), like(y, []int{rows, 1, y.Channels()})
	b.reshape(image, x)
	err := b.conv(result, image, c)
	b.reshape(y, result)
	return err
}

// windowed returns the options that slide w over x, and x itself or, if TFLite
// has no name for the padding, a copy padded with fill.
func (b *builder) windowed(y, x *integer.Tensor, w integer.Window, fill int32) (*integer.Tensor, schema.Options) {
	o := schema.Options{
		Size: [2]int32(convert[int32](w.Size[:])), Stride: [2]int32(convert[int32](w.Stride[:])), Dilation: [2]int32(convert[int32](w.Dilation[:])),
	}
	valid := w
	valid.Pad = [2][2]int{}
	alike := func(named integer.Window) bool {
		out, err := named.Output(x.Shape[0], x.Shape[1])
		return err == nil && out == [2]int(y.Shape) && named.Pad[0][0] == w.Pad[0][0] && named.Pad[1][0] == w.Pad[1][0]
	}
	if o.Valid = alike(valid); o.Valid || alike(w.Same(x.Shape[0], x.Shape[1])) {
		return x, o
	}
	padded := like(x, []int{x.Shape[0] + w.Pad[0][0] + w.Pad[0][1], x.Shape[1] + w.Pad[1][0] + w.Pad[1][1], x.Channels()})
	b.pad(padded, x, [][2]int{w.Pad[0], w.Pad[1], {}}, fill)
	o.Valid = true
	return padded, o
}

func (b *builder) pool(y, x *integer.Tensor, op schema.Builtin, w integer.Window) error {
	if w.Span(0)*w.Span(1) != w.Taps() {
		return fmt.Errorf("want a pool without dilation, got %v", w.Dilation)
	}
	padded, o := b.windowed(y, x, w, x.Min)
	if padded != x && op == schema.AveragePool2D {
		return errors.New(`an average pool needs "same" or "valid" padding`)
	}
	o.Kind = schema.PoolOptions
	b.clamped(y, x.Min, x.Max, func(y *integer.Tensor) { b.emit(op, version(x, 2, 3), o, b.tensor(y), b.tensor(padded)) })
	return nil
}
