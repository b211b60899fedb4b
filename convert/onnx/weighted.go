package onnx

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// ONNX slides windows over images with channels first. ONNX Runtime's quantized
// kernels want them last, so it cancels these transposes.
func (g *graph) channelsFirst(x string) string { return g.transpose(x, 0, 3, 1, 2) }
func (g *graph) channelsLast(x string) string  { return g.transpose(x, 0, 2, 3, 1) }

func windowAttributes(w integer.Window) []message {
	return []message{
		intsAttribute("kernel_shape", w.Size[:]...), intsAttribute("strides", w.Stride[:]...),
		intsAttribute("dilations", w.Dilation[:]...), intsAttribute("pads", pads(w.Pad[:])...),
	}
}

// slide applies a convolution to the image in inputs[0].
func (g *graph) slide(op string, w integer.Window, groups int, inputs ...string) string {
	inputs[0] = g.channelsFirst(inputs[0])
	return g.channelsLast(g.node(op, append(windowAttributes(w), intAttribute("group", groups)), inputs...))
}

func (g *graph) conv(op *integer.Conv, in, out *integer.Tensor) string {
	if in.Type == integer.Int8 && out.Type == integer.Int8 && fitsQLinear(op.Channels, in.Format, out.Format) {
		return g.qLinearConv(op, g.value(in), in.Format, out.Format)
	}
	return g.weigh(&op.Weights, in, out, func(x, zero string) string {
		return g.slide("ConvInteger", op.Window, op.Groups, x, g.filters(op), zero, g.code(0))
	})
}

func (g *graph) dense(op *integer.Dense, in, out *integer.Tensor) string {
	if in.Type == integer.Int8 && out.Type == integer.Int8 && fitsQLinear(op.Channels, in.Format, out.Format) {
		// QLinearMatMul has no bias. The whole batch becomes one column of pixels.
		column := g.reshape(g.value(in), 1, -1, 1, in.Channels())
		y := g.qLinearConv(&integer.Conv{Window: shapes.Point, Groups: 1, Weights: op.Weights}, column,
			in.Format, out.Format)
		return g.reshape(y, batchOf(-1, out.Shape)...)
	}
	matrix := g.constant(wire.Uint8, []int{in.Channels(), out.Channels()}, weightBytes(&op.Weights))
	return g.weigh(&op.Weights, in, out, func(x, zero string) string {
		return g.op("MatMulInteger", x, matrix, zero, g.code(0))
	})
}

// weightBytes returns the weights times their channels' factors, as uint8.
func weightBytes(w *integer.Weights) []uint8 {
	bytes := make([]uint8, len(w.Codes))
	for i, code := range w.Codes {
		bytes[i] = uint8(int32(code)*w.Channels[i%len(w.Channels)].Factor + offset)
	}
	return bytes
}

// filters returns the weights by output channel, input channel, row and column.
func (g *graph) filters(op *integer.Conv) string {
	n := len(op.Channels)
	shape := []int{op.Size[0], op.Size[1], len(op.Codes) / n / op.Taps(), n}
	moved := make([]uint8, len(op.Codes))
	shapes.Move(moved, weightBytes(&op.Weights), shapes.Transpose{Order: []int{3, 2, 0, 1}}.Moves(shape), 0)
	return g.constant(wire.Uint8, []int{n, shape[2], shape[0], shape[1]}, moved)
}

func (g *graph) bias(w *integer.Weights) string {
	bias := convert[int32](w.Bias, 0)
	for c := range bias {
		bias[c] *= w.Channels[c].Factor
	}
	return g.constant(wire.Int32, []int{len(bias)}, bias)
}

func (g *graph) qLinearConv(op *integer.Conv, x string, in, out quantizers.Format) string {
	var scales []float32
	for _, c := range op.Channels {
		scales = append(scales, c.Scale)
	}
	weights := []string{g.filters(op), g.constant(wire.Float, []int{len(scales)}, scales), g.code(0)}
	inputs := slices.Concat(g.quantized(x, in), weights, g.quantized("", out)[1:], []string{g.bias(&op.Weights)})
	return g.clamp(g.slide("QLinearConv", op.Window, op.Groups, inputs...), out)
}

// weigh computes a weighted layer. Its product function takes uint8 codes and their zero point.
func (g *graph) weigh(w *integer.Weights, in, out *integer.Tensor, product func(x, zero string) string) string {
	f := in.Format
	if in.Type != integer.Int32 {
		f.Min, f.Max = in.Type.Limits() // nothing limits a model's inputs
	}
	sums := number{typ: wire.Int32, bound: math.Ldexp(1, w.AccumulatorBits(f)-1)}
	if in.Type == integer.Int8 {
		sums.name = g.op("Add", product(g.value(in), g.code(in.Zero)), g.bias(w))
		return g.codes(g.rescale(sums, 0, rescales(w)...), out)
	}
	if len(w.Codes)/len(w.Channels) >= 1<<17 {
		g.err = errors.New("its sums could overflow 32 bits")
	}
	bias := slices.Clone(w.Bias)
	for i := range bias {
		bias[i] *= int64(w.Channels[i].Factor)
	}
	sums.name, sums.typ = g.bytewise(bias, g.centred(g.value(in), in), f.Reach(), product), wire.Int64
	return g.codes(g.rescale(sums, 0, rescales(w)...), out)
}

// bytewise returns the int64 sums for an operand of some reach that is wider
// than a byte. It multiplies each of its digits, from −128 to 127, alone.
func (g *graph) bytewise(bias []int64, x number, reach int64, product func(x, zero string) string) string {
	c := func(v int64) string { return g.integers(wire.Int64, v) }
	rest, sums := g.settle(g.widen(x, math.MaxUint32)), g.integers(wire.Int64, bias...)
	for place := int64(1); reach > 0; place, reach = place<<8, (reach+offset)>>8 {
		lifted := g.op("Add", rest, c(offset))
		digit := g.op("Mod", lifted, c(256))
		rest = g.op("Div", g.op("Sub", lifted, digit), c(256))
		sums = g.op("Add", sums, g.op("Mul", g.cast(product(g.cast(digit, wire.Uint8), g.code(0)), wire.Int64), c(place)))
	}
	return sums
}

func rescales(w *integer.Weights) (all []quantizers.Rescale) {
	for _, c := range w.Channels {
		all = append(all, c.Rescale)
	}
	return all
}

// fitsQLinear reports whether QLinearConv, which multiplies in float32 and
// rounds halves to even, gives each channel's own code for every accumulator.
// Both rules are monotone, so it is enough that they step at the same places.
func fitsQLinear(channels []quantizers.Channel, in, out quantizers.Format) bool {
	for _, c := range channels {
		multiplier := float32(in.Scale*c.Scale) / out.Scale
		if !(multiplier > 0) {
			return false
		}
		limit := math.MaxInt32 / int(c.Factor)
		for level := int64(out.Min-out.Zero) + 1; level <= int64(out.Max-out.Zero); level++ {
			// The first accumulator that reaches the level.
			step := sort.Search(2*limit, func(i int) bool {
				return c.Rescale.Apply(int64(i-limit)*int64(c.Factor)) >= level
			}) - limit
			reaches := func(accumulator int) bool {
				return math.RoundToEven(float64(float32(float32(accumulator*int(c.Factor))*multiplier))) >= float64(level)
			}
			if reaches(step-1) || !reaches(step) {
				return false
			}
		}
	}
	return true
}
