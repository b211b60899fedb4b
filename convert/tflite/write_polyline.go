package tflite

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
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

// A storedLine is the constants of a polyline. A position's knot is its quotient by its block's
// length of segment, plus the block's offset.
type storedLine struct{ lengths, offsets, knots int32 }

// polyline interpolates between knots. A code takes some 24 bytes of temporaries, so a large
// tensor of several axes is done in passes, each of them a vector.
func (b *builder) polyline(y, x *integer.Tensor, line *polyline.Polyline) {
	var lengths, offsets, lifted []int32
	starts := line.Starts()
	for i, shift := range line.Shifts {
		lengths, offsets = append(lengths, 1<<shift), append(offsets, int32(starts[i]-i<<polyline.BlockBits>>shift))
	}
	for _, knot := range line.Knots {
		lifted = append(lifted, knot+lift)
	}
	stored := storedLine{b.reals(lengths, len(lengths)), b.reals(offsets, len(offsets)), b.reals(lifted, len(lifted))}
	n, passes := x.Size(), passesFor(x.Size())
	if passes == 1 || len(x.Shape) == 1 {
		b.follow(y, x, stored)
		return
	}
	flat, result := b.view(x, n), y.Like([]int{n})
	var parts []*integer.Tensor
	for indices := range slices.Chunk(dataflow.Ramp(0, n), (n+passes-1)/passes) {
		part := y.Like([]int{len(indices)})
		b.follow(part, b.part(flat, 0, indices), stored)
		parts = append(parts, part)
	}
	b.concat(result, parts, 0)
	b.reshape(y, result)
}

// passesFor returns the number of parts in which to compute so many codes on int32. More parts
// need less for temporaries, and each takes some 4 KiB of records.
func passesFor(size int) int { return min(max(int(math.Sqrt(float64(size/1024))), 1), maxParts) }

// follow computes a polyline on int32.
func (b *builder) follow(y, x *integer.Tensor, line storedLine) {
	add := func(p, q *integer.Tensor) *integer.Tensor { return b.compute(schema.Add, p, q) }
	times := func(p, q *integer.Tensor) *integer.Tensor { return b.compute(schema.Mul, p, q) }
	minus := func(p, q *integer.Tensor) *integer.Tensor { return add(p, b.by(schema.Mul, q, -1)) }
	pick := func(table int32, at *integer.Tensor) *integer.Tensor { return b.pickFrom(plain(x.Shape), at, table) }

	position := b.by(schema.Add, b.cast(plain(x.Shape), x), lift)
	block := b.by(schema.Div, position, 1<<polyline.BlockBits)
	length := pick(line.lengths, block)
	segment := b.compute(schema.Div, position, length)
	distance := minus(position, times(segment, length))
	knot := add(segment, pick(line.offsets, block))

	base := pick(line.knots, knot)
	rise := times(minus(pick(line.knots, b.by(schema.Add, knot, 1)), base), distance)
	sum := add(add(times(base, length), rise), b.by(schema.Div, length, 2))
	b.cast(y, b.by(schema.Add, b.compute(schema.Div, sum, length), -lift))
}
