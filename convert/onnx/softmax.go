package onnx

import (
	"math"

	"github.com/go-qat/qat/integer"
)

// softmax follows the engine step by step, as docs/npz.md lists them. A float
// Softmax would differ by one code now and then.
func (g *graph) softmax(op *integer.Softmax, in *integer.Tensor) string {
	c := func(v int64) string { return g.integers(typeInt64, v) }
	sum := func(x string) string { return g.op("ReduceSum", x, g.list(-1)) }
	// high multiplies by a number with 31 fractional bits, halves up. The product
	// is lifted above zero, so that the division rounds down.
	high := func(a, b string) string {
		return g.op("Sub", g.op("Div", g.op("Add", g.op("Mul", a, b), c(1<<61+1<<30)), c(1<<31)), c(1<<30))
	}

	x := g.cast(g.value(in), typeInt32)
	gap := g.op("Sub", g.node("ReduceMax", []message{intsAttribute("axes", -1)}, x), x)
	exp := g.cast(g.op("Gather", g.constant(typeInt32, []int{len(op.Exp)}, op.Exp), gap), typeInt64)
	total := sum(g.op("Div", g.op("Add", exp, c(1<<11)), c(1<<12)))

	// The total has 19 fractional bits, and lies in [power, 2×power). Each power
	// of two that it reaches doubles power.
	var thresholds, steps []int64
	for bit := 0; 1<<bit <= in.Channels(); bit++ {
		thresholds, steps = append(thresholds, 1<<(19+bit)), append(steps, max(int64(1)<<bit>>1, 1))
	}
	reached := g.cast(g.op("GreaterOrEqual", total, g.integers(typeInt64, thresholds...)), typeInt64)
	power := sum(g.op("Mul", reached, g.integers(typeInt64, steps...)))
	half := g.op("Div", g.op("Mul", total, c(1<<11)), power)

	// Three Newton steps from 48/17 − 32/17 × half.
	r := g.op("Add", high(half, c(-1010580540)), c(1515870810))
	for range 3 {
		r = g.op("Add", r, g.op("Mul", high(r, g.op("Sub", c(1<<29), high(half, r))), c(4)))
	}
	r = g.op("Add", r, r)
	r = g.op("Where", g.op("Less", r, c(math.MaxInt32)), r, c(math.MaxInt32))

	y := g.op("Div", g.op("Add", high(r, exp), g.op("Mul", power, c(1<<22))), g.op("Mul", power, c(1<<23)))
	return g.saturate(number{y, typeInt64, maxSpread + 1, 0}, integer.Probability)
}
