package main

// The microkernels in this file make a vector of codes from vectors of codes. They
// interleave those into four vectors of words, and packing undoes that order.

// quads interleaves three or four vectors of bytes. The second of three comes again as the fourth.
func (c *coder) quads(q []vec, taps ...memory) {
	c.load(t0, taps[0])
	c.load(t1, taps[1])
	c.do(low8, q[0], t0, t1)
	c.do(high8, q[2], t0, t1)
	c.load(t2, taps[2])
	if len(taps) == 4 {
		c.load(t1, taps[3])
	}
	c.do(low8, t0, t2, t1)
	c.do(high8, t1, t2, t1)
	for i, second := range []vec{t0, t1} {
		c.do(high16, q[2*i+1], q[2*i], second)
		c.do(low16, q[2*i], q[2*i], second)
	}
}

// pairs interleaves the bytes of t0 and t1 as Int16 words.
func (c *coder) pairs(q []vec, zero vec) {
	c.do(lowPairs, q[0], t0, t1)
	c.do(highPairs, q[2], t0, t1)
	for i := 0; i < 4; i += 2 {
		c.do(high8, q[i+1], q[i], zero)
		c.do(low8, q[i], q[i], zero)
	}
}

func (c *coder) zero() vec {
	zero := c.take(1)
	c.clear(zero)
	return zero[0]
}

func (c *coder) lanewise(w codeWord) {
	g, q, zero := c.grid(shape{1, 4}), c.take(4), c.zero()
	src, dst, weights := row(4), row(5), row(6)
	taps := []memory{src.by(row(0)), src.by(row(1)), src.by(row(2)), src.by(row(3))}
	if w == int16Word {
		taps = taps[:2]
	}
	c.walk(entry, callRows, 3, func() {
		c.point(src, srcParameter, 0)
		c.point(dst, dstParameter, 1)
		c.point(constants, constantsParameter, 2)
		c.begin(w, g.sums, c.vectorsAt(constants, g.vectors))
		c.set(weights, constants)
		c.plus(weights, callHeader)
		c.walk(cursor, callDepth, len(taps), func() {
			for i := range taps {
				c.set32(row(i), cursor.at(4*i))
			}
			if len(taps) == 4 {
				c.quads(q, taps...)
			} else {
				c.load(t0, taps[0])
				c.load(t1, taps[1])
				c.pairs(q, zero)
			}
			for j, sum := range g.sums {
				c.dot(w, sum, q[j], weights.at(j*c.bytes()))
			}
			c.plus(weights, 4*c.bytes())
		})
		c.end(w, g.sums, c.vectorsAt(constants, g.vectors))
		c.storeLanewise(g, dst)
	})
}

// storeLanewise stores the codes of sums that were interleaved from bytes.
func (c *coder) storeLanewise(g grid, dst general) {
	c.codes(g, func(packed []vec) { c.store(dst.at(0), packed[0]) }, func(packed []vec) {
		for piece := range 2 * c.bytes() / 16 {
			c.storePiece(dst.at(16*piece), packed[piece%2], 16, piece/2)
		}
	})
}

// slide keeps in registers the interleaved rows that the next result down will
// need and, if there is room, the weights. It multiplies bytes, whatever the word.
func (c *coder) slide(w codeWord, stride int) {
	g, upper, lower := c.grid(shape{1, 4}), c.take(4), c.take(4)
	var start, weights []any
	src, dst, left, srcStride, dstStride := row(3), row(4), row(5), row(6), row(7)
	next := func(q []vec) {
		c.quads(q, src.by(row(0)), src.by(row(1)), src.by(row(2)))
		c.prefetch(src.by(row(2)), c.bytes()) // for the next strip, since the processor does not see it coming
		c.plus(src, srcStride)
	}
	multiply := func(q []vec, y int) {
		for j, sum := range g.sums {
			if w == int16Word { // whose weights are each an engine.factoredRow
				c.dotScaled(sum, q[j], cursor.at((8*y+j)*c.bytes()), cursor.at((8*y+4+j)*c.bytes()))
			} else {
				c.dot(w, sum, q[j], weights[4*y+j])
			}
		}
	}
	c.set(srcStride, callSrcStride)
	c.set(dstStride, callDstStride)
	c.set(cursor, callDepth)
	for i := range 3 {
		c.set32(row(i), cursor.at(4*i))
	}
	c.walk(entry, callRows, 3, func() {
		c.point(src, srcParameter, 0)
		c.point(dst, dstParameter, 1)
		c.point(constants, constantsParameter, 2)
		c.set(cursor, constants)
		c.plus(cursor, callHeader)
		start, weights = c.keep(c.vectorsAt(constants, g.vectors)), c.keep(c.vectorsAt(cursor, 12))
		next(upper)
		if stride == 1 {
			next(lower)
		}
		c.set(left, callCount)
		c.countDown(left, 1, func() {
			c.begin(w, g.sums, start)
			multiply(upper, 0)
			if stride == 1 {
				multiply(lower, 1)
				for j := range upper {
					c.load(upper[j], lower[j])
				}
				next(lower)
				multiply(lower, 2)
			} else {
				next(lower)
				multiply(lower, 1)
				next(upper)
				multiply(upper, 2)
			}
			c.end(w, g.sums, start)
			c.storeLanewise(g, dst)
			c.plus(dst, dstStride)
		})
	})
}

// keep returns registers loaded with the places, or the places if there is no room.
func (c *coder) keep(places []any) (kept []any) {
	if c.free() < len(places) {
		return places
	}
	for i, v := range c.take(len(places)) {
		c.load(v, places[i])
		kept = append(kept, v)
	}
	return kept
}

func (c *coder) largest() {
	k := c.take(3)
	lift, least, result := k[0], k[1], k[2:]
	c.set(constants, constantsParameter)
	c.load(lift, constants.at(0))
	c.load(least, constants.at(c.bytes()))
	c.walk(entry, callRows, 2, func() {
		c.point(row(0), srcParameter, 0)
		c.point(row(1), dstParameter, 1)
		c.load(result[0], least)
		c.walk(cursor, callDepth, 1, func() {
			c.do(add8, t0, lift, row(0).by(offset))
			c.inPlace(largerUnsigned8, result)
		})
		c.trim(result)
		c.store(row(1).at(0), result[0])
	})
}
