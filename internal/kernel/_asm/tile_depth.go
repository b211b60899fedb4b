package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const runWords = 8 // as in package kernel

// These hold an entry of the depth, its place in the table, and the row of B that it meets.
var tileOffset, tileCursor, tileB = reg.RAX, reg.RBX, reg.RCX

// A depthLoop emits the loop that sums a tile's products. It may leave by the label "finish".
type depthLoop struct {
	isa
	word
	shape
	firstRow Mem // of the tile
	end      Mem // of the depth's table
}

func (l depthLoop) emit() {
	if l.isa == avx2 && l.integer && !l.lanewise && l.rows > 1 {
		l.runs()
	}
	l.repeat("depth", 1, l.end, func() {
		l.step(func(i int) Mem { return Mem{Base: rowRegisters[i], Index: tileOffset, Scale: 1} })
	})
}

// repeat emits a loop whose body takes so many entries of the depth, the first of them in tileOffset.
func (l depthLoop) repeat(label string, entries int, end Mem, body func()) {
	Label(label)
	MOVLQSX(Mem{Base: tileCursor}, tileOffset)
	body()
	ADDQ(U8(uint8(4*entries)), tileCursor)
	CMPQ(tileCursor, end)
	JB(LabelRef(label))
}

// runs takes the part of the depth that is in runs of adjacent words. It moves the rows' pointers to
// each run, since addresses without an index make AVX2's products of integers a tenth faster.
func (l depthLoop) runs() {
	end, moved := AllocLocal(8), AllocLocal(8)
	moveRows := func() { // to tileOffset
		SUBQ(moved, tileOffset)
		ADDQ(tileOffset, moved)
		for _, row := range rowRegisters[:l.rows] {
			ADDQ(tileOffset, row)
		}
	}
	MOVQ(arg(argInRuns), tileOffset)
	TESTQ(tileOffset, tileOffset)
	JE(LabelRef("depth"))
	LEAQ(Mem{Base: tileCursor, Index: tileOffset, Scale: 4}, tileOffset)
	MOVQ(tileOffset, end)
	MOVQ(U32(0), moved)
	ahead := l.rowsAhead()
	l.repeat("runs", runWords, end, func() {
		moveRows()
		for _, row := range ahead {
			PREFETCHT1(Mem{Base: tileB, Index: row, Scale: 1, Disp: l.vectors * l.bytes()})
		}
		for k := range runWords {
			l.step(func(i int) Mem { return Mem{Base: rowRegisters[i], Disp: 4 * k} })
		}
	})
	CMPQ(tileCursor, l.end)
	JE(LabelRef("finish"))
	XORQ(tileOffset, tileOffset)
	moveRows()
}

// rowsAhead returns registers with the offsets of two of a run's rows of B, which this tile prefetches for
// the next panel. Four tiles in a row take all eight. It returns none if there are no registers to spare.
func (l depthLoop) rowsAhead() []reg.Register {
	spare := rowRegisters[l.rows:]
	if len(spare) < 2 {
		return nil
	}
	MOVQ(l.firstRow, spare[0])
	ANDQ(U8(runWords-1), spare[0])
	IMULQ(arg(argStrideB), spare[0])
	MOVQ(spare[0], spare[1])
	ADDQ(arg(argStrideB), spare[1])
	return spare[:2]
}

// step multiplies one row of B by the word of each row of A.
func (l depthLoop) step(source func(row int) Mem) {
	column := func(j int) reg.Register { return l.register(l.rows*l.vectors + j) }
	input, spare := column(l.vectors), column(l.vectors+1)
	for j := range l.vectors {
		VMOVUPS(Mem{Base: tileB, Disp: j * l.bytes()}, column(j))
	}
	for i := range l.rows {
		sum := func(j int) reg.Register { return l.register(i*l.vectors + j) }
		if !l.lanewise {
			VBROADCASTSS(source(i), input)
		}
		if l.isa == avx2 && l.integer && !l.lanewise && l.vectors == 2 { // both products start before either sum
			VPMADDWD(column(0), input, spare)
			VPMADDWD(column(1), input, input)
			VPADDD(spare, sum(0), sum(0))
			VPADDD(input, sum(1), sum(1))
			continue
		}
		for j := range l.vectors {
			switch {
			case !l.lanewise:
				l.multiplyAdd(input, column(j), sum(j), spare)
			case l.integer:
				VPMOVZXBD(source(i).Offset(j*l.lanes), input)
				l.multiplyAdd(input, column(j), sum(j), spare)
			default:
				VFMADD231PS(source(i).Offset(j*l.bytes()), column(j), sum(j))
			}
		}
	}
	ADDQ(arg(argStrideB), tileB)
}

func (l depthLoop) multiplyAdd(a, b, sum, spare reg.Register) {
	switch {
	case l.word.name == "BFloat16":
		vdpbf16ps(b, a, sum)
	case !l.integer:
		VFMADD231PS(b, a, sum)
	case l.word.name == "Uint8":
		VPDPBUSD(b, a, sum)
	case l.isa == avx512:
		VPDPWSSD(b, a, sum)
	default:
		VPMADDWD(b, a, spare)
		VPADDD(spare, sum, sum)
	}
}
