package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// sparse interleaves the listed rows of weights four at a time, as lanewise does its inputs.
func (c *coder) sparse(vectors int) {
	g, q := c.grid(shape{1, vectors}), c.take(4)
	values, weights := row(4), row(5)
	c.set(entry, callRows)
	c.set(constants, constantsParameter)
	c.begin(uint8Word, g.sums, c.vectorsAt(constants, vectors))
	c.plus(constants, callHeader)
	c.set(values, srcParameter)
	c.plus(values, callSrcStride)
	c.walk(cursor, srcParameter, 4, func() {
		c.set(row(0), offset)
		for i := 1; i < 4; i++ {
			c.set32(row(i), cursor.at(4*i))
		}
		c.set(weights, constants)
		for j := 0; j < vectors; j += 4 {
			c.quads(q, weights.by(row(0)), weights.by(row(1)), weights.by(row(2)), weights.by(row(3)))
			c.plus(weights, c.bytes())
			c.loadWords(t0, values.at(0), 1)
			if c.isa == avx2 {
				c.splat(t1, callOnes)
			}
			for i, v := range q {
				if c.isa == avx2 {
					c.dotScaled(g.sums[j+i], t0, v, t1)
				} else {
					c.dot(uint8Word, g.sums[j+i], t0, v)
				}
			}
		}
		c.plus(values, 4)
	})
	c.finishTile(g, nil)
}

// The registers of nonzeros: the inputs, the two lists, and how many are left to read and were found.
const (
	listInputs = firstRow + iota
	listOffsets
	listValues
	listLeft
	listFound
)

// nonzeros is for x86. With AVX2 it lists a value above 128 twice, as 128 and as the
// rest, so that sparse can sum two products in 16 bits.
func (c *coder) nonzeros() {
	x, k := x86Core{c.isa}, c.take(4)
	zero, offsets, step, limit := k[0], k[1], k[2], k[3]
	listed := Mem{Base: generals[listOffsets], Index: generals[listFound], Scale: 4}
	// pass lists the inputs that pick takes from t0. That stores their values,
	// puts their offsets in t1, and sets a bit of DX for each.
	pass := func(pick func()) {
		c.load(offsets, constants.at(c.bytes()))
		c.set(listInputs, srcParameter)
		c.set(listLeft, callCount)
		c.countDown(listLeft, c.lanes, func() {
			c.loadPiece(t0, listInputs.at(0), 16)
			c.plus(listInputs, c.lanes)
			c.do(sub8, t0, t0, zero)
			pick()
			VMOVUPS(x.op(t1), listed)
			POPCNTL(reg.EDX, reg.EDX)
			ADDQ(reg.RDX, x.op(listFound))
			c.do(add32, offsets, offsets, step)
		})
	}
	c.set(constants, constantsParameter)
	VPBROADCASTB(x.op(constants.at(0)), x.op(zero))
	c.load(step, constants.at(2*c.bytes()))
	c.set(listOffsets, dstParameter)
	c.set(listValues, listOffsets)
	c.plus(listValues, callDstStride)
	XORQ(x.op(listFound), x.op(listFound))
	if c.isa == avx512 {
		pass(func() { c.compress(offsets) })
	} else {
		c.fill(limit, 0x80808080)
		LEAQ(setBits(), x.op(cursor))
		for _, op := range []operation{smallerUnsigned8, {x86: VPSUBUSB}} {
			pass(func() {
				c.do(op, t0, t0, limit)
				c.compressByTable(offsets)
			})
		}
	}
	c.clear([]vec{t0})
	c.storePiece(listValues.by(listFound), t0, 4, 0)
	VMOVUPS(part(t0, 16), listed)
	ORQ(U8(3), x.op(listFound))
	MOVL(I32(-1), listed.Offset(4))
}

// compress picks the bytes of t0 that are not zero, with AVX-512.
func (c *coder) compress(offsets vec) {
	x := x86Core{c.isa}
	VPMOVZXBD(part(t0, 16), x.op(t0))
	VPTESTMD(x.op(t0), x.op(t0), reg.K1)
	VPCOMPRESSD_Z(x.op(t0), reg.K1, x.op(t0))
	VPCOMPRESSD_Z(x.op(offsets), reg.K1, x.op(t1))
	VPMOVDB(x.op(t0), x.op(listValues.by(listFound)))
	KMOVW(reg.K1, reg.EDX)
}

// compressByTable is compress for AVX2. The cursor points to [setBits].
func (c *coder) compressByTable(offsets vec) {
	x := x86Core{c.isa}
	c.clear([]vec{t1})
	VPCMPEQB(part(t0, 16), part(t1, 16), part(t1, 16))
	VPMOVMSKB(part(t1, 16), reg.EDX)
	NOTL(reg.EDX)
	MOVBLZX(reg.DL, reg.EDX)
	VMOVQ(Mem{Base: generals[cursor], Index: reg.RDX, Scale: 8}, part(t1, 16))
	c.do(pickBytes, t0, t0, t1)
	c.storePiece(listValues.by(listFound), t0, 8, 0)
	VPMOVZXBD(part(t1, 16), x.op(t1))
	VPERMD(x.op(offsets), x.op(t1), x.op(t1))
}

// setBits emits a table of 8 bytes for each byte, which list the places of its ones.
func setBits() Mem {
	table := GLOBL("setBits", RODATA|NOPTR)
	for mask := range 256 {
		var places uint64
		for bit := 7; bit >= 0; bit-- {
			if mask>>bit&1 != 0 {
				places = places<<8 | uint64(bit)
			}
		}
		DATA(8*mask, U64(places))
	}
	return table
}
