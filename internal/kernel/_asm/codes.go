package main

import (
	"fmt"
	"strings"
)

// A shape is the rows and the vectors of sums that a tile keeps in registers.
type shape struct{ rows, vectors int }

// A codeWord is the name of a kernel.Word of integers.
type codeWord string

const int16Word, uint8Word, int8Word codeWord = "Int16", "Uint8", "Int8"

var (
	codeWords   = map[isa][]codeWord{avx2: {int16Word, narrowWord}, avx512: {int16Word, uint8Word}, neonISA: {int16Word, int8Word}}
	roomyShapes = []shape{{8, 1}, {1, 1}, {8, 2}, {4, 2}, {1, 2}, {8, 3}, {4, 3}, {1, 3}, {6, 4}, {4, 4}, {3, 4}, {2, 4}, {1, 4}, {1, 8}}
	codeShapes  = map[isa][]shape{avx2: {{8, 1}, {1, 1}, {6, 2}, {4, 2}, {1, 2}, {1, 8}}, avx512: roomyShapes, neonISA: roomyShapes}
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
		list("%s: {\nproducts: []codeTile{", w)
		for _, s := range codeShapes[v] {
			list("{%d, %d, %s},", s.rows, s.vectors, emit(fmt.Sprintf("product%dx%d_%s", s.rows, s.vectors, w), func(c *coder) { c.product(w, s, 1) }))
			if s.rows > 1 {
				widest = max(widest, s.vectors)
			}
		}
		list("},")
		if v == avx512 { // other vectors are so short that layers of one are rare
			list("crossed: []codeTile{")
			for _, rows := range []int{8, 1} {
				list("{%d, 1, %s},", rows, emit(fmt.Sprintf("crossed%d_%s", rows, w), func(c *coder) { c.product(w, shape{rows, 2}, 2) }))
			}
			list("},")
			list("excess: %s,\npaired: []codeTile{", emit("excess_"+string(w), func(c *coder) { c.excess(w) }))
			for _, s := range pairedShapes {
				list("{%d, %d, %s},", s.rows, s.vectors, emit(fmt.Sprintf("paired%dx%d_%s", s.rows, s.vectors, w), func(c *coder) { c.paired(w, s) }))
			}
			list("},")
		}
		if w != int16Word || v != avx512 {
			list("lanewise: %s,", emit("lanewise_"+string(w), func(c *coder) { c.lanewise(w) }))
		}
		if w == int16Word && v == avx2 {
			list("packed: codeTile{1, 8, %s},", emit("bytePairs", (*coder).bytePairs))
		} else if w != int16Word && w != narrowWord {
			list("packed: codeTile{1, 8, %s},", emit("nibbles_"+string(w), func(c *coder) { c.nibbles(w) }))
		}
		if w != int16Word {
			list("slide: [2]routine{%s, %s},", emit("slide1_"+string(w), func(c *coder) { c.slide(w, 1) }), emit("slide2_"+string(w), func(c *coder) { c.slide(w, 2) }))
		}
		list("},")
	}
	list("},\ngather: []routine{")
	for vectors := 1; vectors <= widest; vectors++ {
		list("%s,", emit(fmt.Sprint("gather", vectors), func(c *coder) { c.gather(vectors) }))
	}
	list("},\ncopy: []routine{")
	for bytes := v.bytes(); bytes >= 4; bytes /= 2 {
		list("%s,", emit(fmt.Sprint("copy", bytes), func(c *coder) { c.copy(bytes) }))
	}
	list("},\nwiden: %s,", emit("widen", (*coder).copyWide))
	if v == avx512 {
		list("nonzeros: %s,", emit("nonzeros", (*coder).nonzeros))
		list("sparse: []routine{%s, %s},", emit("sparse4", func(c *coder) { c.sparse(4) }), emit("sparse8", func(c *coder) { c.sparse(8) }))
	}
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

// vectorsAt returns the places of n vectors that follow each other.
func (c *coder) vectorsAt(base general, n int) (places []any) {
	for j := range n {
		places = append(places, base.at(j*c.bytes()))
	}
	return places
}

// product takes so many words of each row at a time. With two, it is kernel.wordKernels.crossed.
func (c *coder) product(w codeWord, s shape, words int) {
	// Registers permitting, inputs are fetched early, for processors that run in order.
	inputs, weights := []vec{t0}, []vec{t1, t2}
	if c.registers() > 16 {
		inputs, weights = []vec{t0, t1, t2}, nil
	}
	streams := s.rows == 1 && c.isa == avx2 // whose weights are used once, and need no registers
	if !streams {
		weights = append(weights, c.take(max(s.vectors-len(weights), 0))...)
	}
	g := c.grid(s)
	step := func() {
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
	})
}

// nibbles multiplies each weight in the high half of a byte, and so by 16.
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
