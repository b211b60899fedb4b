package main

func (c *coder) copy(bytes int) {
	c.eachCopy(func(dst, src general) {
		c.loadLifted(src.at(0), bytes)
		c.storePiece(dst.at(0), t0, bytes, 0)
	})
}

// copyWide makes an int16 of each byte.
func (c *coder) copyWide(bytes int) {
	piece := min(bytes, c.bytes()/2)
	c.eachCopy(func(dst, src general) {
		for at := 0; at < bytes; at += piece {
			c.loadLifted(src.at(at), piece)
			c.widen(t0, t0)
			c.storePiece(dst.at(2*at), t0, 2*piece, 0)
		}
	})
}

// eachCopy runs body for each entry, with the call's lift in t1.
func (c *coder) eachCopy(body func(dst, src general)) {
	dst, src := row(1), row(2)
	c.splat(t1, callLift)
	c.set(src, srcParameter)
	c.set(dst, dstParameter)
	c.walk(entry, callRows, 2, func() {
		c.set32(row(0), entry.at(4))
		c.plus(row(0), dst)
		c.plus(offset, src)
		body(row(0), offset)
	})
}

// loadLifted loads t0 with so many bytes plus t1. It loads few more, since a whole vector would often span two lines.
func (c *coder) loadLifted(m memory, bytes int) {
	c.loadPiece(t0, m, max(bytes, 16))
	c.do(add8, t0, t0, t1)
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
