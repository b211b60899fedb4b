package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An isa is a vector instruction set. Its methods hide where the two differ.
type isa struct {
	name  string
	lanes int // of 32 bits
}

var avx2, avx512 = isa{"AVX2", 8}, isa{"AVX512", 16}

func (v isa) bytes() int { return 4 * v.lanes }

// vector returns a register for avo to allocate.
func (v isa) vector() reg.VecVirtual {
	if v == avx512 {
		return build.ZMM()
	}
	return build.YMM()
}

// register returns vector register i.
func (v isa) register(i int) reg.Register {
	if v == avx512 {
		return reg.Vector.Lookup(reg.Index(i), reg.S512)
	}
	return reg.Vector.Lookup(reg.Index(i), reg.S256)
}

// apply emits an instruction whose last operand is a new register, and returns it.
func (v isa) apply(instruction func(...operand.Op), operands ...operand.Op) reg.VecVirtual {
	result := v.vector()
	instruction(append(operands, result)...)
	return result
}

// A comparison is a predicate of VCMPPS with its right-hand side.
type comparison struct {
	predicate operand.U8
	with      operand.Op
}

const equal, less, greater = 0x00, 0x11, 0x1e

// where returns a function that clears the lanes in which x fails a comparison.
func (v isa) where(x operand.Op, first comparison, others ...comparison) func(operand.Op) reg.VecVirtual {
	if v == avx512 {
		k := build.K()
		build.VCMPPS(first.predicate, first.with, x, k)
		for _, c := range others {
			build.VCMPPS(c.predicate, c.with, x, k, k)
		}
		return func(y operand.Op) reg.VecVirtual {
			kept := v.vector()
			build.VMOVUPS_Z(y, k, kept)
			return kept
		}
	}
	mask := v.apply(build.VCMPPS, first.predicate, first.with, x)
	for _, c := range others {
		mask = v.apply(build.VANDPS, mask, v.apply(build.VCMPPS, c.predicate, c.with, x))
	}
	return func(y operand.Op) reg.VecVirtual { return v.apply(build.VANDPS, y, mask) }
}

// truncate rounds each lane towards zero.
func (v isa) truncate(x reg.VecVirtual) reg.VecVirtual {
	const quietlyToZero = operand.U8(0x0b)
	whole := v.vector()
	if v == avx512 {
		build.VRNDSCALEPS(quietlyToZero, x, whole)
	} else {
		build.VROUNDPS(quietlyToZero, x, whole)
	}
	return whole
}

// narrow stores the low size bytes of each lane, which must hold the value.
func (v isa) narrow(x reg.VecVirtual, size int, signed bool, to operand.Mem) {
	switch {
	case v == avx512 && size == 1:
		build.VPMOVDB(x, to)
		return
	case v == avx512:
		build.VPMOVDW(x, to)
		return
	}
	half := build.XMM()
	build.VEXTRACTI128(operand.U8(1), x, half)
	if signed {
		build.VPACKSSDW(half, x.AsX(), half)
	} else {
		build.VPACKUSDW(half, x.AsX(), half)
	}
	switch {
	case size == 2:
		build.VMOVDQU(half, to)
		return
	case signed:
		build.VPACKSSWB(half, half, half)
	default:
		build.VPACKUSWB(half, half, half)
	}
	build.VMOVQ(half, to)
}

// highHalves returns the upper 32 bits of each 64-bit lane of even and of odd, in turn.
func (v isa) highHalves(even, odd reg.VecVirtual, evenLanes reg.Register) reg.VecVirtual {
	if v == avx512 {
		build.VMOVSHDUP(even, evenLanes, odd)
	} else {
		build.VPBLENDD(operand.U8(0x55), v.apply(build.VMOVSHDUP, even), odd, odd)
	}
	return odd
}

// vdpbf16ps emits, for 512-bit registers, an instruction that Go's assembler lacks.
func vdpbf16ps(x, y, sum reg.Register) {
	rm, vvvv, r := index(x), index(y), index(sum)
	evex := 0x62 | (^r>>3&1<<7|^rm>>4&1<<6|^rm>>3&1<<5|^r>>4&1<<4|0x02)<<8 | (^vvvv&15<<3|0x06)<<16 | (0x40|^vvvv>>4&1<<3)<<24
	build.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(evex)}})
	build.Instruction(&ir.Instruction{Opcode: "WORD", Operands: []operand.Op{operand.U16(0x52 | (0xc0|r&7<<3|rm&7)<<8)}})
}

func index(r reg.Register) uint32 { return uint32(reg.ToPhysical(r).PhysicalIndex()) }
