package onnx

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
)

func (g *graph) maxPool(w integer.Window, in, out *integer.Tensor) string {
	x, least := g.value(in), func() string { return g.code(-offset) }
	if in.Type != integer.Int8 { // which MaxPool takes only as floats
		x, least = g.cast(x, wire.Double), func() string { return g.constant(wire.Double, nil, float64(math.MinInt32)) }
	}
	// ONNX Runtime refuses padding as wide as the kernel, which dilation can need.
	if max(w.Pad[0][0], w.Pad[0][1]) >= w.Size[0] || max(w.Pad[1][0], w.Pad[1][1]) >= w.Size[1] {
		x, w.Pad = g.pad(x, [][2]int{w.Pad[0], w.Pad[1], {}}, least()), [2][2]int{}
	}
	y := g.channelsLast(g.node("MaxPool", windowAttributes(w), g.channelsFirst(x)))
	if in.Type != integer.Int8 {
		return g.limit(g.cast(y, wire.Int32), out.Min, out.Max)
	}
	return g.clamp(y, out.Format)
}

// averagePool divides in integers, since ONNX's own rounds halves to even.
func (g *graph) averagePool(w integer.Window, in, out *integer.Tensor) string {
	counts := w.Inside(in.Shape[0], in.Shape[1])
	for i, n := range counts {
		counts[i] = max(n, 1)
	}
	count := g.integers(wire.Int32, int64(counts[0]))
	if slices.Min(counts) != slices.Max(counts) {
		count = g.constant(wire.Int32, []int{out.Shape[0], out.Shape[1], 1}, counts)
	}
	sums := g.windowSums(w, in)
	half := g.op("Mul", g.op("Sign", sums), g.op("Div", count, g.integers(wire.Int32, 2)))
	mean := g.op("Div", g.op("Add", sums, half), count)
	least, _ := in.Type.Limits()
	return g.codes(number{mean, wire.Int32, -2 * float64(least), -int64(out.Zero)}, out)
}

// windowSums returns the int32 sum of the codes in each window.
func (g *graph) windowSums(w integer.Window, in *integer.Tensor) string {
	codes := g.centred(g.value(in), &integer.Tensor{Type: in.Type})
	if w.Size == [2]int(in.Shape) && w.Pad == [2][2]int{} {
		// One window; ConvInteger would take each channel alone, many times slower.
		return g.op("ReduceSum", g.settle(codes), g.list(1, 2))
	}
	n := in.Channels()
	ones := g.constant(wire.Uint8, []int{n, 1, w.Size[0], w.Size[1]}, slices.Repeat([]uint8{1}, n*w.Taps()))
	sum := func(x, zero string) string { return g.slide("ConvInteger", w, n, x, ones, zero) }
	if in.Type == integer.Int8 {
		return sum(g.value(in), g.code(0))
	}
	return g.cast(g.bytewise([]int64{0}, codes, int64(codes.bound), sum), wire.Int32)
}
