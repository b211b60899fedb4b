package main

import (
	"fmt"
	"math"
	"strings"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A sweep is an element-wise kernel being emitted; kernel.sweep gives its
// arguments. Its description loads what it needs, then calls loop once.
type sweep struct {
	isa
	i, j, period reg.GPVirtual // the element, and its place in a table's row
}

// stream returns the current elements of pointer argument p, of size bytes each.
func (s *sweep) stream(p, size int) Mem {
	return Mem{Base: Load(Param(fmt.Sprint("p", p)), GP64()), Index: s.i, Scale: uint8(size)}
}

// table returns the current elements of each row of pointer argument p.
func (s *sweep) table(p, rows int) []Mem {
	all := []Mem{{Base: Load(Param(fmt.Sprint("p", p)), GP64()), Index: s.j, Scale: 4}}
	for r := 1; r < rows; r++ {
		next := GP64()
		LEAQ(Mem{Base: all[r-1].Base, Index: s.period, Scale: 4}, next)
		all = append(all, Mem{Base: next, Index: s.j, Scale: 4})
	}
	return all
}

// scalar returns scalar argument n in every lane.
func (s *sweep) scalar(n int) reg.VecVirtual {
	return s.spread(Load(Param(fmt.Sprint("s", n)), GP32()))
}

func (s *sweep) constant(bits uint32) reg.VecVirtual {
	r := GP32()
	MOVL(U32(bits), r)
	return s.spread(r)
}

func (s *sweep) spread(r reg.Register) reg.VecVirtual {
	x := XMM()
	VMOVD(r, x)
	return s.apply(VPBROADCASTD, x)
}

func (s *sweep) load(m Mem) reg.VecVirtual { return s.apply(VMOVUPS, m) }

// fma returns x×a + b in a new register.
func (s *sweep) fma(x, a, b Op) reg.VecVirtual {
	sum := s.apply(VMOVUPS, b)
	VFMADD231PS(a, x, sum)
	return sum
}

// clamp keeps a NaN.
func (s *sweep) clamp(x, lo, hi Op) reg.VecVirtual {
	return s.apply(VMINPS, s.apply(VMAXPS, x, lo), hi)
}

// round returns x clamped, and rounded by adding and taking off magic.
func (s *sweep) round(x, lo, hi, magic Op) reg.VecVirtual {
	return s.apply(VSUBPS, magic, s.apply(VADDPS, magic, s.clamp(x, lo, hi)))
}

// loop runs body, which handles so many elements, over all of them.
func (s *sweep) loop(elements int, body func()) {
	n, zero := Load(Param("n"), GP64()), GP64()
	XORQ(zero, zero)
	XORQ(s.i, s.i)
	XORQ(s.j, s.j)
	Label("loop")
	body()
	ADDQ(U8(uint8(elements)), s.i)
	ADDQ(U8(uint8(elements)), s.j)
	CMPQ(s.j, s.period)
	CMOVQEQ(zero, s.j)
	CMPQ(s.i, n)
	JB(LabelRef("loop"))
}

func (v isa) sweeps(paths *strings.Builder) {
	for _, k := range sweeps {
		TEXT(k.name+v.name, NOSPLIT, "func(p0, p1, p2, p3 *byte, n, period int, s0, s1, s2, s3 uint32)")
		s := &sweep{v, GP64(), GP64(), GP64()}
		Load(Param("period"), s.period)
		k.describe(s)
		VZEROUPPER()
		RET()
		fmt.Fprintf(paths, "%s: %[1]s%s,\n", k.name, v.name)
	}
}

// Each sweep equals the plain loop in the kernel function that calls it.
var sweeps = []struct {
	name     string
	describe func(s *sweep)
}{
	{"activate", func(s *sweep) {
		dst, z, t := s.stream(0, 4), s.stream(1, 4), s.table(2, 2)
		lo, hi, magic, scale := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		s.loop(s.lanes, func() {
			VMOVUPS(s.apply(VMULPS, scale, s.round(s.fma(s.load(z), t[0], t[1]), lo, hi, magic)), dst)
		})
	}},
	{"activateGradient", func(s *sweep) {
		grad, zs, t, sums := s.stream(0, 4), s.stream(1, 4), s.table(2, 2), s.table(3, 3)
		lo, hi, magic := s.scalar(0), s.scalar(1), s.scalar(2)
		s.loop(s.lanes, func() {
			z, dy := s.load(zs), s.load(grad)
			v := s.fma(z, t[0], t[1])
			keep := s.where(v, comparison{greater, lo}, comparison{less, hi})
			g := keep(dy)
			VMOVUPS(g, grad)
			VMOVUPS(s.apply(VADDPS, sums[0], g), sums[0])
			VMOVUPS(s.fma(g, z, sums[1]), sums[1])
			VMOVUPS(s.fma(dy, s.apply(VSUBPS, keep(v), s.round(v, lo, hi, magic)), sums[2]), sums[2])
		})
	}},
	{"moments", func(s *sweep) {
		z, t := s.stream(0, 4), s.table(1, 3)
		s.loop(s.lanes, func() {
			d := s.apply(VSUBPS, t[0], s.load(z))
			VMOVUPS(s.apply(VADDPS, t[1], d), t[1])
			VMOVUPS(s.fma(d, d, t[2]), t[2])
		})
	}},
	{"mix", func(s *sweep) {
		dst, x, y, t := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.table(3, 3)
		s.loop(s.lanes, func() { VMOVUPS(s.fma(s.load(x), t[0], s.fma(s.load(y), t[1], t[2])), dst) })
	}},
	{"combine", func(s *sweep) {
		dst, x, y, a, b := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.scalar(0), s.scalar(1)
		s.loop(s.lanes, func() { VMOVUPS(s.fma(a, x, s.apply(VMULPS, y, b)), dst) })
	}},
	{"multiply", func(s *sweep) {
		dst, x, y := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4)
		s.loop(s.lanes, func() { VMOVUPS(s.apply(VMULPS, x, s.load(y)), dst) })
	}},
	{"peaks", func(s *sweep) {
		dst, x, magnitude := s.stream(0, 4), s.stream(1, 4), s.constant(1<<31-1)
		s.loop(s.lanes, func() { VMOVUPS(s.apply(VMAXPS, dst, s.apply(VANDPS, x, magnitude)), dst) })
	}},
	{"maxFloats", func(s *sweep) {
		dst, x := s.stream(0, 4), s.stream(1, 4)
		s.loop(s.lanes, func() { VMOVUPS(s.apply(VMAXPS, dst, s.load(x)), dst) })
	}},
	{"claim", func(s *sweep) {
		dx, dy, x, y := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.stream(3, 4)
		s.loop(s.lanes, func() {
			share := s.where(s.load(x), comparison{equal, y})(dy)
			VMOVUPS(s.apply(VADDPS, dx, share), dx)
			VMOVUPS(s.apply(VSUBPS, share, s.load(dy)), dy)
		})
	}},
	{"adam", func(s *sweep) {
		w, grad, first, second := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.stream(3, 4)
		pace1, pace2, rate, epsilon := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		tiny := s.constant(0x0d800000) // 2^-100
		s.loop(s.lanes, func() {
			g, m, v := s.apply(VADDPS, grad, tiny), s.load(first), s.load(second)
			VFMADD231PS(s.apply(VSUBPS, m, g), pace1, m)
			VFMADD231PS(s.apply(VSUBPS, v, s.fma(g, g, tiny)), pace2, v)
			VMOVUPS(m, first)
			VMOVUPS(v, second)
			step := s.apply(VDIVPS, s.apply(VADDPS, epsilon, s.apply(VSQRTPS, v)), s.apply(VMULPS, rate, m))
			VMOVUPS(s.apply(VSUBPS, step, s.load(w)), w)
		})
	}},
	{"rerangeUint8", rerange(1, 0, 255)},
	{"rerangeInt32", rerange(4, -1<<31, 1<<31-128)},
	{"exp", describeExp},
	{"logistic", describeLogistic},
	{"normal", describeNormal},
	{"quadratic", describeQuadratic},
	{"ramp", describeRamp},
	{"rampGradient", describeRampGradient},
	{"encodeUint8", encode(1, false)},
	{"encodeInt8", encode(1, true)},
	{"encodeInt16", encode(2, false)},
	{"toBFloat16", func(s *sweep) {
		dst, x, half := s.stream(0, 2), s.stream(1, 4), s.constant(1<<15)
		s.loop(s.lanes, func() { s.narrow(s.apply(VPSRLD, U8(16), s.apply(VPADDD, x, half)), 2, false, dst) })
	}},
	{"pairBFloat16", func(s *sweep) {
		dst, x, y, half, upper := s.stream(0, 4), s.stream(1, 4), s.stream(2, 4), s.constant(1<<15), s.constant(0xffff0000)
		s.loop(s.lanes, func() {
			low := s.apply(VPSRLD, U8(16), s.apply(VPADDD, x, half))
			VMOVUPS(s.apply(VORPS, low, s.apply(VANDPS, upper, s.apply(VPADDD, y, half))), dst)
		})
	}},
	{"insert", func(s *sweep) {
		dst, x, mask, shift := s.stream(0, 4), s.stream(1, 4), s.scalar(0), s.scalar(1)
		s.loop(s.lanes, func() {
			VMOVUPS(s.apply(VORPS, dst, s.apply(VPSLLVD, shift, s.apply(VANDPS, mask, s.apply(VCVTPS2DQ, x)))), dst)
		})
	}},
	{"offsetUint8", func(s *sweep) {
		dst, x, sign := s.stream(0, 1), s.stream(1, 1), s.constant(0x80808080)
		s.loop(s.bytes(), func() { VMOVUPS(s.apply(VXORPS, x, sign), dst) })
	}},
	{"offsetInt16", func(s *sweep) {
		dst, x, offset := s.stream(0, 2), s.stream(1, 1), s.constant(0x00800080)
		s.loop(2*s.lanes, func() { VMOVUPS(s.apply(VPADDW, offset, s.apply(VPMOVSXBW, x)), dst) })
	}},
	{"maxCodes", func(s *sweep) {
		dst, x := s.stream(0, 1), s.stream(1, 1)
		s.loop(16, func() {
			largest := XMM()
			VMOVDQU(x, largest)
			VPMAXSB(dst, largest, largest)
			VMOVDQU(largest, dst)
		})
	}},
	{"addCodes", func(s *sweep) {
		dst, x, y, t := s.stream(0, 1), s.stream(1, 1), s.stream(2, 1), Mem{Base: Load(Param("p3"), GP64())}
		a, b, offset, shift := s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		lo, hi := s.apply(VPBROADCASTD, t), s.apply(VPBROADCASTD, t.Offset(4))
		s.loop(s.lanes, func() {
			sum := s.apply(VPADDD, s.apply(VPMULLD, a, s.apply(VPMOVSXBD, x)), s.apply(VPMULLD, b, s.apply(VPMOVSXBD, y)))
			sum = s.apply(VPSRAVD, shift, s.apply(VPADDD, offset, sum))
			s.narrow(s.apply(VPMINSD, hi, s.apply(VPMAXSD, lo, sum)), 1, true, dst)
		})
	}},
	{"requantize", requantize(false)},
	{"requantizeLean", requantize(true)},
}

