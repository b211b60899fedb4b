package tflite

import (
	"math"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/sigmoid16"
	"github.com/go-qat/qat/quantizers"
)

// operator writes a clamp or a function of TFLite's that gives a table's codes, and reports whether there is one.
func (b *builder) operator(y, x *integer.Tensor, codes []int32) bool {
	least, _ := x.Type.Limits()
	matches := func(f func(code int32) int32) bool {
		for code := x.Min; code <= x.Max; code++ {
			if f(code) != codes[code-least] {
				return false
			}
		}
		return true
	}
	if x.Type != y.Type {
		return false
	}
	if x.Scale == y.Scale && x.Zero == y.Zero && matches(func(code int32) int32 { return min(max(code, y.Min), y.Max) }) {
		b.clamp(y, x)
		return true
	}
	for _, f := range functions {
		table, err := f.table(y, x)
		if err != nil || f.op == schema.HardSwish && !hardSwishKeeps(y, x) {
			continue
		}
		if matches(func(code int32) int32 { return table.Codes[code-least] }) &&
			(b.target != portableTarget || f.portable(y, x, codes)) {
			b.emit(f.op, version(x, f.version, 3), schema.Options{}, b.tensor(y), b.tensor(x))
			return true
		}
	}
	return false
}

// A function is an operator that can stand for a table.
type function struct {
	op      schema.Builtin
	version int32 // for int8
	table   func(y, x *integer.Tensor) (*integer.Table, error)
	real    func(float64) float64
}

var functions = []function{
	{schema.Logistic, 2, logistic, func(v float64) float64 { return 1 / (1 + math.Exp(-v)) }},
	{schema.Tanh, 2, tanh, math.Tanh},
	{schema.HardSwish, 1, hardSwish, func(v float64) float64 { return v * min(max(v+3, 0), 6) / 6 }},
}

// portable reports whether LiteRT gives the codes that TFLite Micro does.
func (f function) portable(y, x *integer.Tensor, codes []int32) bool {
	if x.Type == integer.Int16 {
		return sigmoid16.Uniform(x.Scale)
	}
	return f.roundsClearly(y, x, codes)
}

// roundsClearly reports whether the codes are those of the real function, with
// none so near a tie that a runtime which tabulates it in float32 could differ.
func (f function) roundsClearly(y, x *integer.Tensor, codes []int32) bool {
	const margin = 1.0 / 4096 // some ten float32 steps at a code of 255
	least, _ := x.Type.Limits()
	full := activated(y, schema.FusedNone)
	for code := x.Min; code <= x.Max; code++ {
		exact := f.real(float64(x.Scale)*float64(code-x.Zero)) / float64(y.Scale)
		for _, near := range [2]float64{exact - margin, exact + margin} {
			if full.Saturate(int64(math.Round(near))) != codes[code-least] {
				return false
			}
		}
	}
	return true
}

// lookUp writes a table as it is.
func (b *builder) lookUp(y, x *integer.Tensor, codes []int32) {
	least, _ := x.Type.Limits()
	codes = codes[x.Min-least : x.Max-least+1]
	if b.target != npuTarget || x.Type != integer.Int8 || y.Type != integer.Int8 || !b.ramps(y, x, codes) {
		b.gather(y, b.positions(x), codes, len(codes))
	}
}

// positions returns each code of x less the least, as int32.
func (b *builder) positions(x *integer.Tensor) *integer.Tensor {
	if x.Min == 0 {
		return b.cast(plain(x.Shape), x)
	}
	codes := x
	if x.Type == integer.Int8 {
		codes = b.cast(counts(x.Shape), x)
	}
	// A QUANTIZE adds its output's zero point, where the Arduino library has no ADD.
	y := plain(x.Shape)
	b.graph.Tensors[b.tensor(y)].Quantization = affine(quantizers.Format{Scale: codes.Scale, Zero: -x.Min})
	return b.quantize(y, codes)
}

// counts returns an int16 whose codes are its values.
func counts(shape []int) *integer.Tensor {
	return &integer.Tensor{Shape: shape, Type: integer.Int16, Format: quantizers.WideFormat(0)}
}
