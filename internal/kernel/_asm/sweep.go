package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/mmcloughlin/avo/operand"
)

// A sweep is an element-wise kernel being described. Its description loads what
// it needs, then calls a loop once.
type sweep struct{ machine }

// each runs body for each vector of 32-bit lanes.
func (s sweep) each(body func()) { s.loop(s.bytes()/4, body) }

// fma returns x×a + b in a new register.
func (s sweep) fma(x, a, b value) value {
	sum := s.load(b)
	s.accumulate(sum, x, a)
	return sum
}

// clamp keeps a NaN.
func (s sweep) clamp(x, lo, hi value) value { return s.apply(smaller, hi, s.apply(larger, lo, x)) }

// round returns x clamped, and rounded by adding and taking off magic.
func (s sweep) round(x, lo, hi, magic value) value {
	return s.apply(sub, s.apply(add, s.clamp(x, lo, hi), magic), magic)
}

// away returns a function that rounds halves away from zero.
func (s sweep) away() func(value) value {
	sign, underHalf := s.constant(1<<31), s.constant(math.Float32bits(0.5)-1)
	return func(v value) value {
		return s.truncate(s.apply(add, s.apply(or, s.apply(and, v, sign), underHalf), v))
	}
}

// A description equals the plain loop in the kernel function that calls it.
type description struct {
	name     string
	describe func(s sweep)
}

// eachSweep has each sweep and reduction emitted, and lists them in paths.
func eachSweep(paths *strings.Builder, v isa, emit func(name, result string, describe func(sweep))) {
	list := func(descriptions []description, result string) {
		for _, d := range descriptions {
			emit(d.name+v.name, result, d.describe)
			fmt.Fprintf(paths, "%s: %[1]s%s,\n", d.name, v.name)
		}
	}
	list(sweeps, "")
	list(reductions, "float32")
}

var reductions = []description{
	{"dot", func(s sweep) {
		x, y, sum := s.stream(0, 4), s.stream(1, 4), s.constant(0)
		s.each(func() { s.accumulate(sum, s.load(x), y) })
		s.total(sum)
	}},
}

