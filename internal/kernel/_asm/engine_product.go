package main

import "github.com/mmcloughlin/avo/build"

// A grid is the sums of a tile, row by row.
type grid struct {
	shape
	sums []vec
}

func (c *coder) grid(s shape) grid { return grid{s, c.take(s.rows * s.vectors)} }

func (g grid) at(i, j int) vec { return g.sums[i*g.vectors+j] }

func (g grid) column(j int) (sums []vec) {
	for i := range g.rows {
		sums = append(sums, g.at(i, j))
	}
	return sums
}

// constant returns vector j of a row of the constants, for a grid's columns.
func (c *coder) constant(g grid, row, j int) memory {
	return constants.at((row*g.vectors + j) * c.bytes())
}

// vectorsAt returns the places of n vectors that follow each other.
func (c *coder) vectorsAt(base general, n int) (places []any) {
	for j := range n {
		places = append(places, base.at(j*c.bytes()))
	}
	return places
}

// product emits a tile that multiplies the words at each row's depth by a panel. It
// fetches one word of a row at a time or, for engine.wordKernels.crossed, two.
func (c *coder) product(w codeWord, s shape, words int) {
	// Registers permitting, inputs are fetched early, for processors that run in order.
	inputs, weights := []vec{t0}, []vec{t1, t2}
	if c.registers() > 16 {
		inputs, weights = []vec{t0, t1, t2}, nil
	}
	streams := s.rows == 1 && c.isa == avx2 // each weight is used once, so it needs no register
	if !streams {
		weights = append(weights, c.take(max(s.vectors-len(weights), 0))...)
	}
	g, ahead := c.grid(s), c.lookAhead(row(7), s)
	step := func() {
		ahead.step()
		for j := range s.vectors {
			c.load(weights[j], c.constant(g, 0, j))
		}
		for i := range s.rows + len(inputs) {
			input := inputs[i%len(inputs)]
			for j := 0; j < s.vectors && i >= len(inputs); j++ {
				c.dotWord(w, g.at(i-len(inputs), j), input, weights[j])
			}
			if i < s.rows {
				c.loadWords(input, row(i).by(offset), words)
			}
		}
		c.plus(constants, s.vectors*c.bytes())
	}
	if streams {
		step = func() {
			c.loadWords(t0, row(0).by(offset), 1)
			for j, sum := range g.sums {
				c.dot(w, sum, t0, c.constant(g, 0, j))
			}
			c.plus(constants, s.vectors*c.bytes())
		}
	}
	c.walk(entry, callRows, 2*s.rows, func() {
		c.set(constants, constantsParameter)
		if words == 2 {
			c.begin(w, g.column(0), []any{constants.at(0)})
			c.clear(g.column(1))
		} else {
			c.begin(w, g.sums, c.vectorsAt(constants, g.vectors))
		}
		c.plus(constants, callHeader)
		c.pointSources(s.rows)
		c.walk(cursor, callDepth, 1, step)
		if w == narrowWord {
			c.set(offset, constantsParameter)
			c.end(w, g.sums, c.vectorsAt(offset, g.vectors))
			c.furtherSegments(g.sums, step, func(starts []any) { c.end(w, g.sums, starts) })
		}
		result := g
		if words == 2 {
			result = grid{shape{s.rows, 1}, g.column(0)}
			for i, sum := range result.sums {
				c.addSwapped(sum, g.at(i, 1))
			}
		}
		c.finishTile(result, nil)
		ahead.nextTile()
	})
}

// nibbles is a product of one row with two weights in each byte. It moves each
// to the high half, which multiplies it by 16, and divides the sums at the end.
func (c *coder) nibbles(w codeWord) {
	g, mask := c.grid(shape{1, 8}), c.take(1)[0]
	c.fill(mask, 0xf0f0f0f0)
	c.walk(entry, callRows, 2, func() {
		c.clear(g.sums)
		c.set(constants, constantsParameter)
		c.plus(constants, callHeader)
		c.pointSources(1)
		c.walk(cursor, callDepth, 1, func() {
			c.loadWords(t0, row(0).by(offset), 1)
			for j := range 4 {
				c.load(t1, c.constant(g, 0, j))
				c.do(left, t2, t1, 4)
				for half, t := range []vec{t1, t2} {
					c.do(and, t, t, mask)
					c.dotWord(w, g.sums[4*half+j], t0, t)
				}
			}
			c.plus(constants, 4*c.bytes())
		})
		c.set(constants, constantsParameter)
		for j, sum := range g.sums {
			c.do(rightSignedFixed, sum, sum, 4)
			c.do(add32, sum, sum, c.constant(g, 0, j))
		}
		c.finishTile(g, nil)
	})
}

// A lookahead prefetches the weights of the next call, which follow this one's, to the second-level
// cache. A step asks for one line, and each tile for the line after those of the tile before.
type lookahead struct {
	*coder
	distance general
}

// lookAhead returns one that uses the register, or does nothing if a tile of that shape needs it for a row.
func (c *coder) lookAhead(r general, s shape) lookahead {
	if r < row(s.rows) || c.isa == neonISA || s.rows == 1 {
		return lookahead{}
	}
	c.set(r, callAhead)
	return lookahead{c, r}
}

func (l lookahead) step() {
	if l.coder != nil {
		build.PREFETCHT1(x86Core{l.isa}.op(constants.by(l.distance)))
	}
}

func (l lookahead) nextTile() {
	if l.coder != nil {
		l.plus(l.distance, 64)
	}
}