func encode(size int, signed bool) func(s *sweep) {
	return func(s *sweep) {
		dst, x, inverse, zero := s.stream(0, size), s.stream(1, 4), s.scalar(0), s.scalar(1)
		s.loop(s.lanes, func() { s.narrow(s.apply(VCVTPS2DQ, s.fma(inverse, x, zero)), size, signed, dst) })
	}
}

// rerange writes rows as long as the period, and p2 points to their stride.
func rerange(size int, least, greatest float32) func(s *sweep) {
	return func(s *sweep) {
		dst, x, step, offset, gain, base := s.stream(0, size), s.stream(1, size), s.scalar(0), s.scalar(1), s.scalar(2), s.scalar(3)
		lo, hi := s.constant(math.Float32bits(least)), s.constant(math.Float32bits(greatest))
		stride := GP64()
		MOVQ(Mem{Base: Load(Param("p2"), GP64())}, stride)
		dst.Index = s.j
		sign, underHalf := s.constant(1<<31), s.constant(math.Float32bits(0.5)-1)
		s.loop(s.lanes, func() {
			codes := Op(x)
			if size == 1 {
				codes = s.apply(VPMOVZXBD, x)
			}
			v := s.apply(VMULPS, gain, s.apply(VADDPS, offset, s.apply(VMULPS, step, s.apply(VCVTDQ2PS, codes))))
			v = s.truncate(s.apply(VADDPS, v, s.apply(VORPS, underHalf, s.apply(VANDPS, sign, v))))
			v = s.apply(VCVTPS2DQ, s.apply(VMINPS, hi, s.apply(VMAXPS, lo, s.apply(VSUBPS, base, v))))
			if size == 1 {
				s.narrow(v, 1, false, dst)
			} else {
				VMOVUPS(v, dst)
			}
			end, next := GP64(), GP64()
			LEAQ(Mem{Base: s.j, Disp: s.lanes}, end)
			LEAQ(Mem{Base: dst.Base, Index: stride, Scale: uint8(size)}, next)
			CMPQ(end, s.period)
			CMOVQEQ(next, dst.Base)
		})
	}
}