var sweeps = []description{
	{"activate", func(s sweep) {
		dst, z, t := s.stream(0, 4), s.stream(1, 4), s.table(2, 2)
		lo, hi, magic, scale := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		s.each(func() { s.store(dst, s.apply(mul, s.round(s.fma(s.load(z), t[0], t[1]), lo, hi, magic), scale)) })
	}},
	{"activateGradient", func(s sweep) {
		grad, zs, t, sums := s.stream(0, 4), s.stream(1, 4), s.table(2, 2), s.table(3, 3)
		lo, hi, magic := s.scalar(0), s.scalar(1), s.scalar(2)
		s.each(func() {
			z, dy := s.load(zs), s.load(grad)
			v := s.fma(z, t[0], t[1])
			keep := s.where(v, comparison{greater, lo}, comparison{less, hi})
			g := keep(dy)
			s.store(grad, g)
			s.store(sums[0], s.apply(add, g, sums[0]))
			s.store(sums[1], s.fma(g, z, sums[1]))
			kept := keep(v)
			s.store(sums[2], s.fma(dy, s.apply(sub, s.round(v, lo, hi, magic), kept), sums[2]))
		})
	}},
	{"moments", func(s sweep) {
		z, t := s.stream(0, 4), s.table(1, 3)
		s.each(func() {
			d := s.apply(sub, s.load(z), t[0])
			s.store(t[1], s.apply(add, d, t[1]))
			s.store(t[2], s.fma(d, d, t[2]))
		})
	}},
	{"mix", func(s sweep) {
		dst, x, y, t := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.table(3, 3)
		s.each(func() { s.store(dst, s.fma(s.load(x), t[0], s.fma(s.load(y), t[1], t[2]))) })
	}},
	{"combine", func(s sweep) {
		dst, x, y, a, b := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.scalar(0), s.scalar(1)
		s.each(func() { s.store(dst, s.fma(a, x, s.apply(mul, b, y))) })
	}},
	{"multiply", func(s sweep) {
		dst, x, y := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4)
		s.each(func() { s.store(dst, s.apply(mul, s.load(y), x)) })
	}},
	{"peaks", func(s sweep) {
		dst, x, magnitude := s.stream(0, 4), s.stream(1, 4), s.constant(1<<31-1)
		s.each(func() { s.store(dst, s.apply(larger, s.apply(and, magnitude, x), dst)) })
	}},
	{"maxFloats", func(s sweep) {
		dst, x := s.stream(0, 4), s.stream(1, 4)
		s.each(func() { s.store(dst, s.apply(larger, s.load(x), dst)) })
	}},
	{"claim", func(s sweep) {
		dx, dy, x, y := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.stream(3, 4)
		s.each(func() {
			share := s.where(s.load(x), comparison{equal, y})(dy)
			s.store(dx, s.apply(add, share, dx))
			s.store(dy, s.apply(sub, s.load(dy), share))
		})
	}},
	{"adam", func(s sweep) {
		w, grad, first, second := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.stream(3, 4)
		pace1, pace2, rate, epsilon := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		tiny := s.constant(0x0d800000) // 2^-100
		s.each(func() {
			g, m, v := s.apply(add, tiny, grad), s.load(first), s.load(second)
			s.accumulate(m, pace1, s.apply(sub, g, m))
			s.accumulate(v, pace2, s.apply(sub, s.fma(g, g, tiny), v))
			s.store(first, m)
			s.store(second, v)
			divisor := s.apply(add, s.apply(sqrt, v), epsilon)
			step := s.apply(div, s.apply(mul, m, rate), divisor)
			s.store(w, s.apply(sub, s.load(w), step))
		})
	}},
	{"rerangeUint8", rerange(1, 0, 255, func(s sweep, m, x value) { s.narrow(m, x, 1, false) })},
	{"rerangeInt32", rerange(4, -1<<31, 1<<31-128, sweep.store)},
	{"rerangeAround", rerange(4, -1<<31, 1<<31-128, sweep.storeAround)},
	{"exp", describeExp},
	{"logistic", describeLogistic},
	{"normal", describeNormal},
	{"quadratic", describeQuadratic},
	{"ramp", describeRamp},
	{"rampGradient", describeRampGradient},
	{"encodeUint8", encode(1, false)},
	{"encodeInt8", encode(1, true)},
	{"encodeInt16", encode(2, false)},
	{"toBFloat16", func(s sweep) {
		dst, x, half := s.stream(0, 2), s.stream(1, 4), s.constant(1<<15)
		s.each(func() { s.narrow(dst, s.apply(right, s.apply(add32, half, x), operand.U8(16)), 2, false) })
	}},
	{"pairBFloat16", func(s sweep) {
		dst, x, y, half, upper := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.constant(1<<15), s.constant(0xffff0000)
		s.each(func() {
			low := s.apply(right, s.apply(add32, half, x), operand.U8(16))
			s.store(dst, s.apply(or, s.apply(and, s.apply(add32, half, y), upper), low))
		})
	}},
	{"insert", func(s sweep) {
		dst, x, mask, shift := s.stream(0, 4), s.stream(1, 4), s.scalar(0), s.scalar(1)
		s.each(func() { s.store(dst, s.apply(or, s.apply(leftBy, s.apply(and, s.apply(toInt, x), mask), shift), dst)) })
	}},
	{"offsetUint8", func(s sweep) {
		dst, x, sign := s.stream(0, 1), s.stream(1, 1), s.constant(0x80808080)
		s.loop(s.bytes(), func() { s.store(dst, s.apply(xor, sign, x)) })
	}},
	{"offsetInt16", func(s sweep) {
		dst, x, offset := s.stream(0, 2), s.stream(1, 1), s.constant(0x00800080)
		s.loop(s.bytes()/2, func() { s.store(dst, s.apply(add16, s.apply(int8To16, x), offset)) })
	}},
	{"quantize", func(s sweep) {
		dst, x, scale, zero, top, lo := s.stream(0, 1), s.stream(1, 4), s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		away, nothing := s.away(), s.constant(0)
		s.each(func() {
			v := s.apply(add, away(s.apply(div, s.load(x), scale)), zero)
			v = s.apply(smaller, s.where(v, comparison{greater, nothing})(v), top)
			s.narrow(dst, s.apply(add32, s.apply(toInt, v), lo), 1, true)
		})
	}},
	{"addCodes", func(s sweep) {
		dst, x, y, limits := s.stream(0, 1), s.stream(1, 1), s.stream(2, 1), s.fixed(3)
		a, b, offset, shift := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		lo, hi := s.broadcast(limits), s.broadcast(s.beyond(limits, 4))
		s.each(func() {
			first := s.apply(mul32, s.apply(int8To32, x), a)
			sum := s.apply(add32, s.apply(mul32, s.apply(int8To32, y), b), first)
			sum = s.apply(rightSigned, s.apply(add32, sum, offset), shift)
			s.narrow(dst, s.apply(smaller32, s.apply(larger32, sum, lo), hi), 1, true)
		})
	}},
}

func encode(size int, signed bool) func(s sweep) {
	return func(s sweep) {
		dst, x, inverse, zero := s.stream(0, size), s.stream(1, 4), s.scalar(0), s.scalar(1)
		s.each(func() { s.narrow(dst, s.apply(toInt, s.fma(inverse, x, zero)), size, signed) })
	}
}

// rerange writes rows as long as the period, and p2 and p3 point to the strides
// of its result and its operand.
func rerange(size int, least, greatest float32, store func(s sweep, m, x value)) func(s sweep) {
	return func(s sweep) {
		dst, x, step, offset, gain, base := s.strided(0, size, 2), s.strided(1, size, 3), s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		lo, hi := s.constant(math.Float32bits(least)), s.constant(math.Float32bits(greatest))
		away := s.away()
		s.each(func() {
			codes := x
			if size == 1 {
				codes = s.apply(uint8To32, x)
			}
			v := s.apply(mul, s.apply(add, s.apply(mul, s.apply(toFloat, codes), step), offset), gain)
			v = away(v)
			store(s, dst, s.apply(toInt, s.apply(smaller, s.apply(larger, s.apply(sub, v, base), lo), hi)))
		})
	}
}
