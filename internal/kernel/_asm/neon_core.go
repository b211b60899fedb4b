package main

import "fmt"

// neonCore is the [core] for arm64. It keeps the pointer parameters in registers.
type neonCore struct{ *arm }

const (
	spareGeneral general = 14
	spareVec     vec     = 31
)

var parameterRegisters = map[parameter]general{
	callParameter: theCall, dstParameter: 15, srcParameter: 16, constantsParameter: 17,
}

func (a *arm) core() core { return neonCore{a} }

func (c neonCore) enter(name string) {
	c.function(name, microkernelSignature, microkernelBytes)
	for _, p := range []parameter{callParameter, dstParameter, srcParameter, constantsParameter} {
		c.line("MOVD %s+%d(FP), R%d", parameterNames[p], p, parameterRegisters[p])
	}
}

func (c neonCore) leave()                                 { c.line("RET") }
func (c neonCore) jump(label string)                      { c.line("B %s", label) }
func (c neonCore) unlessNegative(r general, label string) { c.line("TBZ $63, R%d, %s", r, label) }

func (c neonCore) unlessFlag(flag int, label string) {
	c.set32(spareGeneral, callFlags)
	c.line("TBZ $%d, R%d, %s", flag, spareGeneral, label)
}

// scalar returns an operand of a general instruction in the assembler's syntax.
func scalar(x any) string {
	switch x := x.(type) {
	case general:
		return fmt.Sprint("R", int(x))
	case parameter:
		return scalar(parameterRegisters[x])
	case memory:
		return fmt.Sprintf("%d(R%d)", x.disp, x.base)
	}
	return fmt.Sprint("$", x.(int))
}

func (c neonCore) set(r general, x any)      { c.line("MOVD %s, R%d", scalar(x), r) }
func (c neonCore) set32(r general, m memory) { c.line("MOVW %s, R%d", scalar(m), r) }

func (c neonCore) plus(r general, x any) {
	if _, ok := x.(memory); ok {
		c.set(spareGeneral, x)
		x = spareGeneral
	}
	c.line("ADD %s, R%d", scalar(x), r)
}

// address returns a register that holds the place m.
func (c neonCore) address(m memory) string {
	c.line("ADD $%d, R%d, R%d", m.disp, m.base, spareGeneral)
	return scalar(spareGeneral)
}

func (c neonCore) emit(in instruction, registers ...vec) {
	var numbers []any
	for _, v := range registers {
		numbers = append(numbers, int(v))
	}
	c.encoded(in, numbers...)
}

func (c neonCore) fetch(v vec, m memory, bytes int) {
	if m.index != theCall {
		c.encoded(ldr[bytes], int(v), int(m.base), int(m.index))
		return
	}
	c.line("%s %s, F%d", moves[bytes], scalar(m), v)
}

// register returns x, after loading so many bytes of it if it is in memory.
func (c neonCore) register(x any, bytes int) vec {
	if m, ok := x.(memory); ok {
		c.fetch(spareVec, m, bytes)
		return spareVec
	}
	return x.(vec)
}

func (c neonCore) load(v vec, x any) {
	if m, ok := x.(memory); ok {
		c.fetch(v, m, neonBytes)
		return
	}
	c.line("VMOV V%d.B16, V%d.B16", x, v)
}

func (c neonCore) store(m memory, v vec) {
	if m.index != theCall {
		c.encoded(str, int(v), int(m.base), int(m.index))
		return
	}
	c.storePiece(m, v, neonBytes, 0)
}

func (c neonCore) storePiece(m memory, v vec, bytes, piece int) {
	if piece == 0 {
		c.line("%s F%d, %s", moves[bytes], v, scalar(m))
		return
	}
	c.line("VST1 V%d.%c[%d], (%s)", v, " SD"[bytes/4], piece, c.address(m))
}

func (c neonCore) splat(v vec, m memory)            { c.line("VLD1R (%s), [V%d.S4]", c.address(m), v) }
func (c neonCore) widen(v vec, x any)               { c.emit(uxtl8h, v, c.register(x, neonBytes/2)) }
func (c neonCore) loadWords(v vec, m memory, n int) { c.fetch(v, m, 4*n) }
func (neonCore) addSwapped(_, _ vec)                { panic("arm64 has no crossed product") }
func (neonCore) storeTotals(memory, []vec)          { panic("arm64 has no paired product") }
func (neonCore) prefetch(memory, int)               {}
func (neonCore) reorder([]vec)                      {}

func (c neonCore) loadPiece(v vec, m memory, bytes int) { c.fetch(v, m, bytes) }

func (c neonCore) extend(v vec, m memory, size int) {
	c.fetch(v, m, 4*size)
	for _, in := range [][]instruction{{uxtl8h, uxtl4s}, {sxtl4s}}[size-1] {
		c.emit(in, v, v)
	}
}

func (c neonCore) fill(v vec, bits uint32) {
	c.set(offset, int(bits))
	c.line("VDUP R%d, V%d.S4", offset, v)
}

func (c neonCore) do(op operation, dst vec, operands ...any) {
	x, last := operands[0].(vec), operands[len(operands)-1]
	switch in := op.neon.(type) {
	case shift:
		c.emit(in(uint32(last.(int))), dst, x)
	case halves:
		c.emit(in[0], dst, x)
		c.emit(in[1], dst, last.(vec))
	case negated:
		c.emit(neg4s, spareVec, last.(vec))
		c.emit(instruction(in), dst, x, spareVec)
	default:
		c.emit(in.(instruction), dst, x, c.register(last, neonBytes))
	}
}

// dot takes vectors of Int16 words that hold all the first halves, then all the second.
func (c neonCore) dot(w codeWord, sum, a vec, b any) {
	weights := c.register(b, neonBytes)
	if w == int8Word {
		c.emit(sdot, sum, a, weights)
		return
	}
	for _, half := range smlal {
		c.emit(half, sum, a, weights)
	}
}

func (c neonCore) dotWord(w codeWord, sum, a, b vec) {
	if w == int8Word {
		c.emit(sdotFirst, sum, b, a)
		return
	}
	for half, by := range smlalElement {
		c.emit(by[half], sum, b, a)
	}
}

func (c neonCore) scale(x, factor vec, offset any) {
	c.load(spareVec, offset)
	c.emit(fmla, spareVec, x, factor)
	c.load(x, spareVec)
}

func (c neonCore) lowHalves(xs []vec) { (&coder{core: c}).halve(operation{neon: uzp8h}, xs) }

func (c neonCore) highProduct(xs []vec, m, carry memory) {
	c.load(t0, m)
	c.line("VLD1R (%s), [V%d.D2]", c.address(carry), t1)
	for _, x := range xs {
		c.emit(smull, t2, x, t0)
		c.emit(smull2, spareVec, x, t0)
		c.emit(addhn, x, t2, t1)
		c.emit(addhn2, x, spareVec, t1)
	}
}
