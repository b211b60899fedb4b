package tflite

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// This file computes on plain int32 tensors, where no runtime rounds. It subtracts
// nothing, which older releases cannot.

func plain(shape []int) *integer.Tensor { return &integer.Tensor{Shape: shape, Type: integer.Int32} }

// number returns a constant that broadcasts to x.
func number(value int32, x *integer.Tensor) *integer.Tensor {
	t := plain(slices.Repeat([]int{1}, len(x.Shape)))
	t.Constant = []int32{value}
	return t
}

var plainOptions = map[schema.Builtin]schema.OptionsKind{
	schema.Add: schema.AddOptions, schema.Mul: schema.MulOptions, schema.Div: schema.DivOptions,
}

// compute applies an operator of two operands. Division truncates.
func (b *builder) compute(op schema.Builtin, p, q *integer.Tensor) *integer.Tensor {
	shape, _ := shapes.Broadcast(p.Shape, q.Shape) // the callers' shapes fit
	y := plain(shape)
	b.emit(op, 1, schema.Options{Kind: plainOptions[op]}, b.tensor(y), b.tensor(p), b.tensor(q))
	return y
}

// by is compute with a constant, unless that changes nothing.
func (b *builder) by(op schema.Builtin, x *integer.Tensor, value int32) *integer.Tensor {
	if op == schema.Add && value == 0 || (op == schema.Mul || op == schema.Div) && value == 1 {
		return x
	}
	return b.compute(op, x, number(value, x))
}

func (b *builder) cast(y, x *integer.Tensor) *integer.Tensor {
	b.emit(schema.Cast, 1, schema.Options{}, b.tensor(y), b.tensor(x))
	return y
}

func (b *builder) limit(x *integer.Tensor, lo, hi int32) *integer.Tensor {
	return b.by(schema.Minimum, b.by(schema.Maximum, x, lo), hi)
}

// saturate fills y with x plus its zero point.
func (b *builder) saturate(y, x *integer.Tensor) {
	b.cast(y, b.by(schema.Add, b.limit(x, y.Min-y.Zero, y.Max-y.Zero), y.Zero))
}

// total sums the last axis by halves, since TFLite Micro's SUM takes no int32.
func (b *builder) total(x *integer.Tensor) *integer.Tensor {
	last, n := len(x.Shape)-1, x.Channels()
	if n == 1 {
		return x
	}
	part := func(first, n int) *integer.Tensor { return b.part(x, last, dataflow.Ramp(first, n)) }
	sum := b.total(b.compute(schema.Add, part(0, n/2), part(n/2, n/2)))
	if n%2 == 1 {
		return b.compute(schema.Add, sum, part(n-1, 1))
	}
	return sum
}

// root takes a square root by Newton's steps.
func (b *builder) root(squares *integer.Tensor) *integer.Tensor {
	root := number(integer.NewtonStart, squares)
	for range integer.NewtonSteps {
		root = b.by(schema.Div, b.compute(schema.Add, b.compute(schema.Div, squares, root), root), 2)
	}
	return root
}

func (b *builder) standardize(y, x *integer.Tensor, op *integer.Standardize) {
	n := int32(x.Channels())
	deviations := func(raised *integer.Tensor) (e, squares *integer.Tensor) {
		e = b.by(schema.Div, raised, op.Down)
		if !op.Uncentred {
			e = b.compute(schema.Add, e, b.by(schema.Div, b.total(e), -n))
		}
		return e, b.total(b.compute(schema.Mul, e, e))
	}
	raised := b.by(schema.Mul, b.by(schema.Add, b.cast(plain(x.Shape), x), -x.Zero), op.Up)
	e, squares := deviations(raised)
	if op.Length == 0 {
		squares = b.by(schema.Add, squares, op.Epsilon)
	} else {
		length := b.root(b.by(schema.Add, squares, op.Epsilon+n))
		gain := b.by(schema.Maximum, b.compute(schema.Div, number(op.Length, length), length), 1)
		e, squares = deviations(b.compute(schema.Mul, raised, gain))
		squares = b.compute(schema.Add, squares, b.by(schema.Mul, b.compute(schema.Mul, gain, gain), op.Epsilon))
	}
	root := b.root(squares)
	twice := b.compute(schema.Div, b.by(schema.Mul, e, op.Multiplier), b.by(schema.Mul, root, op.Divisor))
	b.saturate(y, b.compute(schema.Add, twice, b.by(schema.Div, twice, -2)))
}

