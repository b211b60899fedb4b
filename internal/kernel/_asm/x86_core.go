package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86Core is the [core] for AVX2 and AVX-512.
type x86Core struct{ isa }

var (
	generals = []reg.Register{
		reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI,
		reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R15, reg.StackPointer,
	}
	parameterNames = map[parameter]string{
		callParameter: "c", dstParameter: "dst_base", srcParameter: "src_base", constantsParameter: "constants_base",
	}
)

func (v isa) core() core { return x86Core{v} }

func (c x86Core) op(x any) Op {
	switch x := x.(type) {
	case general:
		return generals[x]
	case vec:
		return c.register(int(x))
	case parameter:
		return NewParamAddr(parameterNames[x], int(x))
	case memory:
		if x.index != theCall {
			return Mem{Base: generals[x.base], Index: generals[x.index], Scale: 1}
		}
		return Mem{Base: generals[x.base], Disp: x.disp}
	}
	return U8(x.(int))
}

// part returns the low bytes of a register.
func part(v vec, bytes int) Op {
	return reg.Vector.Lookup(reg.Index(v), map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[bytes])
}

func (c x86Core) spare() vec { return vec(c.registers() - 1) }

func (c x86Core) enter(name string) {
	TEXT(name, NOSPLIT, "func"+microkernelSignature)
	c.set(theCall, callParameter)
	MOVL(c.op(callFlags), reg.R14L) // testing them in memory takes a turn from the vectors' loads
	if c.isa == avx512 {            // for lowHalves, whose calls have no other use for the register
		c.set(offset, callOrders)
		c.load(c.spare(), offset.at(c.bytes()))
	}
}

func (x86Core) leave() {
	VZEROUPPER()
	RET()
}

func (x86Core) label(name string) { Label(name) }
func (x86Core) jump(label string) { JMP(LabelRef(label)) }

func (c x86Core) unlessNegative(r general, label string) {
	TESTQ(c.op(r), c.op(r))
	JPL(LabelRef(label))
}

func (c x86Core) unlessFlag(flag int, label string) {
	TESTL(U32(1<<flag), reg.R14L)
	JE(LabelRef(label))
}

func (c x86Core) set(r general, x any)      { MOVQ(c.op(x), c.op(r)) }
func (c x86Core) set32(r general, m memory) { MOVLQSX(c.op(m), c.op(r)) }

func (c x86Core) plus(r general, x any) {
	if n, ok := x.(int); ok {
		ADDQ(I32(n), c.op(r))
		return
	}
	ADDQ(c.op(x), c.op(r))
}

func (c x86Core) load(v vec, x any)     { VMOVUPS(c.op(x), c.op(v)) }
func (c x86Core) store(m memory, v vec) { VMOVUPS(c.op(v), c.op(m)) }
func (c x86Core) splat(v vec, m memory) { VPBROADCASTD(c.op(m), c.op(v)) }

func (c x86Core) prefetch(m memory, ahead int) { PREFETCHT0(c.op(m).(Mem).Offset(ahead)) }

func (c x86Core) fill(v vec, bits uint32) {
	MOVQ(U64(bits), c.op(offset))
	VMOVQ(c.op(offset), part(v, 16))
	VPBROADCASTD(part(v, 16), c.op(v))
}

func (c x86Core) loadWords(v vec, m memory, n int) {
	[]func(...Op){VPBROADCASTD, VPBROADCASTQ}[n-1](c.op(m), c.op(v))
}

func (c x86Core) addSwapped(sum, x vec) {
	VPSHUFD(U8(0b10_11_00_01), c.op(x), c.op(x))
	c.do(add32, sum, sum, x)
}

// storeTotals adds neighbours that are ever further apart, merging two vectors each time.
func (c x86Core) storeTotals(m memory, xs []vec) {
	quarters := func(which uint8) func(...Op) {
		return func(operands ...Op) { VSHUFI32X4(append([]Op{U8(which)}, operands...)...) }
	}
	even, odd := quarters(0b10_00_10_00), quarters(0b11_01_11_01)
	rounds := [][2]func(...Op){{VPUNPCKLDQ, VPUNPCKHDQ}, {VPUNPCKLQDQ, VPUNPCKHQDQ}, {even, odd}, {even, odd}}
	if c.isa == avx2 {
		halves := func(which uint8) func(...Op) {
			return func(operands ...Op) { VPERM2I128(U8(which), operands[0], operands[1], operands[2]) }
		}
		rounds = append(rounds[:2], [2]func(...Op){halves(0x20), halves(0x31)})
	}
	for _, pick := range rounds {
		for pair := range slices.Chunk(xs, 2) {
			x, y := pair[0], pair[len(pair)-1]
			c.do(operation{x86: pick[0]}, t0, x, y)
			c.do(operation{x86: pick[1]}, x, x, y)
			c.do(add32, x, x, t0)
		}
		xs = evens(xs)
	}
	c.storePiece(m, xs[0], 32, 0)
}

