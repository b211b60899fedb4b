package onnx

import (
	"math"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func (g *graph) mul(op *integer.Mul, l *integer.Layer) string {
	a, b := g.operands(l)
	product := g.combine("Mul", g.centred(a, l.Inputs[0]), g.centred(b, l.Inputs[1]))
	return g.codes(g.rescale(product, 0, op.Rescale), l.Output)
}

func (g *graph) extremum(op *integer.Extremum, l *integer.Layer) string {
	a, b := g.operands(l)
	pick := "Max"
	if op.Minimum {
		pick = "Min"
	}
	out := l.Output
	if out.Type != integer.Int8 {
		return g.limit(g.op(pick, a, b), out.Min, out.Max)
	}
	y := g.op(pick, g.cast(a, wire.Int32), g.cast(b, wire.Int32))
	return g.clamp(g.cast(y, wire.Uint8), l.Output.Format)
}

func (g *graph) add(op *integer.Add, l *integer.Layer) string {
	a, b := g.operands(l)
	fa, fb, out := l.Inputs[0].Format, l.Inputs[1].Format, l.Output.Format
	if op.Average {
		out.Scale *= 2
	}
	if l.Output.Type == integer.Int8 && !op.Subtract && fitsFloatAdd(op, fa, fb, out) {
		// ONNX Runtime fuses these four nodes into one kernel on bytes.
		sum := g.op("Add", g.op("DequantizeLinear", g.quantized(a, fa)...),
			g.op("DequantizeLinear", g.quantized(b, fb)...))
		return g.clamp(g.op("QuantizeLinear", g.quantized(sum, out)...), out)
	}
	join := "Add"
	if op.Subtract {
		join = "Sub"
	}
	first := g.rescale(g.centred(a, l.Inputs[0]), op.LeftShift, op.A)
	second := g.rescale(g.centred(b, l.Inputs[1]), op.LeftShift, op.B)
	sum := g.combine(join, first, second)
	return g.codes(g.rescale(sum, 0, op.Out), l.Output)
}

// fitsFloatAdd reports whether adding in float32 gives the op's own code for
// every pair of operands.
func fitsFloatAdd(op *integer.Add, a, b, out quantizers.Format) bool {
	ra, rb := float64(a.Scale)/float64(out.Scale), float64(b.Scale)/float64(out.Scale)
	// Fewer than 16 roundings, of values no larger than these.
	noise := 16 * 0x1p-24 * maxSpread * (ra + rb + 1)
	if noise > 0.5 {
		return false
	}
	for x := min(a.Min, a.Zero); x <= max(a.Max, a.Zero); x++ {
		for y := min(b.Min, b.Zero); y <= max(b.Max, b.Zero); y++ {
			want := out.Saturate(op.Apply(int64(x-a.Zero), int64(y-b.Zero)))
			gives := func(sum float64) bool { return out.Saturate(int64(math.RoundToEven(sum))) == want }
			exact := float64(x-a.Zero)*ra + float64(y-b.Zero)*rb
			if gives(exact-noise) && gives(exact+noise) {
				continue
			}
			for _, sum := range append(floatSums(x, y, a, b, out), floatSums(y, x, b, a, out)...) {
				if math.Mod(math.Abs(sum), 1) == 0.5 || !gives(sum) {
					return false
				}
			}
		}
	}
	return true
}

// floatSums returns the sum of two codes at the output's scale in each way that
// ONNX Runtime computes it on x86, in which either operand can come first.
func floatSums(x, y int32, a, b, out quantizers.Format) []float64 {
	sums := []float64{float64((float32(a.Dequantize(x)) + float32(b.Dequantize(y))) / out.Scale)}

	// The fused kernel adds x×ra and y×rb to a constant that holds the zero points.
	ra, rb, zero := a.Scale/out.Scale, b.Scale/out.Scale, float32(out.Zero+offset)
	for _, zeros := range multiplyAdds(a.Zero, ra, float32(b.Zero+offset)*rb) {
		for _, partial := range multiplyAdds(y, rb, zero-zeros) {
			for _, sum := range multiplyAdds(x, ra, partial) {
				sums = append(sums, float64(sum)-float64(zero))
			}
		}
	}
	return sums
}

// multiplyAdds returns a stored code times r, plus c, rounded once and rounded
// twice: processors and compilers differ in that.
func multiplyAdds(code int32, r, c float32) [2]float32 {
	product := float64(code+offset) * float64(r)
	return [2]float32{float32(product + float64(c)), float32(product) + c}
}