func (b *builder) lookUpRows(y, x *integer.Tensor, op *integer.Lookup) {
	rows := len(op.Codes) / y.Channels()
	if lead(y.Shape) == 0 {
		x = b.view(x, x.Size())
	}
	result := y.Like(append(slices.Clone(x.Shape), y.Channels()))
	result.Name = y.Name
	b.gather(result, b.limit(x, 0, int32(rows-1)), convert[int32](op.Codes), rows, y.Channels())
	b.reshape(y, result)
}

// gather fills y from a table of the given shape. TFLite Micro gathers only
// bytes, so int16 is gathered in two halves.
func (b *builder) gather(y, positions *integer.Tensor, codes []int32, shape ...int) {
	bytes := func(y *integer.Tensor, codes []int32) *integer.Tensor {
		table := b.codes(schema.Tensor{
			Shape: convert[int32](shape), Type: schema.Int8, Quantization: affine(y.Format),
		}, codes)
		b.emit(schema.Gather, 2, schema.Options{Kind: schema.GatherOptions}, b.tensor(y), table, b.tensor(positions))
		return y
	}
	if y.Type == integer.Int8 {
		bytes(y, codes)
		return
	}
	// A code is 256 × high + low + 128, with both halves in an int8.
	high, low := make([]int32, len(codes)), make([]int32, len(codes))
	for i, code := range codes {
		high[i], low[i] = code>>8, code&255-128
	}
	half := func(f quantizers.Format, codes []int32) int32 {
		return b.tensor(b.quantize(y.Like(y.Shape), bytes(&integer.Tensor{Shape: y.Shape, Format: f}, codes)))
	}
	b.emit(schema.Add, 3, schema.Options{Kind: schema.AddOptions}, b.tensor(y),
		half(quantizers.Format{Scale: 256 * y.Scale}, high), half(quantizers.Format{Scale: y.Scale, Zero: -128}, low))
}

// pick fills y from a table of the given shape, whose numbers a float32 holds exactly.
func (b *builder) pick(y, positions *integer.Tensor, values []int32, shape ...int) *integer.Tensor {
	return b.pickFrom(y, positions, b.reals(values, shape...))
}

// reals adds a constant of float32.
func (b *builder) reals(values []int32, shape ...int) int32 {
	reals := make([]float32, len(values))
	for i, v := range values {
		reals[i] = float32(v)
	}
	return b.constant(schema.Tensor{Shape: convert[int32](shape), Type: schema.Float32}, reals)
}

// pickFrom is pick for a table that [builder.reals] has added.
func (b *builder) pickFrom(y, positions *integer.Tensor, table int32) *integer.Tensor {
	picked := b.floats(y.Shape)
	b.emit(schema.Gather, 1, schema.Options{Kind: schema.GatherOptions}, b.tensor(picked), table, b.tensor(positions))
	return b.cast(y, picked)
}

func (b *builder) requantize(y, x *integer.Tensor, op *integer.Requantize) error {
	derived := integer.NewRequantize(x.Format, y.Format).Rescale
	switch {
	case x.Type == integer.Int32 && op.Rescale.Real() == 1 && x.Zero == 0:
		b.saturate(y, x)
	case x.Type == integer.Int32 || !sameCodes(derived, op.Rescale, y.Format):
		return fmt.Errorf("want int8 or int16 and the rescale %v that TFLite derives from the scales, got %v and %v",
			derived, x.Type, op.Rescale)
	case x.Type == integer.Int8 && y.Type == integer.Int8 && b.target == portableTarget ||
		x.Reach() >= 1<<min(derived.Shift, 31):
		// LiteRT rounds the first in a way of its own, and the second overflows.
		b.lookUp(y, x, tabulate("", y, x, func(v int64) int64 {
			return int64(y.Saturate(derived.Apply(v)) - y.Zero)
		}).Codes)
	default:
		limit := func(code int32) int32 { return whole(y).Saturate(derived.Apply(int64(code - x.Zero))) }
		b.clamped(y, limit(x.Min), limit(x.Max), func(y *integer.Tensor) { b.quantize(y, x) })
	}
	return nil
}

func (b *builder) quantize(y, x *integer.Tensor) *integer.Tensor {
	b.emit(schema.Quantize, 2, schema.Options{}, b.tensor(y), b.tensor(x))
	return y
}
