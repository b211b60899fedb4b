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
