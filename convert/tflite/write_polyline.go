package tflite

import (
	"math"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/polyline"
	"github.com/go-qat/qat/quantizers"
)

// function writes a table, and keeps one of int16 small where it can.
func (b *builder) function(y, x *integer.Tensor, t *integer.Table) error {
	if t.Function == "silu" && t.Sigmoidal(x, y) {
		share := &integer.Tensor{Shape: x.Shape, Type: integer.Int16, Format: quantizers.WideFormat(15)}
		b.emit(schema.Logistic, 3, schema.Options{}, b.tensor(share), b.tensor(x))
		return b.product(y, x, share, integer.NewGate(x.Format, y.Format))
	}
	if b.operator(y, x, t.Codes) {
		return nil
	}
	line := polyline.Of(t.Codes)
	if line != nil && x.Max-x.Min > polyline.MaxKnots {
		b.polyline(y, x, line)
	} else {
		b.lookUp(y, x, t.Codes)
	}
	return nil
}

// lift makes an int16 positive, so that a division rounds it down.
const lift = -math.MinInt16

// polyline interpolates between knots, on int32.
func (b *builder) polyline(y, x *integer.Tensor, line *polyline.Polyline) {
	// A position's knot is its quotient by the segments' length, plus the block's offset.
	var lengths, offsets, lifted []int32
	starts := line.Starts()
	for i, shift := range line.Shifts {
		lengths, offsets = append(lengths, 1<<shift), append(offsets, int32(starts[i]-i<<polyline.BlockBits>>shift))
	}
	for _, knot := range line.Knots {
		lifted = append(lifted, knot+lift)
	}
	add := func(p, q *integer.Tensor) *integer.Tensor { return b.compute(schema.Add, p, q) }
	times := func(p, q *integer.Tensor) *integer.Tensor { return b.compute(schema.Mul, p, q) }
	minus := func(p, q *integer.Tensor) *integer.Tensor { return add(p, b.by(schema.Mul, q, -1)) }

	position := b.by(schema.Add, b.cast(plain(x.Shape), x), lift)
	block := b.by(schema.Div, position, 1<<polyline.BlockBits)
	length := b.pick(plain(x.Shape), block, lengths, len(lengths))
	segment := b.compute(schema.Div, position, length)
	knot := add(segment, b.pick(plain(x.Shape), block, offsets, len(offsets)))
	distance := minus(position, times(segment, length))

	knots := b.reals(lifted, len(lifted))
	base := b.pickFrom(plain(x.Shape), knot, knots)
	rise := times(minus(b.pickFrom(plain(x.Shape), b.by(schema.Add, knot, 1), knots), base), distance)
	sum := add(add(times(base, length), rise), b.by(schema.Div, length, 2))
	b.cast(y, b.by(schema.Add, b.compute(schema.Div, sum, length), -lift))
}
