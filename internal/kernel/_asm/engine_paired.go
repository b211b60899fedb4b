package main

import "slices"

// pairedShapes leave three row registers free. With one vector, fetching is the limit.
var pairedShapes = map[isa][]shape{avx2: {{3, 2}, {4, 2}}, avx512: {{5, 2}, {4, 2}, {5, 3}, {4, 3}, {4, 4}, {3, 4}}}

func (w codeWord) add() operation {
	if w == int16Word {
		return add16
	}
	return add8
}

// paired takes the words of each row in threes: a pair and a single one. That
// is two multiplications and two additions, which keeps four units busy.
func (c *coder) paired(w codeWord, s shape) {
	weights, g, sums := c.take(2*s.vectors), c.grid(s), []vec{t2, x86Core{c.isa}.spare()}
	if c.isa == avx512 { // whose spare register holds a permutation
		sums[1] = c.take(1)[0]
	}
	second, third, left := row(5), row(6), row(7)
	ahead := c.lookAhead(row(4), s)
	fetch := func(weights []vec) {
		for word := range slices.Chunk(weights, s.vectors) {
			ahead.step()
			for j, v := range word {
				c.load(v, constants.at(j*c.bytes()))
			}
			c.plus(constants, len(word)*c.bytes())
		}
	}
	single := func(word general) {
		fetch(weights[:s.vectors])
		for i := range s.rows {
			c.loadWords(t0, row(i).by(word), 1)
			for j := range s.vectors {
				c.dot(w, g.at(i, j), t0, weights[j])
			}
		}
	}
	c.walk(entry, callRows, 2*s.rows+2, func() {
		c.set(constants, constantsParameter)
		for j := range s.vectors {
			c.load(weights[j], c.constant(g, 0, j))
		}
		c.point(row(0), srcParameter, 2*s.rows)
		for i := range s.rows {
			c.splat(t0, row(0).at(4*i))
			for j := range s.vectors {
				c.do(sub32, g.at(i, j), weights[j], t0)
			}
		}
		c.plus(constants, callHeader)
		c.pointSources(s.rows)
		// Fetching each word's offset would hold up the vectors' loads.
		c.walk(cursor, callDepth, 2, func() {
			c.set32(left, cursor.at(4))
			for _, r := range [][2]general{{second, offset}, {third, second}} {
				c.set(r[0], r[1])
				c.plus(r[0], left)
			}
			c.countDown(left, 4, func() {
				fetch(weights)
				for i := range s.rows {
					c.loadWords(t0, row(i).by(offset), 1)
					c.loadWords(t1, row(i).by(second), 1)
					for j := range s.vectors {
						c.do(w.add(), sums[0], t0, weights[j])
						c.do(w.add(), sums[1], t1, weights[s.vectors+j])
						c.dot(w, g.at(i, j), sums[0], sums[1])
					}
				}
				single(third)
				for _, r := range []general{offset, second, third} {
					c.plus(r, 4)
				}
			})
		})
		c.walkOn(cursor, func() { single(offset) })
		c.finishTile(g, nil)
		ahead.nextTile()
	})
}

// correction sums x₀x₁ over the pairs of each row, for eight rows at a time.
func (c *coder) correction(w codeWord) {
	const rows = 8
	sums, flip := c.take(rows), t2
	firsts := c.take(min(rows, c.free()))
	c.fill(flip, 0x80808080)
	c.walk(entry, callRows, 2*rows, func() {
		c.clear(sums)
		c.set(constants, constantsParameter)
		c.pointSources(rows)
		c.walk(cursor, callDepth, 2, func() {
			c.load(t0, constants.at(0))
			c.plus(constants, c.bytes())
			for top := 0; top < rows; top += len(firsts) {
				c.set32(offset, cursor.at(0))
				for i, first := range firsts {
					c.do(and, first, t0, row(top+i).by(offset))
				}
				c.set32(offset, cursor.at(4))
				for i, first := range firsts {
					var second any = row(top + i).by(offset)
					if w == uint8Word {
						c.do(xor, t1, flip, second)
						second = t1
					}
					c.dot(w, sums[top+i], first, second)
				}
			}
		})
		c.point(row(0), dstParameter, 1)
		c.storeTotals(row(0).at(0), sums)
	})
}
