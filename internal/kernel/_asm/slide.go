package main

import (
	"fmt"
	"strings"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The fields of kernel.slideArgs, in order.
const (
	slideX = iota
	slideZeros
	slideY
	slideWeights
	slideWeightStride
	slideRows
	slideRowCount
	slidePixel
	slideStep
	slideLeft
	slideInner
	slideRight
)

// emitSlides emits the slides of an x86 instruction set, and lists them in paths.
// AVX-512 also has those of AVX2, for channels that fill only half of its last vector.
func emitSlides(paths *strings.Builder, v isa) {
	if v == neonISA {
		return
	}
	v.slide("slide"+v.name, false)
	v.slide("slideGradient"+v.name, true)
	fmt.Fprintln(paths, "slides: []slide{")
	for _, each := range []isa{avx512, avx2} {
		if each.lanes <= v.lanes {
			fmt.Fprintf(paths, "{%d, slide%s, slideGradient%[2]s},\n", each.lanes, each.name)
		}
	}
	fmt.Fprintln(paths, "},")
}

// slide emits a function that takes a 3×3 window over images, one vector of channels at a
// time. It keeps the nine weights in registers, or else the sums of their gradients.
func (v isa) slide(name string, gradient bool) {
	TEXT(name, NOSPLIT, "func(args *byte)")
	Load(Param("args"), reg.RDX)
	rows := []reg.Register{reg.R8, reg.R9, reg.R10}
	channel, y, pixel, step := reg.RAX, reg.RBX, reg.RCX, reg.RSI
	table, rowsLeft, pixelsLeft, spare := reg.RDI, reg.R11, reg.R12, reg.R13
	weight := func(row, column int) reg.Register { return v.register(3*row + column) }
	eachWeight := func(move func(w reg.Register, at Mem)) {
		MOVQ(arg(slideWeights), spare)
		for tap := range 9 {
			move(v.register(tap), Mem{Base: spare, Index: channel, Scale: 1})
			ADDQ(arg(slideWeightStride), spare)
		}
	}
	// window does one pixel of the result, from the columns first to last of its window.
	window := func(first, last int) {
		sums, dy := []reg.Register{v.register(9), v.register(10), v.register(11)}, v.register(12)
		if gradient {
			VMOVUPS(Mem{Base: y}, dy)
		}
		for i, row := range rows {
			for column := first; column <= last; column++ {
				x := Mem{Base: row}
				if column > 0 {
					x.Index, x.Scale = pixel, uint8(column)
				}
				switch {
				case gradient:
					VFMADD231PS(x, dy, weight(i, column))
				case column == first:
					VMULPS(x, weight(i, column), sums[i])
				default:
					VFMADD231PS(x, weight(i, column), sums[i])
				}
			}
			ADDQ(step, row)
		}
		if !gradient {
			VADDPS(sums[1], sums[0], sums[0])
			VADDPS(sums[2], sums[0], sums[0])
			VMOVUPS(sums[0], Mem{Base: y})
		}
		ADDQ(pixel, y)
	}

	MOVQ(arg(slidePixel), pixel)
	MOVQ(arg(slideStep), step)
	XORQ(channel, channel)
	Label("channels")
	eachWeight(func(w reg.Register, at Mem) { VMOVUPS(at, w) })
	MOVQ(arg(slideY), y)
	ADDQ(channel, y)
	MOVQ(arg(slideRows), table)
	MOVQ(arg(slideRowCount), rowsLeft)

	Label("row")
	for i, row := range rows {
		MOVLQSX(Mem{Base: table, Disp: 4 * i}, spare)
		MOVQ(arg(slideX), row)
		ADDQ(spare, row)
		TESTQ(spare, spare)
		CMOVQLT(arg(slideZeros), row)
		ADDQ(channel, row)
		SUBQ(arg(slideLeft), row)
	}
	CMPQ(arg(slideLeft), U8(0))
	JE(LabelRef("inside"))
	window(1, 2)
	Label("inside")
	MOVQ(arg(slideInner), pixelsLeft)
	Label("pixel")
	window(0, 2)
	DECQ(pixelsLeft)
	JNE(LabelRef("pixel"))
	CMPQ(arg(slideRight), U8(0))
	JE(LabelRef("next"))
	window(0, 1)
	Label("next")
	ADDQ(U8(12), table)
	DECQ(rowsLeft)
	JNE(LabelRef("row"))

	if gradient {
		eachWeight(func(w reg.Register, at Mem) { VMOVUPS(w, at) })
	}
	ADDQ(U8(uint8(v.bytes())), channel)
	CMPQ(channel, pixel)
	JB(LabelRef("channels"))
	VZEROUPPER()
	RET()
}