// requantize takes four vectors at a time, so that it saturates them as bytes.
// The lean form is for tables whose Pre and Sign change nothing.
func requantize(lean bool) func(s *sweep) {
	return func(s *sweep) {
		dst, sums, t := s.stream(0, 1), s.stream(1, 4), s.table(2, 5)
		carry, lo, hi, zero := s.apply(VPSRLQ, U8(32), s.scalar(0)), s.scalar(1), s.scalar(2), s.scalar(3)
		order := s.load(Mem{Base: Load(Param("p3"), GP64())})
		if s.isa == avx512 {
			bits := GP32()
			MOVL(U32(0x5555), bits)
			KMOVW(bits, reg.K1)
		}
		rescale := func(vector int) reg.VecVirtual {
			at := vector * s.bytes()
			var x Op = sums.Offset(at)
			if !lean {
				x = s.apply(VPMULLD, t[0].Offset(at), s.load(sums.Offset(at)))
			}
			even := s.apply(VPADDQ, carry, s.apply(VPMULDQ, x, s.load(t[1].Offset(at))))
			odd := s.apply(VPADDQ, carry, s.apply(VPMULDQ, s.apply(VMOVSHDUP, t[1].Offset(at)), s.apply(VMOVSHDUP, x)))
			y := s.apply(VPADDD, t[2].Offset(at), s.highHalves(even, odd, reg.K1))
			if !lean {
				y = s.apply(VPSUBD, s.apply(VPSRLVD, t[3].Offset(at), x), y)
			}
			return s.apply(VPSRAVD, t[4].Offset(at), y)
		}
		halves := func(vector int) reg.VecVirtual {
			return s.apply(VPADDSW, zero, s.apply(VPACKSSDW, rescale(vector+1), rescale(vector)))
		}
		s.loop(s.bytes(), func() {
			codes := s.apply(VPERMD, s.apply(VPACKSSWB, halves(2), halves(0)), order)
			VMOVUPS(s.apply(VPMINSB, hi, s.apply(VPMAXSB, lo, codes)), dst)
		})
	}
}
