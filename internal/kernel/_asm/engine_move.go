package main

func (c *coder) copy(bytes int) {
	c.lifted(bytes, func(dst memory) { c.storePiece(dst, t0, bytes, 0) })
}

func (c *coder) copyWide() {
	c.lifted(c.bytes()/2, func(dst memory) {
		c.widen(t0, t0)
		c.store(dst, t0)
	})
}

// lifted has so many of each entry's bytes stored from t0, with the call's lift added.
func (c *coder) lifted(bytes int, store func(dst memory)) {
	src, dst := row(1), row(2)
	c.splat(t1, callLift)
	c.set(src, srcParameter)
	c.set(dst, dstParameter)
	c.walk(entry, callRows, 2, func() {
		c.set32(row(0), entry.at(4))
		c.plus(row(0), dst)
		c.loadPiece(t0, src.by(offset), max(bytes, 16)) // since a whole vector would often span two lines
		c.do(add8, t0, t0, t1)
		store(row(0).at(0))
	})
}

// shuffle makes 16 bytes by each entry's pattern, which engine.plainShuffle describes.
func (c *coder) shuffle() {
	const pick, distance, indices = 32, 8, 16 // the bytes of a pick, and the offsets of its parts
	src, dst, from, result := row(0), row(1), row(2), t2
	c.walk(entry, callRows, 3, func() {
		c.point(src, srcParameter, 0)
		c.point(dst, dstParameter, 1)
		c.point(cursor, constantsParameter, 2)
		c.loadPiece(result, cursor.at(0), 16)
		c.plus(cursor, 16)
		c.walk(cursor, cursor, pick/4, func() {
			c.set(from, cursor.at(distance))
			c.loadPiece(t0, src.by(from), 16)
			c.loadPiece(t1, cursor.at(indices), 16)
			c.do(pickBytes, t0, t0, t1)
			c.do(add8, result, result, t0)
		})
		c.storePiece(dst.at(0), result, 16, 0)
	})
}
