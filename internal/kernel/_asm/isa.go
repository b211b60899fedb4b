package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An isa is a vector instruction set. Its methods are for the two of x86.
type isa struct {
	name  string
	lanes int // of 32 bits
}

var avx2, avx512, neonISA = isa{"AVX2", 8}, isa{"AVX512", 16}, isa{"NEON", 4}

func (v isa) bytes() int { return 4 * v.lanes }

func (v isa) registers() int {
	if v == avx2 {
		return 16
	}
	return 32
}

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

// vdpbf16ps emits, for 512-bit registers, an instruction that Go's assembler lacks.
func vdpbf16ps(x, y, sum reg.Register) {
	rm, vvvv, r := index(x), index(y), index(sum)
	// The three bytes that follow 0x62 in an EVEX prefix.
	p0 := ^r>>3&1<<7 | ^rm>>4&1<<6 | ^rm>>3&1<<5 | ^r>>4&1<<4 | 0x02
	p1 := ^vvvv&15<<3 | 0x06
	p2 := 0x40 | ^vvvv>>4&1<<3
	evex := 0x62 | p0<<8 | p1<<16 | p2<<24
	build.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(evex)}})
	build.Instruction(&ir.Instruction{Opcode: "WORD", Operands: []operand.Op{operand.U16(0x52 | (0xc0|r&7<<3|rm&7)<<8)}})
}

func index(r reg.Register) uint32 { return uint32(reg.ToPhysical(r).PhysicalIndex()) }
