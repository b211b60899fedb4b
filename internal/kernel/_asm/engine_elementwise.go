package main

import "github.com/mmcloughlin/avo/build"

// The microkernels in this file take the same element of each operand.

// The registers that point to the operands and to the result.
const firstOperand, secondOperand, destination = firstRow, firstRow + 1, firstRow + 2

// stream runs body, which advances the pointers, for each vector of an entry's dstStride codes.
func (c *coder) stream(body func()) {
	left := row(4)
	c.walk(entry, callRows, 3, func() {
		c.point(firstOperand, srcParameter, 0)
		c.point(secondOperand, srcParameter, 2)
		c.plus(secondOperand, callSrcStride)
		c.point(destination, dstParameter, 1)
		c.set(left, callDstStride)
		c.countDown(left, c.bytes(), body)
	})
}

// The rows of an elementwise microkernel's constants, after those of a header.
const (
	rowFlips, rowZeros  = 6, 8 // one for each operand
	rowFactor, rowCarry = 10, 11
	rowAlignment        = rowCarry // a header, whose first row has no other use
)

// A combination makes sums from the codes of two operands, in the place of the first.
type combination struct {
	name    string
	combine func(c *coder, x, y grid)
}

// combinations are in the order of engine.Combination.
var combinations = []combination{
	{"rescale", nil},
	{"product", func(c *coder, x, y grid) {
		c.pairwise(mul32, x, y)
		c.each(smaller32, x.sums, c.constant(x, rowFactor, 0))
	}},
	{"alignedSum", func(c *coder, x, y grid) {
		c.each(mul32, x.sums, c.constant(x, rowFactor, 0))
		c.rescale(y, rowAlignment, c.constant(y, rowCarry, 0), func(body func()) { body() })
		c.when(flagSubtract, func() { c.pairwise(sub32, x, y) }, func() { c.pairwise(add32, x, y) })
	}},
	{"larger", func(c *coder, x, y grid) { c.pairwise(larger32, x, y) }},
	{"smaller", func(c *coder, x, y grid) { c.pairwise(smaller32, x, y) }},
}

func (c *coder) pairwise(op operation, x, y grid) {
	for i, v := range x.sums {
		c.do(op, v, v, y.sums[i])
	}
}

// elementwise combines operands whose elements have size bytes, and requantizes.
func (c *coder) elementwise(k combination, size int) {
	x, y := c.grid(shape{4, 1}), c.grid(shape{4, 1})
	load := func(g grid, operand int) {
		for i, v := range g.sums {
			c.extend(v, row(operand).at(i*c.lanes*size), size)
		}
		c.plus(row(operand), c.bytes()*size)
		if size == 1 {
			c.each(xor, g.sums, c.constant(g, rowFlips+operand, 0))
			c.each(sub32, g.sums, c.constant(g, rowZeros+operand, 0))
		}
	}
	store := func(packed []vec) {
		c.reorder(packed)
		c.storeAll(destination, packed)
		c.plus(destination, len(packed)*c.bytes())
	}
	c.set(constants, constantsParameter)
	c.stream(func() {
		load(x, 0)
		if k.combine != nil {
			load(y, 1)
			k.combine(c, x, y)
		}
		c.each(add32, x.sums, constants.at(0))
		c.codes(x, store, store)
	})
}

// lookUp picks from each 16 entries of the table in turn. An index past them must give zero,
// which on x86 takes the top bit.
func (c *coder) lookUp() {
	k := c.take(3)
	index, sixteen, raise := k[0], k[1], k[2]
	c.fill(sixteen, 0x10101010)
	c.fill(raise, 0x70707070)
	c.set(constants, constantsParameter)
	entries := c.keep(c.vectorsAt(constants, 16))
	c.stream(func() {
		c.load(index, firstOperand.at(0))
		c.clear([]vec{t2})
		for _, part := range entries {
			table, kept := part.(vec)
			if !kept {
				table = t1
				c.load(table, part)
			}
			indices := index
			if c.isa != neonISA {
				indices = t0
				c.do(operation{x86: build.VPADDUSB}, indices, index, raise)
			}
			c.do(pickBytes, t0, table, indices)
			c.do(or, t2, t2, t0)
			c.do(sub8, index, index, sixteen)
		}
		c.store(destination.at(0), t2)
		c.plus(firstOperand, c.bytes())
		c.plus(destination, c.bytes())
	})
}
