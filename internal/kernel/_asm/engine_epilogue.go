package main

import "slices"

// finishTile stores a grid's sums or, after prepare, their codes.
func (c *coder) finishTile(g grid, prepare func()) {
	c.when(flagCodes, func() {
		c.set(constants, constantsParameter)
		if prepare != nil {
			prepare()
		}
		c.codes(g, func(packed []vec) {
			if g.vectors%4 != 0 { // else the columns were interleaved beforehand
				c.reorder(packed)
			} else if prepare != nil {
				c.when(flagInOrder, func() { c.reorder(packed) })
			}
			c.storeCodes(g, packed, 1)
		}, func(packed []vec) {
			c.reorder(packed)
			c.storeCodes(g, packed, 2)
		})
	}, func() {
		c.storeRows(g.shape, func(s shape) {
			for n, sum := range slices.Backward(g.sums) {
				c.store(row(n/s.vectors).at(n%s.vectors*c.bytes()), sum)
			}
		})
	})
}

// storeCodes stores a grid's codes, which have size bytes each and are in order.
func (c *coder) storeCodes(g grid, packed []vec, size int) {
	together, bytes := 4/size, c.lanes*size // the vectors of sums in one of codes, and the bytes that each gives
	c.storeRows(g.shape, func(s shape) {
		for end := len(g.sums); end > 0; {
			// The longest piece of one row that a single store can take.
			n := together
			for end%n != 0 || (end-n)/s.vectors != (end-1)/s.vectors {
				n /= 2
			}
			end -= n
			c.storePiece(row(end/s.vectors).at(end%s.vectors*bytes), packed[end/together], n*bytes, end%together/n)
		}
	})
}

// storeRows has a tile stored in its shape, or as one row if its rows are adjacent. The
// last must go first, so that a row which is not wanted can share an earlier one's place.
func (c *coder) storeRows(s shape, store func(shape)) {
	apart := func() {
		c.pointRows(s.rows, dstParameter, 1)
		store(s)
	}
	if s.rows == 1 {
		apart()
		return
	}
	c.when(flagAdjacent, func() {
		c.point(row(0), dstParameter, 1)
		store(shape{1, s.rows * s.vectors})
	}, apart)
}

// codes applies the constants of an engine.Requantizer to the sums, and has the codes stored:
// as bytes, a vector for each four, or as int16, a vector for each two. Packing has interleaved them.
func (c *coder) codes(g grid, storeBytes, storeWide func(packed []vec)) {
	c.when(flagFloat, func() {
		const factor, offset = 1, 2
		for j := range g.vectors {
			c.load(t0, c.constant(g, factor, j))
			if g.rows == 1 {
				c.scale(g.at(0, j), t0, c.constant(g, offset, j))
				continue
			}
			c.load(t1, c.constant(g, offset, j))
			for _, x := range g.column(j) {
				c.scale(x, t0, t1)
			}
		}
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
		c.rescale(g, 0, callCarry, func(body func()) { c.when(flagFull, body) })
		c.halve(pack32, g.sums)
		c.eachWith(addSaturated16, evens(g.sums), callZero)
	})
	c.when(flagBytes, func() { storeBytes(c.toBytes(g.sums)) }, func() {
		c.trimWide(evens(g.sums))
		storeWide(evens(g.sums))
	})
}

// rescale applies an engine.Rescaling, whose header starts at a row of the constants.
// ifFull emits the steps that only some need.
func (c *coder) rescale(g grid, header int, carry memory, ifFull func(body func())) {
	const pre, multiplier, half, sign, shift = 1, 2, 3, 4, 5
	columns := func(f func(sums []vec, row func(int) memory)) func() {
		return func() {
			for j := range g.vectors {
				f(g.column(j), func(r int) memory { return c.constant(g, header+r, j) })
			}
		}
	}
	ifFull(columns(func(sums []vec, row func(int) memory) { c.each(mul32, sums, row(pre)) }))
	columns(func(sums []vec, row func(int) memory) { c.highProduct(sums, row(multiplier), carry) })()
	ifFull(columns(func(sums []vec, row func(int) memory) {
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

// trimWide keeps int16 within the call's limits, of which lift is the lower.
func (c *coder) trimWide(codes []vec) {
	c.when(flagTrim, func() {
		c.eachWith(larger16, codes, callLift)
		c.eachWith(smaller16, codes, callTop)
	})
}
