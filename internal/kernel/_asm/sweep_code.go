package main

import "github.com/mmcloughlin/avo/operand"

// codeSweeps read or write integers.
var codeSweeps = []description{
	{"rerangeUint8", rerange(true, 0, 255, func(s sweep, m, x value) { s.narrow(m, x, 1, false) })},
	{"rerangeInt32", rerange(false, -1<<31, 1<<31-128, sweep.store)},
	{"rerangeAround", rerange(false, -1<<31, 1<<31-128, sweep.storeAround)},
	{"encodeUint8", encode(1, false)},
	{"encodeInt8", encode(1, true)},
	{"encodeInt16", encode(2, true)},
	{"pairInt16", func(s sweep) {
		dst, x, y, t, lower := s.stream("dst"), s.stream("x"), s.stream("y"), s.table("table", 1), s.constant(0xffff)
		s.each(func() {
			scale := s.load(t[0])
			low, high := s.apply(toInt, s.apply(mul, scale, x)), s.apply(toInt, s.apply(mul, scale, y))
			s.store(dst, s.apply(or, s.apply(and, low, lower), s.apply(left, high, operand.U8(16))))
		})
	}},
	{"magnitudes", func(s sweep) {
		xs, t, zero, lower := s.stream("x"), s.table("table", 1), s.constant(0), s.constant(0xffff)
		s.each(func() {
			x := s.load(xs)
			both := s.apply(larger16, s.apply(sub16, zero, x), x)
			sum := s.apply(add32, s.apply(and, both, lower), s.apply(right, both, operand.U8(16)))
			s.store(t[0], s.apply(add, s.apply(toFloat, sum), t[0]))
		})
	}},
	{"insert", func(s sweep) {
		dst, x, mask, shift := s.stream("dst"), s.stream("x"), s.scalar("mask"), s.scalar("shift")
		s.each(func() {
			field := s.apply(leftBy, s.apply(and, s.apply(toInt, x), mask), shift)
			s.store(dst, s.apply(or, field, dst))
		})
	}},
	{"offsetUint8", func(s sweep) {
		dst, x, sign := s.stream("dst"), s.stream("x"), s.constant(0x80808080)
		s.loop(s.bytes(), func() { s.store(dst, s.apply(xor, sign, x)) })
	}},
	{"offsetInt16", func(s sweep) {
		dst, x, offset := s.stream("dst"), s.stream("x"), s.constant(0x00800080)
		s.loop(s.bytes()/2, func() { s.store(dst, s.apply(add16, s.apply(int8To16, x), offset)) })
	}},
	{"quantize", func(s sweep) {
		dst, x := s.stream("dst"), s.stream("x")
		scale, zero, top, lo := s.scalar("scale"), s.scalar("zero"), s.scalar("top"), s.scalar("lo")
		away, nothing := s.away(), s.constant(0)
		s.each(func() {
			v := s.apply(add, away(s.apply(div, s.load(x), scale)), zero)
			v = s.apply(smaller, s.where(v, comparison{greater, nothing})(v), top)
			s.narrow(dst, s.apply(add32, s.apply(toInt, v), lo), 1, true)
		})
	}},
}

func encode(size int, signed bool) func(s sweep) {
	return func(s sweep) {
		dst, x, inverse, zero := s.stream("dst"), s.stream("x"), s.scalar("inverse"), s.scalar("zero")
		s.each(func() { s.narrow(dst, s.apply(toInt, s.fma(inverse, x, zero)), size, signed) })
	}
}

// rerange saturates to least and greatest. Its codes are bytes, or else int32.
func rerange(bytes bool, least, greatest float32, store func(s sweep, m, x value)) func(s sweep) {
	return func(s sweep) {
		dst, x := s.strided("dst", "dstStride"), s.strided("x", "xStride")
		step, offset, gain, base := s.scalar("step"), s.scalar("offset"), s.scalar("gain"), s.scalar("base")
		lo, hi, away := s.float(least), s.float(greatest), s.away()
		s.each(func() {
			codes := x
			if bytes {
				codes = s.apply(uint8To32, x)
			}
			v := s.apply(mul, s.apply(add, s.apply(mul, s.apply(toFloat, codes), step), offset), gain)
			v = away(v)
			store(s, dst, s.apply(toInt, s.apply(smaller, s.apply(larger, s.apply(sub, v, base), lo), hi)))
		})
	}
}
