package main

import (
	"fmt"
	"slices"
	"strings"
)

// A shape is the rows and the vectors of sums that a tile keeps in registers.
type shape struct{ rows, vectors int }

var (
	int16Word, uint8Word, int8Word = word{name: "Int16"}, word{name: "Uint8"}, word{name: "Int8"}

	codeWords   = map[isa][]word{avx2: {int16Word}, avx512: {int16Word, uint8Word}, neonISA: {int16Word, int8Word}}
	roomyShapes = []shape{{8, 1}, {1, 1}, {8, 2}, {4, 2}, {1, 2}, {8, 3}, {4, 3}, {1, 3}, {6, 4}, {4, 4}, {3, 4}, {1, 4}, {1, 8}}
	codeShapes  = map[isa][]shape{avx2: {{8, 1}, {1, 1}, {6, 2}, {4, 2}, {1, 2}, {1, 4}}, avx512: roomyShapes, neonISA: roomyShapes}
)

// eachRoutine emits an instruction set's kernel.codeKernels, and lists them in
// paths. Each equals the plain routine of the same name in the kernel package.
func eachRoutine(paths *strings.Builder, v isa, target core) {
	emit := func(name string, describe func(c *coder)) string {
		name += "_" + v.name
		c := &coder{core: target, isa: v}
		c.enter(name)
		describe(c)
		c.leave()
		for i := 0; i < len(c.asides); i++ { // which may add more
			c.asides[i]()
		}
		return name
	}
	list := func(format string, args ...any) { fmt.Fprintf(paths, format+"\n", args...) }

	list("codes: codeKernels{\nlanes: %d,\nplanar: %t,\nwords: [words]wordKernels{", v.lanes, v == neonISA)
	widest := 0
	for _, w := range codeWords[v] {
		list("%s: {\nproducts: []codeTile{", w.name)
		for _, s := range codeShapes[v] {
			list("{%d, %d, %s},", s.rows, s.vectors, emit(fmt.Sprintf("product%dx%d_%s", s.rows, s.vectors, w.name), func(c *coder) { c.product(w, s, 1) }))
			if s.rows > 1 {
				widest = max(widest, s.vectors)
			}
		}
		list("},")
		if v == avx512 { // other vectors are so short that layers of one are rare
			list("crossed: codeTile{8, 1, %s},", emit("crossed_"+w.name, func(c *coder) { c.product(w, shape{8, 2}, 2) }))
		}
		if w.name != "Int16" || v != avx512 {
			list("lanewise: %s,", emit("lanewise_"+w.name, func(c *coder) { c.lanewise(w) }))
		}
		if w.name != "Int16" {
			list("slide: [2]routine{%s, %s},", emit("slide1_"+w.name, func(c *coder) { c.slide(w, 1) }), emit("slide2_"+w.name, func(c *coder) { c.slide(w, 2) }))
		}
		list("},")
	}
	list("},\ngather: []routine{")
	for vectors := 1; vectors <= widest; vectors++ {
		list("%s,", emit(fmt.Sprint("gather", vectors), func(c *coder) { c.gather(vectors) }))
	}
	list("},\ncopy: [3]routine{")
	for _, quarters := range []int{4, 2, 1} {
		list("%s,", emit(fmt.Sprint("copy", quarters), func(c *coder) { c.copy(quarters) }))
	}
	list("},\nwiden: %s,", emit("widen", (*coder).copyWide))
	list("largest: %s,", emit("largest", (*coder).largest))
	list("add: %s,", emit("add", (*coder).add))
	for _, sizes := range [][2]int{{1, 1}, {1, 2}, {2, 2}} {
		name := fmt.Sprintf("spread%dTo%d", 8*sizes[0], 8*sizes[1])
		list("%s: %s,", name, emit(name, func(c *coder) { c.spread(sizes[0], sizes[1]) }))
	}
	list("},")
}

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

