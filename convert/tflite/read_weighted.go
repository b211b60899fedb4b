package tflite

import (
	"math"
	"math/bits"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// weights reads a filter of the given rank whose output channels are on the
// first axis or the last, and its bias, which may be nil. The multipliers are
// cut to 15 bits if narrow.
func (r *reader) weights(
	y, x *integer.Tensor, filter, bias *dataflow.Value, rank, axis int, narrow bool,
) (w integer.Weights) {
	if filter.Data == nil || len(filter.Shape) != rank || filter.Type != schema.Int8 && filter.Type != schema.Int4 {
		r.fail("want constant int8 or int4 weights of %d axes, got %v of shape %v", rank, filter.Type, filter.Shape)
		return w
	}
	n := filter.Shape[axis]
	if len(filter.Scale) != 1 && len(filter.Scale) != n ||
		slices.ContainsFunc(filter.Zero, func(z int64) bool { return z != 0 }) {
		r.fail("want symmetric weights with 1 or %d scales, got %d scales and zero points %v",
			n, len(filter.Scale), filter.Zero[:min(len(filter.Zero), 4)])
	}
	if !r.spend(filter.Size() + 48*n) {
		return w
	}
	w = integer.Weights{Codes: schema.Numbers[int8](filter.Data), Bits: 8, Bias: make([]int64, n)}
	if filter.Type == schema.Int4 {
		w.Codes, w.Bits = unpacked(w.Codes, filter.Size()), 4
	}
	if axis == 0 {
		w.Codes = shapes.Transposed(w.Codes, len(w.Codes)/n)
	}
	if bias != nil {
		if bias.Size() != n || copy(w.Bias, bias.Integers()) != n {
			r.fail("want a constant bias of %d integers, got %v of shape %v", n, bias.Type, bias.Shape)
		}
	}
	for i := range n {
		c := quantizers.Channel{Factor: 1, Scale: filter.Scale[i%len(filter.Scale)]}
		if !(c.Scale >= 0 && c.Scale <= math.MaxFloat32) {
			r.fail("channel %d: want a positive weight scale, got %v", i, c.Scale)
		}
		c.Rescale = productRescale(x.Scale, c.Scale, y.Scale)
		if narrow {
			c.Rescale = c.Rescale.Narrow()
		}
		w.Channels = append(w.Channels, c)
	}
	return w
}

// unpacked is the inverse of packed, for n codes.
func unpacked(pairs []int8, n int) []int8 {
	codes := make([]int8, n)
	for i := range codes {
		codes[i] = pairs[i/2] << (4 - i%2*4) >> 4
	}
	return codes
}

// accumulates64 reports whether a node's kernel sums in 64 bits, and so has a
// narrow multiplier.
func accumulates64(n *dataflow.Node, x *integer.Tensor) bool {
	bias := n.BiasType
	v := n.Input(2)
	if v != nil {
		bias = v.Type
	}
	return x.Type == integer.Int16 && bias != schema.Int32
}

// window returns the window that a node slides over the image x.
func (r *reader) window(n *dataflow.Node, x *integer.Tensor, size []int) integer.Window {
	if len(x.Shape) != 3 {
		r.fail("want one image, got shape %v", x.Shape)
		return point
	}
	return windowOf(n, x.Shape, size)
}

func windowOf(n *dataflow.Node, image, size []int) integer.Window {
	w := point
	for axis := range 2 {
		w.Size[axis], w.Stride[axis], w.Dilation[axis] = size[axis], int(n.Stride[axis]), max(int(n.Dilation[axis]), 1)
	}
	if !n.Valid {
		return w.Same(image[0], image[1])
	}
	return w
}

func (r *reader) conv(n *dataflow.Node) {
	x, y, filter := r.operand(n.Inputs[0]), r.result(n), n.Inputs[1]
	axis := 3 * count(n.Op == schema.DepthwiseConv2D)
	c := &integer.Conv{Groups: x.Channels(), Weights: r.weights(y, x, filter, n.Input(2), 4, axis, accumulates64(n, x))}
	if r.err != nil {
		return
	}
	c.Window = r.window(n, x, filter.Shape[1:])
	if n.Op == schema.Conv2D {
		c.Groups /= filter.Shape[3]
	}
	r.define(n.Outputs[0], r.convolution(c, y, x))
}

func (r *reader) dense(n *dataflow.Node) {
	x, y, filter := r.operand(n.Inputs[0]), r.result(n), n.Inputs[1]
	d := &integer.Dense{Weights: r.weights(y, x, filter, n.Input(2), 2, 0, accumulates64(n, x))}
	if r.err == nil {
		x = r.view(x, with(y.Shape, len(y.Shape)-1, filter.Shape[1])...)
		r.define(n.Outputs[0], r.layer(d, y, x))
	}
}

// transposeConv spreads the pixels out among zeros, and convolves them with
// the mirrored filter.
func (r *reader) transposeConv(n *dataflow.Node) {
	x, y, filter := r.operand(n.Inputs[1]), r.result(n), n.Inputs[0]
	c := &integer.Conv{Window: point, Groups: 1, Weights: r.weights(y, x, filter, n.Input(2), 4, 0, accumulates64(n, x))}
	if len(x.Shape) != 3 || min(n.Stride[0], n.Stride[1]) < 1 {
		r.fail("want one image and positive strides, got shape %v and %v", x.Shape, n.Stride)
	}
	if r.err != nil {
		return
	}
	forward := r.window(n, y, filter.Shape[1:])
	if r.err != nil {
		return
	}
	c.Size = forward.Size
	taps := slices.Collect(slices.Chunk(c.Codes, len(c.Codes)/c.Taps()))
	slices.Reverse(taps)
	c.Codes = slices.Concat(taps...)

	x = r.padded(x, [][2]int{{0, 1}, {0, 1}, {}})
	for axis, stride := range forward.Stride {
		zeros := x.Shape[axis] - 1
		sources := slices.Repeat([]int{zeros}, y.Shape[axis]+c.Size[axis]-1)
		for i := range zeros {
			at := i*stride - forward.Pad[axis][0] + c.Size[axis] - 1
			if at >= 0 && at < len(sources) {
				sources[at] = i
			}
		}
		x = r.taken(x, axis, sources)
	}
	r.define(n.Outputs[0], r.layer(c, y, x))
}

func (r *reader) pool(n *dataflow.Node) {
	x, y := r.aligned(n.Inputs[0], n.Outputs[0]), r.result(n)
	w := r.window(n, x, convert[int](n.Size[:]))
	var op integer.Op = &integer.MaxPool{Window: w}
	if n.Op == schema.AveragePool2D {
		op = &integer.AveragePool{Window: w}
	}
	r.define(n.Outputs[0], r.layer(op, y, x))
}

// reduce slides one window over the reduced axes. A sum or a mean is a
// depthwise convolution with weights of 1.
func (r *reader) reduce(n *dataflow.Node) {
	in, y := n.Inputs[0], r.result(n)
	x := r.operand(in)
	if n.Op == schema.ReduceMax {
		x = r.aligned(in, n.Outputs[0])
	}
	reduced, err := n.Axes(1, len(in.Shape))
	if !r.ok(err) {
		return
	}
	x, w := r.reducible(x, in.Shape, reduced)
	channels := x.Channels()
	y.Shape = []int{x.Shape[0] / w.Size[0], x.Shape[1] / w.Size[1], channels}
	if n.Op == schema.ReduceMax {
		r.define(n.Outputs[0], r.layer(&integer.MaxPool{Window: w}, y, x))
		return
	}
	c := quantizers.Channel{Factor: 1, Scale: 1, Rescale: rescale(float64(x.Scale) / float64(y.Scale))}
	terms := w.Taps()
	if n.Op == schema.Mean {
		shift := min(bits.Len(uint(terms))-1, 62-c.Rescale.Shift)
		c.Rescale.Multiplier = int32(int64(c.Rescale.Multiplier) << shift / int64(terms))
		c.Rescale.Shift += shift
		c.Scale /= float32(terms)
	}
	if r.spend((w.Taps() + 48) * channels) {
		r.define(n.Outputs[0], r.layer(summing(w, channels, c), y, x))
	}
}

// reducible returns x as an image, and the window that covers its reduced axes.
func (r *reader) reducible(x *integer.Tensor, shape []int, reduced []bool) (*integer.Tensor, integer.Window) {
	w := point
	if slices.Equal(reduced, []bool{false, true, true, false}) && shape[0] == 1 {
		w.Size = [2]int(shape[1:])
		return x, w
	}
	var kept, dropped []int
	for axis, length := range shape {
		if reduced[axis] {
			dropped, w.Size[1] = append(dropped, axis), w.Size[1]*length
		} else {
			kept = append(kept, axis)
		}
	}
	before, inner := dropped[0], 1
	order := slices.Concat(kept[:before], dropped, kept[before:])
	if !slices.IsSorted(order) {
		x = r.permuted(r.view(x, shape...), order)
	}
	for _, axis := range kept[before:] {
		inner *= shape[axis]
	}
	return r.view(x, shapes.Size(shape[:before]), w.Size[1], inner), w
}

// summing returns the convolution that adds up each channel of a window.
func summing(w integer.Window, channels int, c quantizers.Channel) *integer.Conv {
	return &integer.Conv{Window: w, Groups: channels, Weights: integer.Weights{
		Codes: slices.Repeat([]int8{1}, w.Taps()*channels), Bits: 8,
		Bias: make([]int64, channels), Channels: slices.Repeat([]quantizers.Channel{c}, channels),
	}}
}
