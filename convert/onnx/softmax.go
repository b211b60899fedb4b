package onnx

import (
	"math"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// softmax follows the engine step by step, as docs/npz.md lists them. A float
// Softmax would differ by one code now and then.
func (g *graph) softmax(op *integer.Softmax, in *integer.Tensor) string {
	c := func(v int64) string { return g.integers(wire.Int64, v) }
	sum := func(x string) string { return g.op("ReduceSum", x, g.list(-1)) }
	// high multiplies by a number with 31 fractional bits, halves up. The product
	// is lifted above zero, so that the division rounds down.
	high := func(a, b string) string {
		return g.op("Sub", g.op("Div", g.op("Add", g.op("Mul", a, b), c(1<<61+1<<30)), c(1<<31)), c(1<<30))
	}

	x := g.cast(g.value(in), wire.Int32)
	gap := g.op("Sub", g.node("ReduceMax", []message{intsAttribute("axes", -1)}, x), x)
	exp := g.cast(g.op("Gather", g.constant(wire.Int32, []int{len(op.Exp)}, op.Exp), gap), wire.Int64)
	total := sum(g.op("Div", g.op("Add", exp, c(1<<11)), c(1<<12)))

	// The total has 19 fractional bits, and lies in [power, 2×power).
	power := g.power(total, 19, in.Channels())
	half := g.op("Div", g.op("Mul", total, c(1<<11)), power)

	// Three Newton steps from 48/17 − 32/17 × half.
	r := g.op("Add", high(half, c(-1010580540)), c(1515870810))
	for range 3 {
		r = g.op("Add", r, g.op("Mul", high(r, g.op("Sub", c(1<<29), high(half, r))), c(4)))
	}
	r = g.op("Add", r, r)
	r = g.op("Where", g.op("Less", r, c(math.MaxInt32)), r, c(math.MaxInt32))

	y := g.op("Div", g.op("Add", high(r, exp), g.op("Mul", power, c(1<<22))), g.op("Mul", power, c(1<<23)))
	return g.saturate(number{y, wire.Int64, maxSpread + 1, 0}, integer.Probability)
}

// power returns the greatest power of two in x / 2^bits, which is at most limit,
// or 1 if there is none.
func (g *graph) power(x string, bits, limit int) string {
	// Each power of two that x reaches doubles the result.
	thresholds, steps := []int64{math.MinInt64}, []int64{1}
	for power := int64(2); power <= int64(limit); power *= 2 {
		thresholds, steps = append(thresholds, power<<bits), append(steps, power/2)
	}
	reached := g.cast(g.op("GreaterOrEqual", x, g.integers(wire.Int64, thresholds...)), wire.Int64)
	return g.op("ReduceSum", g.op("Mul", reached, g.integers(wire.Int64, steps...)), g.list(-1))
}

// softmax16 follows the engine step by step too.
func (g *graph) softmax16(op *integer.Softmax16, in, out *integer.Tensor) string {
	c := func(v int64) string { return g.integers(wire.Int64, v) }
	at := func(curve *integer.Curve, x number) string {
		whole := &integer.Tensor{Type: integer.Int16, Format: quantizers.WideFormat(0)}
		codes := g.op("Add", g.codes(x, whole), g.integers(wire.Int32, 1<<15))
		knot := g.op("Div", codes, g.integers(wire.Int32, 128))
		base := g.rows(convert[int32](curve[:512], 0), []int{512}, knot, out)
		next := g.rows(convert[int32](curve[1:], 0), []int{512}, knot, out)
		rise := g.op("Mul", g.op("Sub", next, base), g.op("Mod", codes, g.integers(wire.Int32, 128)))
		scaled := g.rescale(number{rise, wire.Int32, 1 << 23, 0}, 0, quantizers.Rescale{Multiplier: 1, Shift: 7})
		return g.cast(g.op("Add", base, g.settle(scaled)), wire.Int64)
	}
	x := g.value(in)
	gap := g.rescale(number{g.op("Sub", x,
		g.node("ReduceMax", []message{intsAttribute("axes", -1)}, x)), wire.Int32, 1 << 16, 0}, 0, op.Rescale)
	gap.plus, gap.bound = gap.plus+math.MaxInt16, gap.bound+math.MaxInt16
	exp := at(&op.Exp, gap)
	total := g.op("ReduceSum", exp, g.list(-1))
	half := g.power(total, 1, in.Channels()<<14)
	fraction := g.op("Div", g.op("Add", g.op("Div", g.op("Mul", total, c(1<<29)), half), c(1<<13)), c(1<<14))
	scale := at(&op.Reciprocal, number{fraction, wire.Int64, 1 << 18, -3 << 15})
	return g.codes(number{
		g.op("Div", g.op("Add", g.op("Mul", exp, scale), half), g.op("Add", half, half)), wire.Int64, 1 << 30, 0,
	}, out)
}
