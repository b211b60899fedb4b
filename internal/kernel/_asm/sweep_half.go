package main

import "github.com/mmcloughlin/avo/operand"

// halfSweeps read or write float16 or bfloat16.
var halfSweeps = []description{
	{"toHalves", func(s sweep) {
		dst, z, store := s.stream("dst"), s.stream("z"), s.halfStorer()
		s.each(func() { store(dst, z) })
	}},
	{"toHalvesMoments", func(s sweep) {
		dst, zs, t, store := s.stream("dst"), s.stream("z"), s.table("table", 3), s.halfStorer()
		s.each(func() {
			z := s.load(zs)
			store(dst, z)
			s.addMoments(t, z)
		})
	}},
	{"fromHalves", func(s sweep) {
		dst, z, scale := s.stream("dst"), s.stream("z"), s.scalar("scale")
		s.each(func() { s.store(dst, s.apply(mul, s.loadHalves(z), scale)) })
	}},
	{"activateHalves", activate(sweep.loadHalves)},
	{"activateHalvesGradient", func(s sweep) {
		dst, grad, z, mask, store := s.stream("dst"), s.stream("grad"), s.stream("z"), s.masker(), s.bfloatStorer()
		s.each(func() {
			s.prefetch(dst)
			store(dst, mask(s.load(grad), s.loadHalves(z)))
		})
	}},
	{"mixHalves", mix(sweep.loadBFloat16, sweep.loadHalves)},
	{"toBFloat16", func(s sweep) {
		dst, x, store := s.stream("dst"), s.stream("x"), s.bfloatStorer()
		s.each(func() { store(dst, x) })
	}},
	{"fromBFloat16", func(s sweep) {
		dst, x := s.stream("dst"), s.stream("x")
		s.each(func() { s.store(dst, s.loadBFloat16(x)) })
	}},
	{"addBFloat16", func(s sweep) {
		dst, x := s.stream("dst"), s.stream("x")
		s.each(func() { s.store(dst, s.apply(add, s.loadBFloat16(x), dst)) })
	}},
	{"pairBFloat16", func(s sweep) {
		dst, x, y := s.stream("dst"), s.stream("x"), s.stream("y")
		half, upper := s.constant(1<<15), s.constant(0xffff0000)
		s.each(func() {
			low := s.apply(right, s.apply(add32, half, x), operand.U8(16))
			s.store(dst, s.apply(or, s.apply(and, s.apply(add32, half, y), upper), low))
		})
	}},
}

func (s sweep) loadHalves(from value) value {
	s.prefetch(from)
	return s.apply(halfToFloat, from)
}

func (s sweep) loadBFloat16(from value) value {
	s.prefetch(from)
	return s.apply(left, s.apply(uint16To32, from), operand.U8(16))
}

// halfStorer returns a function that stores z × scale as float16, saturated.
func (s sweep) halfStorer() func(to, z value) {
	const largest = 65504
	scale, lo, hi := s.scalar("scale"), s.float(-largest), s.float(largest)
	return func(to, z value) {
		s.prefetch(to)
		s.storeHalves(to, s.clamp(s.apply(mul, scale, z), lo, hi))
	}
}

// bfloatStorer returns a function that stores x as bfloat16.
func (s sweep) bfloatStorer() func(to, x value) {
	half := s.constant(1 << 15)
	return func(to, x value) { s.narrow(to, s.apply(right, s.apply(add32, half, x), operand.U8(16)), 2, false) }
}
