package tflite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func (b *builder) sum(y, p, q *integer.Tensor, op *integer.Add) error {
	if op.Average {
		// An average has the codes of a sum at twice the scale.
		total := y.Like(y.Shape)
		total.Scale *= 2
		if err := b.sum(total, p, q, &integer.Add{Sum: op.Sum, Subtract: op.Subtract}); err != nil {
			return err
		}
		return b.pointwise(y, total, summing(point, y.Channels(), quantizers.Channel{
			Factor: 1, Scale: 0.5, Rescale: unit,
		}))
	}
	derived := sumOf(y, p, q, op.Subtract)
	if derived.Out.Shift < 31 {
		return fmt.Errorf("the output's scale %v is too fine for operands at %v and %v", y.Scale, p.Scale, q.Scale)
	}
	if !sameSums(derived, op, y, p, q) {
		return fmt.Errorf("want the sum %v that TFLite derives from the scales, got %v", derived.Sum, op.Sum)
	}
	if op.Subtract && !differenceKeeps(y, p, q) && y.Type == integer.Int8 {
		negative := q.Like(q.Shape)
		negative.Zero, negative.Min, negative.Max = -1-q.Zero, -1-q.Max, -1-q.Min
		sum := sumOf(y, p, negative, false)
		if samePairs(y, p, q, op.Apply, func(i, j int64) int64 { return sum.Apply(i, -j) }) {
			return cmp.Or(b.pointwise(negative, q, negation(q.Channels())), b.sum(y, p, negative, sum))
		}
	}
	builtin, o, v := schema.Add, schema.Options{Kind: schema.AddOptions}, version(y, 2, 3)
	if op.Subtract {
		builtin, o.Kind, v = schema.Sub, schema.SubOptions, version(y, 2, 5)
	}
	b.binary(y, p, q, builtin, v, o)
	return nil
}

// negation returns the convolution that changes each sign.
func negation(channels int) *integer.Conv {
	c := summing(point, channels, quantizers.Channel{Factor: 1, Scale: 1, Rescale: rescale(1)})
	c.Codes = slices.Repeat([]int8{-1}, channels)
	return c
}

func (b *builder) product(y, p, q *integer.Tensor, op *integer.Mul) error {
	if b.source(p) == b.source(q) && b.target == portableTarget && y.Type == integer.Int8 {
		// XNNPACK squares with a kernel that rounds otherwise.
		twin := q.Like(q.Shape)
		b.compare(twin, q, q, schema.Maximum)
		q = twin
	}
	derived := productRescale(p.Scale, q.Scale, y.Scale)
	if !sameCodes(derived, op.Rescale, y.Format) {
		return fmt.Errorf("want the rescale %v that TFLite derives from the scales, got %v", derived, op.Rescale)
	}
	if p.Reach()*q.Reach() >= 1<<min(derived.Shift, 31) {
		return fmt.Errorf("a multiplier of %.3g can overflow the product", derived.Real())
	}
	byteVersion := int32(2 + count(derived.Real() >= 1))
	b.binary(y, p, q, schema.Mul, version(y, byteVersion, 4), schema.Options{Kind: schema.MulOptions})
	return nil
}

func (b *builder) binary(y, p, q *integer.Tensor, op schema.Builtin, version int32, o schema.Options) {
	b.fused(y, func(y *integer.Tensor, a schema.Activation) {
		o.Activation = a
		b.emit(op, version, o, b.tensor(y), b.tensor(p), b.tensor(q))
	})
}

func (b *builder) extremum(y, p, q *integer.Tensor, minimum bool) {
	op, lo, hi := schema.Maximum, max(p.Min, q.Min), max(p.Max, q.Max)
	if minimum {
		op, lo, hi = schema.Minimum, min(p.Min, q.Min), min(p.Max, q.Max)
	}
	b.clamped(y, lo, hi, func(y *integer.Tensor) { b.compare(y, p, q, op) })
}

// compare writes a MAXIMUM or a MINIMUM.
func (b *builder) compare(y, p, q *integer.Tensor, op schema.Builtin) {
	if y.Type == integer.Int8 && spreadsRows(p.Shape, q.Shape) {
		joined := func(t *integer.Tensor) []int {
			rows := len(t.Shape) - 2
			return append(slices.Clone(t.Shape[:rows]), t.Shape[rows]*t.Shape[rows+1])
		}
		result := y.Like(joined(y))
		b.compare(result, b.view(p, joined(p)...), b.view(q, joined(q)...), op)
		b.reshape(y, result)
		return
	}
	b.moved(y, func(result int32, operands ...int32) {
		b.emit(op, version(y, 2, 4), schema.Options{}, result, operands...)
	}, p, q)
}
