package tflite

import (
	"math"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// table writes the cheapest operators that give the table's codes.
func (b *builder) table(y, x *integer.Tensor, codes []int32) {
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
		b.lookUp(y, x, codes)
		return
	}
	if x.Scale == y.Scale && x.Zero == y.Zero && matches(func(code int32) int32 { return min(max(code, y.Min), y.Max) }) {
		b.clamped(y, x.Min, x.Max, func(loose *integer.Tensor) {
			if loose == y {
				b.reshape(y, x)
			} else {
				b.index[loose] = b.tensor(x)
			}
		})
		return
	}
	for _, f := range functions {
		table, err := f.table(y, x)
		if err == nil && matches(func(code int32) int32 { return table.Codes[code-least] }) && (b.micro || f.roundsClearly(y, x, codes)) {
			b.emit(f.op, version(x, f.version, 3), schema.Options{}, b.tensor(y), b.tensor(x))
			return
		}
	}
	b.lookUp(y, x, codes)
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

// lookUp writes a table as it is. TFLite Micro gathers only bytes, so a table
// of int16 is looked up in two halves.
func (b *builder) lookUp(y, x *integer.Tensor, codes []int32) {
	plain := func(t schema.Type) int32 { return b.add(schema.Tensor{Shape: batched(x.Shape), Type: t}) }
	step := func(op schema.Builtin, kind schema.OptionsKind, inputs ...int32) int32 {
		result := plain(schema.Int32)
		b.emit(op, 1, schema.Options{Kind: kind}, result, inputs...)
		return result
	}
	least, _ := x.Type.Limits()
	positions := step(schema.Add, schema.AddOptions, step(schema.Cast, 0, b.tensor(x)), b.vector(-x.Min))
	codes = codes[x.Min-least : x.Max-least+1]
	gather := func(result int32, q schema.Quantization, codes []int32) int32 {
		table := b.codes(schema.Tensor{Shape: []int32{int32(len(codes))}, Type: schema.Int8, Quantization: q}, codes)
		b.emit(schema.Gather, 2, schema.Options{Kind: schema.GatherOptions}, result, table, positions)
		return result
	}
	if y.Type == integer.Int8 {
		gather(b.tensor(y), affine(y.Format), codes)
		return
	}
	// A code is 256 × high + low + 128, with both halves in an int8.
	high, low := make([]int32, len(codes)), make([]int32, len(codes))
	for i, code := range codes {
		high[i], low[i] = code>>8, code&255-128
	}
	half := func(codes []int32) int32 {
		return step(schema.Cast, 0, gather(plain(schema.Int8), schema.Quantization{}, codes))
	}
	sum := step(schema.Add, schema.AddOptions, step(schema.Mul, schema.MulOptions, half(high), b.vector(256)), half(low))
	b.emit(schema.Cast, 1, schema.Options{}, b.tensor(y), step(schema.Add, schema.AddOptions, sum, b.vector(128)))
}