func (c x86Core) storePiece(m memory, v vec, bytes, piece int) {
	switch {
	case bytes == 4: // only ever the first
		VMOVSS(part(v, 16), c.op(m))
	case bytes == 8:
		if piece >= 2 {
			VEXTRACTI128(U8(1), c.op(v), part(c.spare(), 16))
			v = c.spare()
		}
		[]func(...Op){VMOVLPS, VMOVHPS}[piece%2](part(v, 16), c.op(m))
	case piece == 0:
		VMOVUPS(part(v, bytes), c.op(m))
	case c.isa == avx2:
		VEXTRACTI128(U8(piece), c.op(v), c.op(m))
	case bytes == 16:
		VEXTRACTI32X4(U8(piece), c.op(v), c.op(m))
	default:
		VEXTRACTI64X4(U8(piece), c.op(v), c.op(m))
	}
}

func (c x86Core) widen(v vec, x any) {
	from := c.op(x)
	if half, ok := x.(vec); ok {
		from = part(half, c.bytes()/2)
	}
	VPMOVZXBW(from, c.op(v))
}

func (c x86Core) extend(v vec, m memory, size int) {
	[]func(...Op){VPMOVZXBD, VPMOVSXWD}[size-1](c.op(m), c.op(v))
}

func (c x86Core) loadPiece(v vec, m memory, bytes int) { VMOVUPS(c.op(m), part(v, bytes)) }

func (c x86Core) do(op operation, dst vec, operands ...any) {
	var all []Op
	for _, x := range slices.Backward(operands) {
		all = append(all, c.op(x))
	}
	op.x86(append(all, c.op(dst))...)
}

func (c x86Core) dot(w codeWord, sum, a vec, b any) {
	switch {
	case w == uint8Word:
		VPDPBUSD(c.op(b), c.op(a), c.op(sum))
	case w == narrowWord:
		VPMADDUBSW(c.op(b), c.op(a), c.op(c.spare()))
		c.do(add16, sum, sum, c.spare())
	case c.isa == avx512:
		VPDPWSSD(c.op(b), c.op(a), c.op(sum))
	default:
		VPMADDWD(c.op(b), c.op(a), c.op(c.spare()))
		c.do(add32, sum, sum, c.spare())
	}
}

func (c x86Core) dotWord(w codeWord, sum, a, b vec) { c.dot(w, sum, a, b) }

func (c x86Core) scale(x, factor vec, offset any) {
	VFMADD213PS(c.op(offset), c.op(factor), c.op(x))
}

// highProduct multiplies the even lanes and the odd ones apart, to 64 bits.
func (c x86Core) highProduct(xs []vec, m, carry memory) {
	odd := c.op(c.spare())
	c.load(t0, m)
	VMOVSHDUP(c.op(m), c.op(t1))
	VPBROADCASTQ(c.op(carry), c.op(t2))
	for _, x := range xs {
		even := c.op(x)
		VMOVSHDUP(even, odd)
		for i, half := range []Op{even, odd} {
			VPMULDQ(c.op(t0+vec(i)), half, half)
			VPADDQ(c.op(t2), half, half)
		}
		VSHUFPS(U8(0b11_01_11_01), odd, even, even)
		VPSHUFD(U8(0b11_01_10_00), even, even)
	}
}

func (c x86Core) lowHalves(xs []vec) {
	for pair := range slices.Chunk(xs, 2) {
		VPERMT2W(c.op(pair[len(pair)-1]), c.op(c.spare()), c.op(pair[0]))
	}
}

func (c x86Core) reorder(xs []vec) {
	c.set(offset, callOrders)
	c.load(t0, offset.at(0))
	for _, x := range xs {
		VPERMD(c.op(x), c.op(t0), c.op(x))
	}
}
