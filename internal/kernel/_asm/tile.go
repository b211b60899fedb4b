package main

import (
	"fmt"
	"strings"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The fields of kernel.tileArgs, in order.
const (
	argA = iota
	argB
	argC
	argInit
	argScales
	argRowsA
	argRowsC
	argDepth
	argRows
	argDepthLen
	argInRuns
	argStrideB
	argAccumulate
	argToFloat
	argLastLanes
	argLaneMask
)

func arg(field int) Mem { return Mem{Base: reg.RDX, Disp: 8 * field} }

// A word says how a tile multiplies 32 bits of A by each lane of B.
type word struct {
	name     string
	integer  bool
	scaled   bool // its sums start from zero, and are scaled to floats
	lanewise bool // A has a word for each lane, and not one for all
	// heights holds the height of the tile for each width in vectors, from 1.
	heights map[isa][]int
}

var (
	matrixRows   = map[isa][]int{avx2: {10, 6}, avx512: {10, 10, 8, 6}, neonISA: {10, 10, 8, 6}}
	x86Rows      = map[isa][]int{avx2: matrixRows[avx2], avx512: matrixRows[avx512]}
	lanewiseRows = map[isa][]int{avx2: {9}, avx512: {9, 9}, neonISA: {9, 9}} // a 3×3 kernel's gradient is one tile
	words        = []word{
		{name: "Float32", heights: matrixRows},
		{name: "BFloat16", heights: map[isa][]int{avx512: matrixRows[avx512]}},
		{name: "Int16", integer: true, heights: map[isa][]int{avx2: matrixRows[avx2], neonISA: matrixRows[neonISA]}},
		{name: "ScaledInt16", integer: true, scaled: true, heights: x86Rows},
		{name: "Uint8", integer: true, heights: map[isa][]int{avx512: matrixRows[avx512]}},
		{name: "Int8", integer: true, heights: map[isa][]int{neonISA: matrixRows[neonISA]}},
		{name: "laneFloat32", lanewise: true, heights: lanewiseRows},
		{name: "laneUint8", lanewise: true, integer: true, heights: lanewiseRows},
	}
	rowRegisters = []reg.Register{reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14, reg.R15, reg.RSI, reg.RDI}
)

const shortRows = 4 // as in package kernel

// eachTile has each tile of an instruction set emitted, and lists them in paths.
func eachTile(paths *strings.Builder, v isa, emit func(w word, rows, vectors int, name string)) {
	tile := func(w word, rows, vectors int) string {
		name := fmt.Sprintf("tile%dx%d_%s_%s", rows, vectors, w.name, v.name)
		emit(w, rows, vectors, name)
		return name
	}
	fmt.Fprintln(paths, "tiles: [words][]tile{")
	for _, w := range words {
		if w.heights[v] == nil {
			continue
		}
		fmt.Fprintf(paths, "%s: {\n", w.name)
		for i, rows := range w.heights[v] {
			short := "nil"
			if v == avx2 && rows == 6 {
				short = tile(w, shortRows, i+1)
			}
			fmt.Fprintf(paths, "{%d, %s, %s, %s},\n", rows, tile(w, rows, i+1), short, tile(w, 1, i+1))
		}
		fmt.Fprintln(paths, "},")
	}
	fmt.Fprintln(paths, "},")
}

// tile emits a function that runs down a panel of C, keeping rows × vectors
// accumulators in registers.
func (v isa) tile(w word, rows, vectors int, name string) {
	TEXT(name, NOSPLIT, "func(args *byte)")
	Load(Param("args"), reg.RDX)
	offset, cursor, b := tileOffset, tileCursor, tileB
	row, depthEnd := AllocLocal(8), AllocLocal(8)
	sum := func(i, j int) reg.Register { return v.register(i*vectors + j) }
	each := func(f func(i, j int)) {
		for n := range rows * vectors {
			f(n/vectors, n%vectors)
		}
	}
	at := func(i, j int) Mem { return Mem{Base: rowRegisters[i], Disp: j * v.bytes()} }
	point := func(base, table int) {
		MOVQ(row, offset)
		MOVQ(arg(table), cursor)
		for i, r := range rowRegisters[:rows] {
			MOVLQSX(Mem{Base: cursor, Index: offset, Scale: 4, Disp: 4 * i}, r)
			ADDQ(arg(base), r)
		}
	}
	unless := func(field int, label string) {
		CMPQ(arg(field), U8(0))
		JE(LabelRef(label))
	}

	if v == avx512 {
		KMOVW(arg(argLastLanes), reg.K1)
	}
	MOVQ(U32(0), row)
	MOVQ(arg(argDepth), cursor)
	MOVQ(arg(argDepthLen), offset)
	LEAQ(Mem{Base: cursor, Index: offset, Scale: 4}, offset)
	MOVQ(offset, depthEnd)

	Label("tile")
	if !w.scaled {
		unless(argAccumulate, "fresh")
		point(argC, argRowsC)
		each(func(i, j int) { VMOVUPS(at(i, j), sum(i, j)) })
		JMP(LabelRef("multiply"))
		Label("fresh")
	}
	MOVQ(arg(argInit), b)
	each(func(i, j int) {
		if i == 0 {
			VMOVUPS(Mem{Base: b, Disp: j * v.bytes()}, sum(0, j))
		} else {
			VMOVAPS(sum(0, j), sum(i, j))
		}
	})

	Label("multiply")
	if w.scaled && rows > 1 {
		unless(argAccumulate, "fetched")
		point(argC, argRowsC)
		for i := range rows {
			PREFETCHT0(at(i, 0))
		}
		Label("fetched")
	}
	unless(argDepthLen, "finish")
	point(argA, argRowsA)
	MOVQ(arg(argDepth), cursor)
	MOVQ(arg(argB), b)
	loop := depthLoop{v, w, shape{rows, vectors}, row, depthEnd}
	loop.emit()

	Label("finish")
	point(argC, argRowsC)
	if w.integer {
		unless(argToFloat, "store")
		each(func(i, j int) { VCVTDQ2PS(sum(i, j), sum(i, j)) })
		if w.scaled {
			MOVQ(arg(argScales), b)
			each(func(i, j int) { VMULPS(Mem{Base: b, Disp: j * v.bytes()}, sum(i, j), sum(i, j)) })
			unless(argAccumulate, "store")
			each(func(i, j int) { VADDPS(at(i, j), sum(i, j), sum(i, j)) })
		}
		Label("store")
	}
	store := func(last func(from reg.Register, to Mem)) {
		each(func(i, j int) {
			if j == vectors-1 && last != nil {
				last(sum(i, j), at(i, j))
			} else {
				VMOVUPS(sum(i, j), at(i, j))
			}
		})
	}
	if v == avx512 {
		store(func(from reg.Register, to Mem) { VMOVUPS(from, reg.K1, to) })
	} else {
		// Masked stores are slow here, so whole vectors avoid them.
		CMPQ(arg(argLastLanes), U32(1<<v.lanes-1))
		JNE(LabelRef("masked"))
		store(nil)
		JMP(LabelRef("next"))
		Label("masked")
		mask := v.register(rows * vectors)
		VMOVUPS(arg(argLaneMask), mask)
		store(func(from reg.Register, to Mem) { VMASKMOVPS(from, mask, to) })
		Label("next")
	}
	ADDQ(U8(uint8(rows)), offset)
	MOVQ(offset, row)
	CMPQ(offset, arg(argRows))
	JB(LabelRef("tile"))
	VZEROUPPER()
	RET()
}
