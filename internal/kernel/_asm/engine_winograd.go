package main

// winogradIn applies engine.winogradInput to six vectors. from and to are the
// bytes of an element before and after.
func (c *coder) winogradIn(from, to int) {
	d, lift := c.take(6), c.take(1)[0]
	plus, minus := add16, sub16
	double := func(dst, x vec, times int) { c.do(left16, dst, x, times) }
	if to == 1 {
		plus, minus = add8, sub8
		double = func(dst, x vec, times int) {
			for range times {
				c.do(add8, dst, x, x)
				x = dst
			}
		}
		c.splat(lift, callLift)
	}
	src, dst, stride, base := row(6), row(7), cursor, constants
	put := func(i int, op operation, x, y vec) {
		c.do(op, t2, x, y)
		c.store(row(i).by(dst), t2)
	}
	c.set(row(0), dstParameter)
	c.fan(6, callDstStride)
	c.set(stride, callSrcStride)
	c.set(base, srcParameter)
	c.walk(entry, callRows, 2, func() {
		c.set(src, base)
		c.plus(src, offset)
		c.set32(dst, entry.at(4))
		for _, v := range d {
			if from < to {
				c.widen(v, src.at(0))
			} else {
				c.load(v, src.at(0))
			}
			c.plus(src, stride)
		}
		if to == 1 { // each result has exactly one of these
			c.do(plus, d[4], d[4], lift)
			c.do(plus, d[5], d[5], lift)
		}
		c.do(minus, t0, d[4], d[2])
		c.do(minus, t1, d[0], d[2])
		double(t1, t1, 2)
		put(0, plus, t1, t0)

		c.do(minus, t1, d[3], d[1])
		double(t1, t1, 1)
		put(3, plus, t0, t1)
		put(4, minus, t0, t1)
		double(t1, t1, 1)
		c.do(minus, t0, d[5], d[3])
		put(5, minus, t0, t1)

		double(t0, d[2], 2)
		c.do(minus, t0, d[4], t0)
		double(t1, d[1], 2)
		c.do(minus, t1, d[3], t1)
		put(1, plus, t0, t1)
		put(2, minus, t0, t1)
	})
}

// winogradOut is a tile whose four rows are engine.winogradOutput times six rows of sums.
func (c *coder) winogradOut(vectors int) {
	g := c.grid(shape{4, vectors})
	c.walk(entry, callRows, 2*g.rows, func() {
		c.point(row(0), srcParameter, 0)
		c.fan(6, callSrcStride)
		for j := range vectors {
			y, m := g.column(j), func(i int) memory { return row(i).at(j * c.bytes()) }
			butterfly := func(sum, difference vec, i int) {
				c.load(t0, m(i))
				c.load(t1, m(i+1))
				c.do(add32, sum, t0, t1)
				c.do(sub32, difference, t0, t1)
			}
			butterfly(y[0], y[1], 1)
			butterfly(y[2], y[3], 3)
			c.do(left, y[0], y[0], 2)
			c.do(left, t0, y[2], 2)
			c.do(add32, t1, y[2], m(0))
			c.do(add32, y[2], y[0], t0)
			c.do(add32, y[0], y[0], t1)
			c.do(add32, t0, y[3], y[3])
			c.do(add32, y[3], y[1], m(5))
			c.do(add32, y[3], y[3], t0)
			c.do(left, y[3], y[3], 2)
			c.do(left, y[1], y[1], 2)
			c.do(add32, y[1], y[1], t0)
		}
		c.finishTile(g, func() {
			c.when(flagDivide, func() {
				c.eachWith(mul32, g.sums, callInverse)
				c.eachWith(rightSigned, g.sums, callShift)
				for j := range vectors {
					c.each(add32, g.column(j), c.constant(g, 0, j))
				}
			})
		})
	})
}
