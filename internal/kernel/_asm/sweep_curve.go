package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// coefficients returns the rows of kernel.coefficients.
func (s sweep) coefficients() (rows [16]value) {
	first := s.fixed("coefficients")
	for r := range rows {
		rows[r] = s.beyond(first, 256*r)
	}
	return rows
}

// polynomial takes its coefficients from the highest power down.
func (s sweep) polynomial(x value, coefficients ...value) value {
	y := s.load(coefficients[0])
	for _, c := range coefficients[1:] {
		y = s.horner(y, x, c)
	}
	return y
}

// power returns 2^x. Adding c[2] rounds x, and leaves its biased exponent in the low bits.
func (s sweep) power(x value, c [16]value) value {
	x = s.clamp(x, s.load(c[0]), s.load(c[1]))
	whole := s.apply(add, x, c[2])
	fraction := s.apply(sub, x, s.apply(sub, whole, c[2]))
	scale := s.apply(left, whole, operand.U8(23))
	return s.apply(mul, s.polynomial(fraction, c[3:10]...), scale)
}

func describeExp(s sweep) {
	dst, x, c, rate := s.stream("dst"), s.stream("x"), s.coefficients(), s.scalar("rate")
	s.each(func() { s.store(dst, s.power(s.apply(mul, rate, x), c)) })
}

func describeLogistic(s sweep) {
	dst, x, c := s.stream("dst"), s.stream("x"), s.coefficients()
	rate, height, floor := s.scalar("rate"), s.scalar("height"), s.scalar("floor")
	s.each(func() {
		divisor := s.apply(add, s.power(s.apply(mul, rate, x), c), c[9])
		s.store(dst, s.apply(add, s.apply(div, height, divisor), floor))
	})
}

func describeNormal(s sweep) {
	dst, xs, c := s.stream("dst"), s.stream("x"), s.coefficients()
	rate, half, sign := s.float(-math.Log2E/2), s.float(0.5), s.constant(1<<31)
	s.each(func() {
		x := s.load(xs)
		divisor := s.polynomial(s.apply(notAnd, sign, x), c[10], c[9])
		t := s.apply(div, s.load(c[9]), divisor)
		bell := s.apply(mul, s.power(s.apply(mul, s.apply(mul, x, x), rate), c), t)
		tail := s.apply(mul, s.polynomial(t, c[11:]...), bell)
		side := s.apply(and, sign, x)
		s.store(dst, s.apply(add, s.apply(xor, s.apply(sub, half, tail), side), half))
	})
}

func describeQuadratic(s sweep) {
	dst, x, y := s.stream("dst"), s.stream("x"), s.stream("y")
	a, b, c, tiny := s.scalar("a"), s.scalar("b"), s.scalar("c"), s.scalar("tiny")
	s.each(func() { s.store(dst, s.apply(sub, s.fma(s.polynomial(s.load(y), c, b, a), x, tiny), tiny)) })
}

func describeRamp(s sweep) {
	dst, x := s.stream("dst"), s.stream("x")
	a, b, lo, hi := s.scalar("a"), s.scalar("b"), s.scalar("lo"), s.scalar("hi")
	s.each(func() { s.store(dst, s.clamp(s.fma(a, x, b), lo, hi)) })
}

func describeRampGradient(s sweep) {
	dx, dy, y := s.stream("dx"), s.stream("dy"), s.stream("y")
	a, lo, hi := s.scalar("a"), s.scalar("lo"), s.scalar("hi")
	s.each(func() {
		s.store(dx, s.where(s.load(y), comparison{greater, lo}, comparison{less, hi})(s.apply(mul, a, dy)))
	})
}
