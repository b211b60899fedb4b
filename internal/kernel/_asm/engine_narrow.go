package main

import "github.com/mmcloughlin/avo/build"

// narrowWord is four bytes whose products are summed in two halves of 16 bits. That
// doubles the pace of AVX2, which has no instruction that sums bytes in 32.
const narrowWord codeWord = "narrowWord"

// begin sets the sums to the starts, which are vectors or memory and repeat.
// Narrow sums get theirs at the end.
func (c *coder) begin(w codeWord, sums []vec, starts []any) {
	for i, sum := range sums {
		switch {
		case w == narrowWord:
			c.clear(sums[i : i+1])
		case i < len(starts):
			c.load(sum, starts[i])
		default:
			c.load(sum, sums[i%len(starts)])
		}
	}
}

// end joins the halves of narrow sums, and adds their starts.
func (c *coder) end(w codeWord, sums []vec, starts []any) {
	if w != narrowWord {
		return
	}
	c.splat(t0, callOnes)
	for i, sum := range sums {
		c.do(operation{x86: build.VPMADDWD}, sum, sum, t0)
		c.do(add32, sum, sum, starts[i%len(starts)])
	}
}

// dotScaled multiplies narrow words, and adds the two halves to a sum of 32 bits, each times its factor.
func (c *coder) dotScaled(sum, a vec, b, factors any) {
	spare := x86Core{c.isa}.spare()
	c.do(operation{x86: build.VPMADDUBSW}, spare, a, b)
	c.dot(int16Word, sum, spare, factors)
}

// furtherSegments adds to the sums those of each further table in the depth, which
// end completes. The sums so far wait on the stack.
func (c *coder) furtherSegments(sums []vec, step func(), end func(starts []any)) {
	var waiting []any
	for range sums {
		waiting = append(waiting, stack.at(build.AllocLocal(c.bytes()).Disp))
	}
	c.walkOn(cursor, func() {
		for i, sum := range sums {
			c.store(waiting[i].(memory), sum)
		}
		c.clear(sums)
		c.walk(cursor, cursor, 1, step)
		end(waiting)
	})
}

// bytePairs is a product of one row and int16 words, with two weights in each element:
//
//	element = 256×high + low, and element << 8 = 256×low in 16 bits.
//
// It sums the products with both of those, and separates Σ x×high and Σ x×low at the end.
func (c *coder) bytePairs() {
	g := c.grid(shape{1, 8})
	both, low := g.sums[:4], g.sums[4:]
	step := func() {
		c.loadWords(t0, row(0).by(offset), 1)
		for j := range both {
			c.load(t1, constants.at(j*c.bytes()))
			c.dot(int16Word, both[j], t0, t1)
			c.do(left16, t1, t1, 8)
			c.dot(int16Word, low[j], t0, t1)
		}
		c.plus(constants, len(both)*c.bytes())
	}
	end := func(starts []any) {
		for j := range both {
			c.do(rightSignedFixed, low[j], low[j], 8)
			c.do(sub32, both[j], both[j], low[j])
			c.do(rightSignedFixed, both[j], both[j], 8)
		}
		for j, sum := range g.sums {
			c.do(add32, sum, sum, starts[j])
		}
	}
	c.walk(entry, callRows, 2, func() {
		c.clear(g.sums)
		c.set(constants, constantsParameter)
		c.plus(constants, callHeader)
		c.pointSources(1)
		c.walk(cursor, callDepth, 1, step)
		c.set(offset, constantsParameter)
		end(c.vectorsAt(offset, g.vectors))
		c.furtherSegments(g.sums, step, end)
		c.finishTile(g, nil)
	})
}
