package main

import (
	"fmt"
	"strings"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitTranspose emits kernel.path's transpose, whose one form serves all of x86.
func emitTranspose(paths *strings.Builder, v isa) {
	if v == neonISA {
		return
	}
	fmt.Fprintln(paths, "transpose: transposeAVX2,")
	if v != avx2 {
		return
	}
	TEXT("transposeAVX2", NOSPLIT, "func(dst, src *uint32, dstStride, srcStride, blocks int)")
	dst, src := Load(Param("dst"), GP64()), Load(Param("src"), GP64())
	dstStride, srcStride := Load(Param("dstStride"), GP64()), Load(Param("srcStride"), GP64())
	blocks, row := Load(Param("blocks"), GP64()), GP64()
	Label("block")
	var vectors [8]reg.VecVirtual
	for i := range vectors {
		vectors[i] = YMM()
		VMOVUPS(Mem{Base: src}, vectors[i])
		LEAQ(Mem{Base: src, Index: srcStride, Scale: 4}, src)
	}
	// Each round interleaves pairs of vectors: by words, by pairs of words, and by halves.
	interleave := func(distance int, low, high func(...Op)) {
		var next [8]reg.VecVirtual
		for pair := range 4 {
			i := pair/distance*2*distance + pair%distance
			next[2*pair], next[2*pair+1] = YMM(), YMM()
			low(vectors[i+distance], vectors[i], next[2*pair])
			high(vectors[i+distance], vectors[i], next[2*pair+1])
		}
		vectors = next
	}
	halves := func(choice U8) func(...Op) {
		return func(x ...Op) { VPERM2F128(choice, x[0], x[1], x[2]) }
	}
	interleave(1, VUNPCKLPS, VUNPCKHPS)
	interleave(2, VUNPCKLPD, VUNPCKHPD)
	interleave(4, halves(0x20), halves(0x31))
	MOVQ(dst, row)
	for column := range vectors {
		VMOVUPS(vectors[column%4*2+column/4], Mem{Base: row})
		LEAQ(Mem{Base: row, Index: dstStride, Scale: 4}, row)
	}
	ADDQ(U8(32), dst)
	DECQ(blocks)
	JNE(LabelRef("block"))
	VZEROUPPER()
	RET()
}
