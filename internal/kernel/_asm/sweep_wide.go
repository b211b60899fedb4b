package main

import "github.com/mmcloughlin/avo/operand"

// wideSweeps work on int16 codes. Their products have over 32 bits, so they multiply in parts.
var wideSweeps = []description{
	{"splitInt16", func(s sweep) {
		high, low, x := s.stream("high"), s.stream("low"), s.stream("x")
		lowByte, offset := s.constant(255), s.constant(128)
		s.each(func() {
			codes := s.apply(int16To32, x)
			s.narrow(high, s.floor(codes, 8), 1, true)
			s.narrow(low, s.apply(sub32, s.apply(and, codes, lowByte), offset), 1, true)
		})
	}},
	{"rescaleWide", func(s sweep) {
		dst, high, low, rows := s.stream("dst"), s.stream("high"), s.stream("low"), s.table("table", 5)
		bias, bound, leftShift, multiplier, shift := rows[0], rows[1], rows[2], rows[3], rows[4]
		lo, hi, lowHalf, ones := s.scalar("lo"), s.scalar("hi"), s.constant(0xffff), s.constant(0xffffffff)
		s.each(func() {
			sum := s.sum(s.apply(left, s.load(high), operand.U8(8)), low, bias)
			sum = s.apply(larger32, s.apply(smaller32, sum, bound), s.apply(xor, ones, bound))
			sum = s.apply(leftBy, sum, leftShift)
			upper := s.apply(mul32, s.floor(sum, 16), multiplier)
			lower := s.apply(mul32, s.apply(and, sum, lowHalf), multiplier)
			twice := s.apply(rightSigned, s.sum(upper, s.floor(lower, 16)), shift)
			s.storeInt16(dst, s.floor(s.apply(sub32, twice, ones), 1), lo, hi)
		})
	}},
	{"addWide", func(s sweep) {
		dst, x, y, constants := s.stream("dst"), s.stream("x"), s.stream("y"), s.fixed("constants")
		a, b, out := s.multiplier(constants, 0), s.multiplier(constants, 1), s.multiplier(constants, 2)
		lo, hi := s.scalar("lo"), s.scalar("hi")
		half, low15, low16 := s.constant(1<<15), s.constant(0x7fff), s.constant(0xffff)
		align := func(codes value, m multiplier) value {
			v := s.apply(int16To32, codes)
			return s.divide(s.sum(s.apply(mul32, v, m.high), s.floor(s.sum(s.apply(mul32, v, m.low), half), 16)), m)
		}
		s.each(func() {
			sum := s.sum(align(x, a), align(y, b))
			upper, lower := s.floor(sum, 15), s.apply(and, sum, low15)
			cross, other := s.apply(mul32, upper, out.low), s.apply(mul32, lower, out.high)
			// The fraction has 16 bits after its point, and no sign.
			least := s.floor(s.apply(mul32, lower, out.low), 15)
			fraction := s.sum(s.apply(and, cross, low16), other, other, least, half)
			carry := s.apply(right, fraction, operand.U8(16))
			product := s.sum(s.apply(mul32, upper, out.high), s.floor(cross, 16), carry)
			s.storeInt16(dst, s.divide(product, out), lo, hi)
		})
	}},
}

// A multiplier is the vectors of a kernel.Multiplier, whose mantissa is high<<16 + low.
type multiplier struct{ high, low, half, nudge, shift value }

// multiplier returns the i-th of those in memory.
func (s sweep) multiplier(constants value, i int) multiplier {
	part := func(k int) value { return s.beyond(constants, 64*(5*i+k)) }
	return multiplier{part(0), part(1), part(2), part(3), part(4)}
}

// divide applies a multiplier's shift, with halves away from zero.
func (s sweep) divide(x value, m multiplier) value {
	return s.apply(rightSigned, s.sum(x, s.apply(and, s.floor(x, 31), m.nudge), m.half), m.shift)
}

// floor divides by 2^bits, and rounds down.
func (s sweep) floor(x value, bits uint8) value {
	return s.apply(rightSignedFixed, x, operand.U8(bits))
}

// sum adds integers.
func (s sweep) sum(x value, terms ...value) value {
	for _, term := range terms {
		x = s.apply(add32, x, term)
	}
	return x
}

func (s sweep) storeInt16(dst, x, lo, hi value) {
	s.narrow(dst, s.apply(smaller32, s.apply(larger32, x, lo), hi), 2, true)
}
