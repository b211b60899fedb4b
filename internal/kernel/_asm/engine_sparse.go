package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// sparse interleaves the listed rows of weights four at a time, as lanewise does its inputs.
func (c *coder) sparse(vectors int) {
	g, q, inputs := c.grid(shape{1, vectors}), c.take(4), c.take(1)[0]
	values, weights := row(4), row(5)
	c.set(entry, callRows)
	c.set(constants, constantsParameter)
	c.begin(uint8Word, g.sums, c.vectorsAt(constants, vectors))
	c.plus(constants, callHeader)
	c.set(values, srcParameter)
	c.plus(values, callSrcStride)
	c.walk(cursor, srcParameter, 4, func() {
		c.loadWords(inputs, values.at(0), 1)
		c.plus(values, 4)
		c.set(row(0), offset)
		for i := 1; i < 4; i++ {
			c.set32(row(i), cursor.at(4*i))
		}
		c.set(weights, constants)
		for j := 0; j < vectors; j += 4 {
			c.quads(q, weights.by(row(0)), weights.by(row(1)), weights.by(row(2)), weights.by(row(3)))
			c.plus(weights, c.bytes())
			for i, v := range q {
				c.dot(uint8Word, g.sums[j+i], inputs, v)
			}
		}
	})
	c.finishTile(g, nil)
}

// nonzeros is for AVX-512, which can compress a vector.
func (c *coder) nonzeros() {
	x, k := x86Core{c.isa}, c.take(3)
	zero, offsets, step := k[0], k[1], k[2]
	src, list, values, left, found := row(0), row(1), row(2), row(3), row(4)
	listed := Mem{Base: generals[list], Index: generals[found], Scale: 4}
	c.set(constants, constantsParameter)
	for i, v := range k {
		c.load(v, constants.at(i*c.bytes()))
	}
	c.set(src, srcParameter)
	c.set(list, dstParameter)
	c.set(values, list)
	c.plus(values, callDstStride)
	c.set(left, callCount)
	XORQ(x.op(found), x.op(found))
	c.countDown(left, c.lanes, func() {
		c.do(uint8To32, t0, src.at(0))
		c.plus(src, c.lanes)
		c.do(sub8, t0, t0, zero)
		VPTESTMD(x.op(t0), x.op(t0), reg.K1)
		VPCOMPRESSD_Z(x.op(t0), reg.K1, x.op(t0))
		VPCOMPRESSD_Z(x.op(offsets), reg.K1, x.op(t1))
		VPMOVDB(x.op(t0), x.op(values.by(found)))
		VMOVUPS(x.op(t1), listed)
		KMOVW(reg.K1, reg.EDX)
		POPCNTL(reg.EDX, reg.EDX)
		ADDQ(reg.RDX, x.op(found))
		c.do(add32, offsets, offsets, step)
	})
	c.clear([]vec{t0})
	c.storePiece(values.by(found), t0, 4, 0)
	VMOVUPS(part(t0, 16), listed)
	ORQ(U8(3), x.op(found))
	MOVL(I32(-1), listed.Offset(4))
}