// product takes so many words of each row at a time. With two, it is kernel.wordKernels.crossed.
func (c *coder) product(w word, s shape, words int) {
	// Registers permitting, inputs are fetched early, for processors that run in order.
	inputs, weights := []vec{t0}, []vec{t1, t2}
	if c.registers() > 16 {
		inputs, weights = []vec{t0, t1, t2}, nil
	}
	weights = append(weights, c.take(max(s.vectors-len(weights), 0))...)
	g := c.grid(s)
	c.set(ahead, constantsParameter)
	c.plus(ahead, callAhead)
	c.walk(entry, callRows, 2*s.rows, func() {
		c.set(constants, constantsParameter)
		for j := range s.vectors {
			if first := g.at(0, j); j%words == 0 {
				c.load(first, c.constant(g, 0, j))
			} else {
				c.do(xor, first, first, first)
			}
			for _, sum := range g.column(j)[1:] {
				c.load(sum, g.at(0, j))
			}
		}
		c.plus(constants, callHeader)
		c.pointRows(s.rows, srcParameter, 0)
		c.walk(cursor, callDepth, 1, func() {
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
			if s.rows > 1 {
				c.prefetch(ahead.at(0))
				c.plus(ahead, callPace)
			}
		})
		result := g
		if words == 2 {
			result = grid{shape{s.rows, 1}, g.column(0)}
			for i, sum := range result.sums {
				c.addSwapped(sum, g.at(i, 1))
			}
		}
		c.finishTile(result, func() {})
	})
}

// finishTile stores a grid's sums or, after prepare, their codes. It stores the
// last row first, so that a row which is not wanted can share an earlier one's place.
func (c *coder) finishTile(g grid, prepare func()) {
	c.pointRows(g.rows, dstParameter, 1)
	c.when(flagCodes, func() {
		c.set(constants, constantsParameter)
		prepare()
		c.rescale(g)
		packed := c.pack(g.sums)
		c.reorder(packed, callOrder)
		for end := len(g.sums); end > 0; {
			// The longest piece of one row that a single store can take.
			n := 4
			for end%n != 0 || (end-n)/g.vectors != (end-1)/g.vectors {
				n /= 2
			}
			end -= n
			c.storeQuarters(row(end/g.vectors).at(end%g.vectors*c.lanes), packed[end/4], end%4, n)
		}
	}, func() {
		for n, sum := range g.sums {
			c.store(row(n/g.vectors).at(n%g.vectors*c.bytes()), sum)
		}
	})
}

// rescale applies the constants of a kernel.Requantizer to the sums.
func (c *coder) rescale(g grid) {
	columns := func(f func(sums []vec, row func(int) memory)) func() {
		return func() {
			for j := range g.vectors {
				f(g.column(j), func(r int) memory { return c.constant(g, r, j) })
			}
		}
	}
	const factor, offset = 1, 2
	const pre, multiplier, half, sign, shift = 1, 2, 3, 4, 5
	c.when(flagFloat, columns(func(sums []vec, row func(int) memory) {
		c.load(t0, row(factor))
		c.load(t1, row(offset))
		for _, x := range sums {
			c.scale(x, t0, t1)
		}
	}), func() {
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
	})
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

// pack saturates rescaled sums to the bytes that are stored, four vectors to one.
func (c *coder) pack(sums []vec) []vec {
	halve := func(op operation, xs []vec) (packed []vec) {
		for pair := range slices.Chunk(xs, 2) {
			c.do(op, pair[0], pair[0], pair[len(pair)-1])
			packed = append(packed, pair[0])
		}
		return packed
	}
	halves := halve(pack32, sums)
	c.when(flagZero, func() { c.eachWith(addSaturated16, halves, callZero) })
	bytes := halve(packUnsigned16, halves)
	c.trim(bytes)
	return bytes
}

func (c *coder) trim(bytes []vec) {
	c.when(flagTrim, func() {
		c.eachWith(smallerUnsigned8, bytes, callTop)
		c.eachWith(add8, bytes, callLift)
	})
}
