package main

// The microkernels in this file read two vectors of int16, for as many codes as a vector has bytes.

// lanewiseWide is lanewise, whose words are the int16 of two taps.
func (c *coder) lanewiseWide() {
	g, q := c.grid(shape{1, 4}), c.take(2)
	src, dst, weights := row(4), row(5), row(6)
	c.walk(entry, callRows, 3, func() {
		c.point(src, srcParameter, 0)
		c.point(dst, dstParameter, 1)
		c.point(constants, constantsParameter, 2)
		c.begin(int16Word, g.sums, c.vectorsAt(constants, g.vectors))
		c.set(weights, constants)
		c.plus(weights, callHeader)
		c.walk(cursor, callDepth, 2, func() {
			for tap := range 2 {
				c.set32(row(tap), cursor.at(4*tap))
				c.plus(row(tap), src)
			}
			for half := range 2 {
				c.load(t0, row(0).at(half*c.bytes()))
				c.load(t1, row(1).at(half*c.bytes()))
				for i, interleave := range []operation{lowPairs16, highPairs16} {
					c.do(interleave, q[i], t0, t1)
					c.dot(int16Word, g.sums[2*half+i], q[i], weights.at((2*half+i)*c.bytes()))
				}
			}
			c.plus(weights, 4*c.bytes())
		})
		c.codes(g, func(packed []vec) {
			c.reorder(packed)
			c.storeAll(dst, packed)
		}, func(packed []vec) { c.storeAll(dst, packed) })
	})
}

func (c *coder) largestWide() {
	results := c.take(2)
	c.walk(entry, callRows, 2, func() {
		c.point(row(0), srcParameter, 0)
		c.point(row(1), dstParameter, 1)
		c.set(row(2), row(0))
		c.plus(row(2), c.bytes())
		for _, result := range results {
			c.splat(result, callLift)
		}
		c.walk(cursor, callDepth, 1, func() {
			c.do(larger16, results[0], results[0], row(0).by(offset))
			c.do(larger16, results[1], results[1], row(2).by(offset))
		})
		c.trimWide(results)
		c.storeAll(row(1), results)
	})
}

// storeAll stores vectors one after another.
func (c *coder) storeAll(dst general, xs []vec) {
	for i, x := range xs {
		c.store(dst.at(i*c.bytes()), x)
	}
}
