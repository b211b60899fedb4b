package onnx

import (
	"errors"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// maxSpread bounds the difference of two codes.
const maxSpread = 255

// A number is an intermediate tensor of integers: the named value plus a constant. Adding the constant
// is put off, so that several need only one node.
type number struct {
	name  string
	typ   wire.DataType // int32 or int64
	bound float64       // of its magnitude
	plus  int64
}

// settle returns the value that x stands for.
func (g *graph) settle(x number) string {
	if x.plus == 0 {
		return x.name
	}
	return g.op("Add", x.name, g.integers(x.typ, x.plus))
}

// widen makes x wide enough for results up to the given magnitude.
func (g *graph) widen(x number, bound float64) number {
	if bound >= math.MaxInt64 {
		g.err = errors.New("its arithmetic could overflow 64 bits")
	}
	if bound > math.MaxInt32 && x.typ == wire.Int32 {
		x.name, x.typ = g.cast(x.name, wire.Int64), wire.Int64
	}
	return x
}

// centre returns codes less a zero point.
func (g *graph) centre(codes string, zero int32) number {
	return number{g.cast(codes, wire.Int32), wire.Int32, maxSpread, -offset - int64(zero)}
}

// centred returns the codes of a tensor of any type, less their zero point.
func (g *graph) centred(codes string, t *integer.Tensor) number {
	if t.Type == integer.Int8 {
		return g.centre(codes, t.Zero)
	}
	least, _ := t.Type.Limits()
	return number{codes, wire.Int32, math.Abs(float64(t.Zero)) - float64(least), -int64(t.Zero)}
}

// codes is saturate for a tensor of any type.
func (g *graph) codes(x number, t *integer.Tensor) string {
	if t.Type == integer.Int8 {
		return g.saturate(x, t.Format)
	}
	x = g.widen(x, x.bound+math.Abs(float64(t.Zero)))
	x.plus += int64(t.Zero)
	y := g.op("Clip", g.settle(x), g.integers(x.typ, int64(t.Min)), g.integers(x.typ, int64(t.Max)))
	if x.typ != wire.Int32 {
		return g.cast(y, wire.Int32)
	}
	return y
}

// combine applies Add, Sub or Mul.
func (g *graph) combine(op string, a, b number) number {
	bound := a.bound + b.bound
	if op == "Mul" {
		bound = a.bound * b.bound
	}
	a, b = g.widen(a, bound), g.widen(b, bound)
	if a.typ != b.typ {
		a, b = g.widen(a, math.MaxUint32), g.widen(b, math.MaxUint32)
	}
	return number{g.op(op, g.settle(a), g.settle(b)), a.typ, bound, 0}
}

// rescale applies one rescale, or one for each channel, to x << leftShift.
//
// ONNX cannot shift a signed integer, and its division truncates. So the
// product is lifted above zero by a multiple of the divisor, which comes off
// the quotient again.
func (g *graph) rescale(x number, leftShift int, rescales ...quantizers.Rescale) number {
	if rescales[0].Rounding == quantizers.Float32 {
		return g.rescaleFloat(x, rescales)
	}
	var multipliers, offsets, nudged, divisors, lifts []int64
	var bound, room float64
	for _, r := range rescales {
		half, nudge := r.Offsets()
		lift := math.Ceil(math.Ldexp(x.bound*math.Abs(r.Real()), leftShift))
		bound, room = max(bound, lift), max(room, math.Ldexp(2*lift+1, r.Shift))
		multipliers = append(multipliers, int64(r.Multiplier)<<leftShift)
		offsets = append(offsets, int64(lift)<<r.Shift+half)
		nudged = append(nudged, int64(lift)<<r.Shift+half-nudge)
		divisors = append(divisors, 1<<r.Shift)
		lifts = append(lifts, -int64(lift))
	}
	x = g.widen(x, room)
	y := g.settle(x)
	if !all(multipliers, 1) {
		y = g.op("Mul", y, g.integers(x.typ, multipliers...))
	}
	if all(divisors, 1) {
		return number{y, x.typ, bound, 0}
	}
	rounding := g.integers(x.typ, offsets...)
	if !slices.Equal(nudged, offsets) {
		rounding = g.op("Where", g.op("Less", y, g.integers(x.typ, 0)), g.integers(x.typ, nudged...), rounding)
	}
	y = g.op("Div", g.op("Add", y, rounding), g.integers(x.typ, divisors...))
	if all(lifts, lifts[0]) {
		return number{y, x.typ, bound, lifts[0]}
	}
	return number{g.op("Add", y, g.integers(x.typ, lifts...)), x.typ, bound, 0}
}

// rescaleFloat rounds as [quantizers.Float32], and saturates far beyond any code.
func (g *graph) rescaleFloat(x number, rescales []quantizers.Rescale) number {
	const bound = 1 << 33
	y := g.op("Mul", g.cast(g.settle(x), wire.Float), g.constant(wire.Float, []int{len(rescales)}, reals(rescales, 1)))
	y = g.op("Clip", g.op("Floor", g.op("Add", y, g.float(0.5))), g.float(-bound), g.float(bound))
	return number{g.cast(y, wire.Int64), wire.Int64, bound, 0}
}

func all(values []int64, want int64) bool {
	return !slices.ContainsFunc(values, func(v int64) bool { return v != want })
}

// saturate adds a format's zero point to x and returns its nearest codes.
func (g *graph) saturate(x number, f quantizers.Format) string {
	x = g.widen(x, x.bound+2*maxSpread)
	x.plus += offset + int64(f.Zero)
	lo, hi := int64(f.Min)+offset, int64(f.Max)+offset
	return g.cast(g.op("Clip", g.settle(x), g.integers(x.typ, lo), g.integers(x.typ, hi)), wire.Uint8)
}
