package main

import (
	"fmt"
	"io"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// coefficients returns the rows of kernel.coefficients, which is argument p2.
func (s *sweep) coefficients() (rows [16]Op) {
	first := Mem{Base: Load(Param("p2"), GP64())}
	for r := range rows {
		rows[r] = first.Offset(256 * r)
	}
	return rows
}

// polynomial takes its coefficients from the highest power down.
func (s *sweep) polynomial(x Op, coefficients ...Op) reg.VecVirtual {
	y := s.apply(VMOVUPS, coefficients[0])
	for _, c := range coefficients[1:] {
		VFMADD213PS(c, x, y)
	}
	return y
}

// power returns 2^x. Adding c[2] rounds x, and leaves its biased exponent in the low bits.
func (s *sweep) power(x Op, c [16]Op) reg.VecVirtual {
	x = s.clamp(x, s.apply(VMOVUPS, c[0]), s.apply(VMOVUPS, c[1]))
	whole := s.apply(VADDPS, c[2], x)
	fraction := s.apply(VSUBPS, s.apply(VSUBPS, c[2], whole), x)
	return s.apply(VMULPS, s.apply(VPSLLD, U8(23), whole), s.polynomial(fraction, c[3:10]...))
}

func describeExp(s *sweep) {
	dst, x, c, rate := s.stream(0, 4), s.stream(1, 4), s.coefficients(), s.scalar(0)
	s.loop(s.lanes, func() { VMOVUPS(s.power(s.apply(VMULPS, x, rate), c), dst) })
}

func describeLogistic(s *sweep) {
	dst, x, c := s.stream(0, 4), s.stream(1, 4), s.coefficients()
	rate, height, floor := s.scalar(0), s.scalar(1), s.scalar(2)
	s.loop(s.lanes, func() {
		divisor := s.apply(VADDPS, c[9], s.power(s.apply(VMULPS, x, rate), c))
		VMOVUPS(s.apply(VADDPS, floor, s.apply(VDIVPS, divisor, height)), dst)
	})
}

func describeNormal(s *sweep) {
	dst, xs, c := s.stream(0, 4), s.stream(1, 4), s.coefficients()
	rate, half, sign := s.scalar(0), s.scalar(1), s.constant(1<<31)
	s.loop(s.lanes, func() {
		x := s.load(xs)
		t := s.apply(VDIVPS, s.polynomial(s.apply(VANDNPS, x, sign), c[10], c[9]), s.apply(VMOVUPS, c[9]))
		bell := s.power(s.apply(VMULPS, rate, s.apply(VMULPS, x, x)), c)
		tail := s.apply(VMULPS, s.apply(VMULPS, t, bell), s.polynomial(t, c[11:]...))
		VMOVUPS(s.apply(VADDPS, half, s.apply(VXORPS, s.apply(VANDPS, x, sign), s.apply(VSUBPS, tail, half))), dst)
	})
}

func describeQuadratic(s *sweep) {
	dst, x, y := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4)
	a, b, c, tiny := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
	s.loop(s.lanes, func() { VMOVUPS(s.apply(VSUBPS, tiny, s.fma(s.polynomial(s.load(y), c, b, a), x, tiny)), dst) })
}

func describeRamp(s *sweep) {
	dst, x := s.stream(0, 4), s.stream(1, 4)
	a, b, lo, hi := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
	s.loop(s.lanes, func() { VMOVUPS(s.clamp(s.fma(a, x, b), lo, hi), dst) })
}

func describeRampGradient(s *sweep) {
	dx, dy, y := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4)
	a, lo, hi := s.scalar(0), s.scalar(2), s.scalar(3)
	s.loop(s.lanes, func() {
		VMOVUPS(s.where(s.load(y), comparison{greater, lo}, comparison{less, hi})(s.apply(VMULPS, dy, a)), dx)
	})
}

// dot emits the one kernel that returns its result.
func (v isa) dot(paths io.Writer) {
	TEXT("dot"+v.name, NOSPLIT, "func(p0, p1 *float32, n int) float32")
	s := &sweep{v, GP64(), GP64(), GP64()}
	XORQ(s.period, s.period)
	x, y, sum := s.stream(0, 4), s.stream(1, 4), s.constant(0)
	s.loop(s.lanes, func() { VFMADD231PS(y, s.load(x), sum) })
	upper := YMM()
	if v == avx512 {
		VEXTRACTF64X4(U8(1), sum, upper)
		VADDPS(upper, sum.AsY(), sum.AsY())
	}
	VEXTRACTF128(U8(1), sum.AsY(), upper.AsX())
	VADDPS(upper.AsX(), sum.AsX(), sum.AsX())
	VHADDPS(sum.AsX(), sum.AsX(), sum.AsX())
	VHADDPS(sum.AsX(), sum.AsX(), sum.AsX())
	VZEROUPPER()
	Store(sum.AsX(), ReturnIndex(0))
	RET()
	fmt.Fprintf(paths, "dot: dot%s,\n", v.name)
}
