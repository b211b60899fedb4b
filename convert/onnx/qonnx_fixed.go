package onnx

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
)

// A fixed is a value of a QONNX graph: float32 numbers from lo to hi, with so many bits of fraction.
//
// hls4ml takes a value's type from the Quant node that makes it, and gives any other a default
// that may not hold it. So each result and each constant is declared by a Quant that changes nothing.
type fixed struct {
	name     string
	shape    []int
	lo, hi   float64
	fraction int
}

// The rounding modes of a Quant node that hls4ml knows.
const toEven, toFloor = "ROUND", "FLOOR"

func opsetOf(domain string, version int) message {
	return message{}.AddText(wire.OpsetDomain, domain).AddInts(wire.OpsetVersion, version)
}

func fixedInfo(name string, shape []int) message { return typedInfo(name, wire.Float, shape) }

// emit adds a node that computes y, and names y if it has no name.
func (q *qonnx) emit(y fixed, domain, op string, attributes []message, inputs ...string) fixed {
	if y.name == "" {
		y.name = q.unique(q.scope + "/" + op)
		q.infos = append(q.infos, fixedInfo(y.name, y.shape))
	}
	q.nodes = append(q.nodes, nodeProto(op, y.name, inputs, attributes).AddText(wire.NodeDomain, domain))
	return y
}

// initializer adds a constant that no other node shares, since hls4ml removes each with its first reader.
func (q *qonnx) initializer(t wire.DataType, shape []int, values any) string {
	name := q.unique(q.scope + "/constant")
	q.initializers = append(q.initializers, tensorProto(t, shape, values).AddText(wire.TensorName, name))
	q.infos = append(q.infos, typedInfo(name, t, shape))
	return name
}

func (q *qonnx) indices(values ...int) string {
	return q.initializer(wire.Int64, []int{len(values)}, convert[int64](values, 0))
}

// numbers adds a constant, whose values float32 holds.
func (q *qonnx) numbers(shape []int, values ...float64) fixed {
	x, singles := fixed{shape: shape, lo: slices.Min(values), hi: slices.Max(values)}, make([]float32, len(values))
	for i, v := range values {
		singles[i] = float32(v)
		for math.Mod(math.Ldexp(v, x.fraction), 1) != 0 {
			x.fraction++
		}
	}
	x.name = q.initializer(wire.Float, shape, singles)
	return q.declare(x)
}

// width returns the fewest bits that hold x, and the least and the greatest number that they hold.
// A signed number has two at least, since QONNX takes one signed bit for −1 or 1.
func (x fixed) width() (bits int, lo, hi float64) {
	unit := math.Ldexp(1, -x.fraction)
	for bits = 1; ; bits++ {
		span := math.Ldexp(unit, bits)
		if x.lo >= 0 && x.hi < span {
			return bits, 0, span - unit
		}
		if x.lo < 0 && bits > 1 && x.lo >= -span/2 && x.hi < span/2 {
			return bits, -span / 2, span/2 - unit
		}
	}
}

// quant rounds a value to y's fraction, and saturates it at the limits of y's width.
func (q *qonnx) quant(y fixed, value, rounding string) fixed {
	bits, lo, _ := y.width()
	signed := 0
	if lo < 0 {
		signed = 1
	}
	scalar := func(v float64) string { return q.initializer(wire.Float, nil, float32(v)) }
	attributes := []message{
		intAttribute("signed", signed), intAttribute("narrow", 0), textAttribute("rounding_mode", rounding),
	}
	return q.emit(y, generalDomain, "Quant", attributes,
		value, scalar(math.Ldexp(1, -y.fraction)), scalar(0), scalar(float64(bits)))
}

func (q *qonnx) declare(x fixed) fixed { return q.declareAs("", x) }

func (q *qonnx) declareAs(name string, x fixed) fixed {
	y := x
	y.name = name
	return q.quant(y, x.name, toFloor)
}

// broadcast returns the shape of an operator's result. The second operand may have fewer axes.
func broadcast(a, b []int) []int {
	shape := slices.Clone(a)
	for i, n := range b {
		at := i + len(a) - len(b)
		shape[at] = max(shape[at], n)
	}
	return shape
}

func (q *qonnx) add(a, b fixed) fixed {
	y := fixed{"", broadcast(a.shape, b.shape), a.lo + b.lo, a.hi + b.hi, max(a.fraction, b.fraction)}
	return q.declare(q.emit(y, "", "Add", nil, a.name, b.name))
}

func (q *qonnx) plus(x fixed, number float64) fixed {
	if number == 0 {
		return x
	}
	return q.add(x, q.numbers([]int{1}, number))
}

// times returns a product, which float32 rounds if it passes 24 bits.
func (q *qonnx) times(a, b fixed) fixed {
	var corners []float64
	for _, x := range []float64{a.lo, a.hi} {
		corners = append(corners, x*b.lo, x*b.hi, float64(float32(x*b.lo)), float64(float32(x*b.hi)))
	}
	y := fixed{"", broadcast(a.shape, b.shape), slices.Min(corners), slices.Max(corners), a.fraction + b.fraction}
	return q.declare(q.emit(y, "", "Mul", nil, a.name, b.name))
}

// round makes x whole, halves to even or up, and limits it to the codes of t less their zero point.
func (q *qonnx) round(x fixed, halfUp bool, t *integer.Tensor) fixed {
	rounding := toEven
	if halfUp {
		x, rounding = q.plus(x, 0.5), toFloor
	}
	// The width of the result does some of the limiting, and all of it after a plain ReLU.
	y := anyCode(t)
	_, y.lo, y.hi = y.width()
	return q.limit(q.quant(y, x.name, rounding), t)
}

// limit saturates whole numbers at the codes of t less their zero point. A Quant node saturates only
// at the ends of its width, so x is shifted to bring each limit there.
func (q *qonnx) limit(x fixed, t *integer.Tensor) fixed {
	lo, hi := float64(t.Min-t.Zero), float64(t.Max-t.Zero)
	if x.lo >= lo && x.hi <= hi {
		return x
	}
	window := fixed{shape: x.shape, hi: hi - lo}
	_, _, window.hi = window.width()
	shift := -lo
	x = q.quant(window, q.plus(x, shift).name, toFloor)
	room := window.hi - (hi - lo)
	if room > 0 {
		x, shift = q.quant(window, q.plus(x, room).name, toFloor), shift+room
	}
	x.lo, x.hi = lo+shift, hi+shift
	return q.plus(x, -shift)
}

// expectWhole refuses sums that float32 could round.
func (q *qonnx) expectWhole(x fixed) {
	const exactBits = 24
	need := math.Ceil(math.Log2(max(-x.lo, x.hi, 1)))
	if need > exactBits {
		q.err = fmt.Errorf("its sums can need %v bits and a sign, and QONNX's float32 holds %d: "+
			"quantize with at most 8 activation bits, and with %d accumulator bits", need, exactBits, exactBits)
	}
}
