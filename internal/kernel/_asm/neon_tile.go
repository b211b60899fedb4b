package main

import (
	"fmt"
	"strings"
)

// A neonTile emits a function that runs down a panel of C, keeping rows × vectors
// accumulators in registers. Its registers are:
//
//	R0–R9    the rows of A or of C      V0–V3   words of A
//	R10      the arguments              V4–V7   a row of B
//	R11      the first row              V8–V31  the sums
//	R12, R13 the depth table and its end
//	R14, R15 B and its stride
//	R16      the current entry of the depth table
//	R17, R19 spare
type neonTile struct {
	*arm
	word          word
	rows, vectors int
}

const neonA, neonB, neonSums = 0, 4, 8

func (a *arm) tile(w word, rows, vectors int, name string) {
	a.function(name, "(args *byte)", 8)
	neonTile{a, w, rows, vectors}.emit()
}

func (t neonTile) sum(i, j int) int { return neonSums + i*t.vectors + j }

func (t neonTile) arg(field int, to string) { t.line("MOVD %d(R10), %s", 8*field, to) }

func (t neonTile) unless(field int, label string) {
	t.arg(field, "R17")
	t.line("CBZ R17, %s", label)
}

// point sets the row registers from a base and a table of offsets.
func (t neonTile) point(base, table int) {
	t.arg(base, "R19")
	t.arg(table, "R17")
	t.line("ADD R11<<2, R17")
	for i := range t.rows {
		t.line("MOVW %d(R17), R%d", 4*i, i)
		t.line("ADD R19, R%d", i)
	}
}

// list names n consecutive registers.
func list(first, n int, arrangement string) string {
	var names []string
	for i := range n {
		names = append(names, fmt.Sprintf("V%d.%s", first+i, arrangement))
	}
	return "[" + strings.Join(names, ", ") + "]"
}

func (t neonTile) emit() {
	t.line("MOVD args+0(FP), R10")
	t.line("MOVD ZR, R11")
	t.arg(argStrideB, "R15")
	t.arg(argDepth, "R12")
	t.arg(argDepthLen, "R13")
	t.line("ADD R13<<2, R12, R13")

	t.label("tile")
	t.unless(argAccumulate, "fresh")
	t.point(argC, argRowsC)
	for i := range t.rows {
		t.line("VLD1 (R%d), %s", i, list(t.sum(i, 0), t.vectors, "S4"))
	}
	t.line("B multiply")
	t.label("fresh")
	t.arg(argInit, "R17")
	for i := range t.rows {
		t.line("VLD1 (R17), %s", list(t.sum(i, 0), t.vectors, "S4"))
	}

	t.label("multiply")
	t.unless(argDepthLen, "finish")
	t.point(argA, argRowsA)
	t.arg(argDepth, "R12")
	t.arg(argB, "R14")
	t.label("depth")
	t.line("MOVW.P 4(R12), R16")
	t.loadB()
	t.multiply()
	t.line("CMP R13, R12")
	t.line("BLO depth")

	t.label("finish")
	if t.word.integer {
		t.unless(argToFloat, "store")
		for sum := neonSums; sum < t.sum(t.rows, 0); sum++ {
			t.encoded(scvtf, sum, sum)
		}
		t.label("store")
	}
	t.store()
	t.label("next")
	t.line("ADD $%d, R11", t.rows)
	t.arg(argRows, "R17")
	t.line("CMP R17, R11")
	t.line("BLO tile")
	t.line("RET")
}

// loadB fetches a row of B. For 16-bit products it parts the words of each two
// vectors into a register of low halves and one of high halves.
func (t neonTile) loadB() {
	if !t.word.integer || t.word.name == "Int8" {
		t.line("VLD1.P (R14)(R15), %s", list(neonB, t.vectors, "S4"))
		return
	}
	if t.vectors > 2 {
		t.line("ADD $32, R14, R17")
		t.line("VLD2 (R17), %s", list(neonB+2, 2, "H8"))
	}
	t.line("VLD2.P (R14)(R15), %s", list(neonB, 2, "H8"))
}

// multiply adds one step of the depth to the sums. It fetches A as far ahead as
// its registers allow, for processors that run in order.
func (t neonTile) multiply() {
	const ahead = neonB - neonA
	bytes, perRow := 4, 1
	switch {
	case t.word.lanewise && t.word.integer:
		bytes = 4 * t.vectors
	case t.word.lanewise:
		bytes, perRow = neonBytes, t.vectors
	}
	offsets := []int{16, 17}
	if perRow > 1 {
		t.line("ADD $%d, R16, R17", neonBytes)
	}
	for n := range t.rows*perRow + ahead {
		a := neonA + n%ahead
		done := n - ahead
		if done >= 0 {
			t.multiplyAdd(a, done/perRow, done%perRow)
		}
		if n < t.rows*perRow {
			t.encoded(ldr[bytes], a, n/perRow, offsets[n%perRow])
		}
	}
}

// multiplyAdd adds the products with register a to row i. Where a holds only
// one vector's inputs, that is the given one.
func (t neonTile) multiplyAdd(a, i, only int) {
	across := func(f func(j int)) {
		for j := range t.vectors {
			f(j)
		}
	}
	switch t.word.name {
	case "Float32":
		across(func(j int) { t.encoded(fmlaFirst, t.sum(i, j), neonB+j, a) })
	case "Int8":
		across(func(j int) { t.encoded(sdotFirst, t.sum(i, j), neonB+j, a) })
	case "Int16":
		for half, by := range smlalElement {
			across(func(j int) { t.encoded(by[j%2], t.sum(i, j), neonB+j&^1+half, a) })
		}
	case "laneFloat32":
		t.encoded(fmla, t.sum(i, only), neonB+only, a)
	case "laneUint8":
		t.encoded(uxtl8h, a, a)
		across(func(j int) { t.encoded(smlal[j], t.sum(i, j), neonB, a) })
	default:
		panic("no arm64 product for " + t.word.name)
	}
}

// store writes the sums, and those of a partial last vector lane by lane.
func (t neonTile) store() {
	t.point(argC, argRowsC)
	t.arg(argLastLanes, "R17")
	t.line("TBZ $3, R17, partial")
	for i := range t.rows {
		t.line("VST1 %s, (R%d)", list(t.sum(i, 0), t.vectors, "S4"), i)
	}
	t.line("B next")
	t.label("partial")
	last := t.vectors - 1
	for i := 0; i < t.rows && last > 0; i++ {
		t.line("VST1.P %s, %d(R%d)", list(t.sum(i, 0), last, "S4"), last*neonBytes, i)
	}
	for lane := range 3 {
		t.line("TBZ $%d, R17, next", lane)
		for i := range t.rows {
			t.line("VST1.P V%d.S[%d], 4(R%d)", t.sum(i, last), lane, i)
		}
	}
}
