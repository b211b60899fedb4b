package tflite

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// A filter is a layer's weights with the way that they are stored.
type filter struct {
	*integer.Weights
	packed bool      // two to a byte
	scales []float32 // one, or one for each channel
	bias   schema.Type
}

func (b *builder) newFilter(x *integer.Tensor, w *integer.Weights) filter {
	if x.Type == integer.Int16 {
		w = withSmallMultipliers(w)
	}
	f := filter{Weights: w, packed: w.PackedInt4(b.target, x), bias: schema.Int32}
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

// withSmallMultipliers returns weights that give the same codes. Each channel whose
// multiplier is too large for int16 has it halved and its weights doubled, while they fit a byte.
func withSmallMultipliers(w *integer.Weights) *integer.Weights {
	scaled := *w
	scaled.Channels = slices.Clone(w.Channels)
	for i := range scaled.Channels {
		c := &scaled.Channels[i]
		if c.Rescale.Real() < wideMultiplierLimit || c.Rescale.Rounding != quantizers.HalfUp {
			continue
		}
		largest := int32(1)
		for _, code := range columns(w, i, 1).Codes {
			largest = max(largest, int32(code), -int32(code))
		}
		for c.Rescale.Real() >= wideMultiplierLimit && 2*c.Factor*largest <= math.MaxInt8 {
			c.Factor *= 2
			c.Scale /= 2
			c.Rescale.Shift++
		}
	}
	return &scaled
}

// byChannel returns f with a scale for each channel, without which ARC's kernels take no convolution.
func (f filter) byChannel() filter {
	f.scales = slices.Repeat(f.scales, len(f.Channels)/len(f.scales))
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
		gain := 31 - derived.Shift
		if (gain > 0 || x.Type == integer.Int16) && f.accumulatorBits(x, i)+gain > 32 {
			return fmt.Errorf("channel %d: a multiplier of %.3g can overflow 32 bits", i, derived.Real())
		}
		if x.Type == integer.Int16 {
			derived = derived.Narrow()
		}
		if !sameCodes(derived, c.Rescale, y.Format) {
			return fmt.Errorf("channel %d: want the rescale %v that TFLite derives from the scales, got %v",
				i, derived, c.Rescale)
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
		codes = shapes.Transposed(codes, n)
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

func (b *builder) conv(y, x *integer.Tensor, c *integer.Conv) error {
	f := b.newFilter(x, &c.Weights)
	if err := f.check(y, x); err != nil {
		return err
	}
	if c.Groups > 1 && c.Groups == x.Channels() {
		b.depthwise(y, x, c.Window, f)
		return nil
	}
	depth, n := x.Channels()/c.Groups, y.Channels()/c.Groups
	x, o := b.windowed(y, x, c.Window, x.Zero, func(w integer.Window, image []int) bool {
		return x.Type == integer.Int8 && (missesRow(w, with(image, 2, depth), f.packed) ||
			!f.packed && lopsided(w, depth))
	})
	b.fused(y, func(y *integer.Tensor, a schema.Activation) {
		o.Activation = a
		var parts []*integer.Tensor
		for group, x := range b.split(x, c.Groups) {
			part, own := y.Like(with(y.Shape, 2, n)), b.newFilter(x, columns(&c.Weights, group*n, n))
			part.Name, own.packed, parts = y.Name, f.packed, append(parts, part)
			b.convolve(part, x, o, own, b.parameters(x, own.byChannel(), 0, n, c.Size[0], c.Size[1], depth))
		}
		b.concat(y, parts, 2)
	})
	return nil
}

// convolve emits a CONV_2D with the parameters of a filter.
func (b *builder) convolve(y, x *integer.Tensor, o schema.Options, f filter, parameters []int32) {
	v := version(x, 3, 4)
	if f.packed {
		v = 7
	}
	o.Kind = schema.ConvOptions
	b.emit(schema.Conv2D, v, o, b.tensor(y), slices.Concat([]int32{b.tensor(x)}, parameters)...)
}

// columns returns n output channels of w.
func columns(w *integer.Weights, first, n int) *integer.Weights {
	part := &integer.Weights{Bits: w.Bits, Bias: w.Bias[first:][:n], Channels: w.Channels[first:][:n]}
	for row := range slices.Chunk(w.Codes, len(w.Channels)) {
		part.Codes = append(part.Codes, row[first:][:n]...)
	}
	return part
}

func (b *builder) depthwise(y, x *integer.Tensor, w integer.Window, f filter) {
	f.packed = false
	x, o := b.windowed(y, x, w, x.Zero, func(w integer.Window, _ []int) bool {
		return y.Shape[0] == 1 && w.Stride[0] > npuStride || y.Shape[1] == 1 && w.Stride[1] > npuStride
	})
	o.Kind, o.DepthMultiplier = schema.DepthwiseOptions, int32(y.Channels()/x.Channels())
	// The NPU takes a long stride in shorter steps, of which a slice keeps some.
	steps, shape := [2]int{1, 1}, slices.Clone(y.Shape)
	for axis, stride := range o.Stride {
		for b.target == npuTarget && (o.Stride[axis] > npuStride || stride%o.Stride[axis] != 0) {
			o.Stride[axis]--
		}
		steps[axis] = int(stride / o.Stride[axis])
		if steps[axis] > 1 {
			shape[axis] = (x.Shape[axis]-w.Span(axis))/int(o.Stride[axis]) + 1
		}
	}
	inputs := b.operands(x, f.byChannel(), 3, 1, w.Size[0], w.Size[1], y.Channels())
	b.fused(y, func(y *integer.Tensor, a schema.Activation) {
		result := y.Like(shape)
		result.Name, o.Activation = y.Name, a
		b.emit(schema.DepthwiseConv2D, version(x, 3, 5), o, b.tensor(result), inputs...)
		for axis, step := range steps {
			kept := dataflow.Ramp(0, y.Shape[axis])
			for i := range kept {
				kept[i] *= step
			}
			result = b.part(result, axis, kept)
		}
		b.reshape(y, result)
	})
}

// dense writes a FULLY_CONNECTED only for a vector of bytes with one weight scale.
func (b *builder) dense(y, x *integer.Tensor, d *integer.Dense) error {
	f := b.newFilter(x, &d.Weights)
	if len(f.scales) > 1 || len(x.Shape) > 1 || x.Type != integer.Int8 || !denseKeeps(y, x, f.scales[0]) {
		return b.pointwise(y, x, &integer.Conv{Window: point, Groups: 1, Weights: d.Weights})
	}
	v := int32(4)
	if f.packed {
		v = 10
	}
	inputs := b.operands(x, f, 0, y.Channels(), x.Channels())
	b.fused(y, func(y *integer.Tensor, a schema.Activation) {
		b.emit(schema.FullyConnected, v, schema.Options{Kind: schema.DenseOptions, Activation: a}, b.tensor(y), inputs...)
	})
	return f.check(y, x)
}

// pointwise applies a 1×1 convolution to a tensor of any rank.
func (b *builder) pointwise(y, x *integer.Tensor, c *integer.Conv) error {
	image := b.image(x)
	result := y.Like(with(image.Shape, 2, y.Channels()))
	result.Name = y.Name
	err := b.conv(result, image, c)
	b.reshape(y, result)
	return err
}

// image returns x with three axes, of which the last two are its own.
func (b *builder) image(x *integer.Tensor) *integer.Tensor {
	last := slices.Concat([]int{1}, x.Shape)[len(x.Shape)-1:]
	return b.view(x, x.Size()/(last[0]*last[1]), last[0], last[1])
}
