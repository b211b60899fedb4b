package main

import "slices"

// finishTile stores a grid's sums or, after prepare, their codes. It stores the
// last row first, so that a row which is not wanted can share an earlier one's place.
func (c *coder) finishTile(g grid, prepare func()) {
	c.pointRows(g.rows, dstParameter, 1)
	c.when(flagCodes, func() {
		c.set(constants, constantsParameter)
		prepare()
		packed := c.codes(g)
		if g.vectors%4 != 0 { // else the columns were interleaved beforehand
			c.reorder(packed)
		}
		for end := len(g.sums); end > 0; {
			// The longest piece of one row that a single store can take.
			n := 4
			for end%n != 0 || (end-n)/g.vectors != (end-1)/g.vectors {
				n /= 2
			}
			end -= n
			c.storePiece(row(end/g.vectors).at(end%g.vectors*c.lanes), packed[end/4], n*c.lanes, end%4/n)
		}
	}, func() {
		for n, sum := range g.sums {
			c.store(row(n/g.vectors).at(n%g.vectors*c.bytes()), sum)
		}
	})
}

// codes applies the constants of a kernel.Requantizer to the sums, and returns
// the bytes to store: a vector for each four, interleaved by packing.
func (c *coder) codes(g grid) []vec {
	columns := func(f func(sums []vec, row func(int) memory)) func() {
		return func() {
			for j := range g.vectors {
				f(g.column(j), func(r int) memory { return c.constant(g, r, j) })
			}
		}
	}
	const factor, offset = 1, 2
	const pre, multiplier, half, sign, shift = 1, 2, 3, 4, 5
	c.when(flagFloat, func() {
		columns(func(sums []vec, row func(int) memory) {
			c.load(t0, row(factor))
			if len(sums) == 1 {
				c.scale(sums[0], t0, row(offset))
				return
			}
			c.load(t1, row(offset))
			for _, x := range sums {
				c.scale(x, t0, t1)
			}
		})()
		saturate := func() {
			c.eachWith(sub32, g.sums, callZero)
			c.halve(pack32, g.sums)
		}
		if c.isa == avx2 { // which has nothing faster
			saturate()
		} else {
			c.when(flagShort, func() { c.lowHalves(g.sums) }, saturate)
		}
	}, func() {
		c.when(flagFull, columns(func(sums []vec, row func(int) memory) { c.each(mul32, sums, row(pre)) }))
		columns(func(sums []vec, row func(int) memory) { c.highProduct(sums, row(multiplier), callCarry) })()
		c.when(flagFull, columns(func(sums []vec, row func(int) memory) {
			c.load(t0, row(sign))
			for _, x := range sums {
				c.do(rightBy, t1, x, t0)
				c.do(sub32, x, x, t1)
			}
		}))
		columns(func(sums []vec, row func(int) memory) {
			c.each(add32, sums, row(half))
			c.each(rightSigned, sums, row(shift))
		})()
		c.addZero(g.sums)
	})
	return c.toBytes(g.sums)
}

// each applies op to each x and the vector m, and eachWith to the 32 bits at m.
func (c *coder) each(op operation, xs []vec, m memory) {
	c.load(t0, m)
	c.inPlace(op, xs)
}

func (c *coder) eachWith(op operation, xs []vec, m memory) {
	c.splat(t0, m)
	c.inPlace(op, xs)
}

func (c *coder) inPlace(op operation, xs []vec) {
	for _, x := range xs {
		c.do(op, x, x, t0)
	}
}

// halve packs each pair of vectors into the first.
func (c *coder) halve(op operation, xs []vec) {
	for pair := range slices.Chunk(xs, 2) {
		c.do(op, pair[0], pair[0], pair[len(pair)-1])
	}
}

// evens returns the vectors that halve leaves its results in.
func evens(xs []vec) (firsts []vec) {
	for pair := range slices.Chunk(xs, 2) {
		firsts = append(firsts, pair[0])
	}
	return firsts
}

// addZero packs rescaled sums to 16 bits, and adds the call's zero.
func (c *coder) addZero(sums []vec) {
	c.halve(pack32, sums)
	c.eachWith(addSaturated16, evens(sums), callZero)
}

// toBytes finishes the packing of sums that have been halved once.
func (c *coder) toBytes(sums []vec) []vec {
	c.halve(packUnsigned16, evens(sums))
	bytes := evens(evens(sums))
	c.trim(bytes)
	return bytes
}

func (c *coder) trim(bytes []vec) {
	c.when(flagTrim, func() {
		c.eachWith(smallerUnsigned8, bytes, callTop)
		c.eachWith(add8, bytes, callLift)
	})
}
