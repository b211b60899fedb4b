package main

import (
	"fmt"
	"strings"
)

// A shape is the rows and the vectors of sums that a tile keeps in registers.
type shape struct{ rows, vectors int }

func (s shape) String() string { return fmt.Sprintf("%dx%d", s.rows, s.vectors) }

// A codeWord is the name of an engine.wordType.
type codeWord string

const int16Word, uint8Word, int8Word codeWord = "int16Word", "uint8Word", "int8Word"

var (
	codeWords = map[isa][]codeWord{
		avx2:    {int16Word, narrowWord},
		avx512:  {int16Word, uint8Word},
		neonISA: {int16Word, int8Word},
	}
	// The tiles that fit in 16 vector registers, and in 32.
	shapes16 = []shape{{8, 1}, {1, 1}, {6, 2}, {5, 2}, {4, 2}, {1, 2}, {1, 8}}
	shapes32 = []shape{
		{8, 1}, {1, 1}, {8, 2}, {4, 2}, {1, 2}, {8, 3}, {4, 3}, {1, 3}, {6, 4}, {4, 4}, {3, 4}, {2, 4}, {1, 4}, {1, 8},
	}
	codeShapes = map[isa][]shape{avx2: shapes16, avx512: shapes32, neonISA: shapes32}
)

// A catalog emits an instruction set's microkernels, and writes the Go value that lists them.
// Each equals the plain microkernel in the same field of engine.plainKernels.
type catalog struct {
	isa
	target core
	source strings.Builder
}

// emit writes one microkernel, and returns its symbol.
func (k *catalog) emit(name string, describe func(c *coder)) string {
	name += "_" + k.name
	c := &coder{core: k.target, isa: k.isa}
	c.enter(name)
	describe(c)
	c.leave()
	for i := 0; i < len(c.asides); i++ { // an aside may add more
		c.asides[i]()
	}
	return name
}

func (k *catalog) line(format string, args ...any) { fmt.Fprintf(&k.source, format+"\n", args...) }

// element emits a microkernel as the next of a list.
func (k *catalog) element(name string, describe func(c *coder)) {
	k.line("%s,", k.emit(name, describe))
}

// field emits a microkernel as the field of its name.
func (k *catalog) field(name string, describe func(c *coder)) {
	k.line("%s: %s,", name, k.emit(name, describe))
}

// tiles emits a field with a tile of each shape.
func (k *catalog) tiles(field string, w codeWord, shapes []shape, describe func(c *coder, s shape)) {
	k.line("%s: []tile{", field)
	for _, s := range shapes {
		symbol := k.emit(fmt.Sprintf("%s%v_%s", field, s, w), func(c *coder) { describe(c, s) })
		k.line("{%d, %d, %s},", s.rows, s.vectors, symbol)
	}
	k.line("},")
}

// engineKernelSet emits the microkernels, and returns their engine.kernelSet.
func engineKernelSet(v isa, a assembler) string {
	k := &catalog{isa: v, target: a.core()}
	fastest := int16Word
	if v == avx512 {
		fastest = uint8Word
	}
	k.line("lanes: %d,\nword: %s,\nplanar: %t,", v.lanes, fastest, v == neonISA)
	k.line("words: [wordTypes]wordKernels{")
	for _, w := range codeWords[v] {
		k.line("%s: {", w)
		k.wordKernels(w)
		k.line("},")
	}
	k.line("},")

	widest := 0
	for _, s := range codeShapes[v] {
		if s.rows > 1 {
			widest = max(widest, s.vectors)
		}
	}
	k.line("winogradOut: []microkernel{")
	for vectors := 1; vectors <= widest; vectors++ {
		k.element(fmt.Sprint("winogradOut", vectors), func(c *coder) { c.winogradOut(vectors) })
	}
	k.line("},\ncopy: []microkernel{")
	for bytes := v.bytes(); bytes >= 4; bytes /= 2 {
		k.element(fmt.Sprint("copy", bytes), func(c *coder) { c.copy(bytes) })
	}
	k.line("},\nwiden: []microkernel{")
	for bytes := v.bytes(); bytes >= 4; bytes /= 2 {
		k.element(fmt.Sprint("widen", bytes), func(c *coder) { c.copyWide(bytes) })
	}
	k.line("},")
	if v != neonISA {
		k.field("nonzeros", (*coder).nonzeros)
		k.line("sparse: []microkernel{")
		k.element("sparse4", func(c *coder) { c.sparse(4) })
		k.element("sparse8", func(c *coder) { c.sparse(8) })
		k.line("},")
	}
	k.field("largest", (*coder).largest)
	k.field("largestWide", (*coder).largestWide)
	k.field("lanewiseWide", (*coder).lanewiseWide)
	k.field("add", (*coder).add)
	k.field("lookUp", (*coder).lookUp)
	k.field("shuffle", (*coder).shuffle)
	k.line("elementwise: [combinations][2]microkernel{")
	for _, combination := range combinations {
		k.line("{")
		for size := 1; size <= 2; size++ {
			k.element(fmt.Sprint(combination.name, 8*size), func(c *coder) { c.elementwise(combination, size) })
		}
		k.line("},")
	}
	k.line("},")
	k.field("winogradIn8To8", func(c *coder) { c.winogradIn(1, 1) })
	k.field("winogradIn8To16", func(c *coder) { c.winogradIn(1, 2) })
	k.field("winogradIn16To16", func(c *coder) { c.winogradIn(2, 2) })
	return "kernelSet{\n" + k.source.String() + "}"
}

// wordKernels emits the fields of an engine.wordKernels.
func (k *catalog) wordKernels(w codeWord) {
	suffix := "_" + string(w)
	k.tiles("products", w, codeShapes[k.isa], func(c *coder, s shape) { c.product(w, s, 1) })
	if k.isa == avx512 { // other vectors are so short that few layers fit in one
		k.tiles("crossed", w, []shape{{8, 1}, {1, 1}}, func(c *coder, s shape) { c.product(w, shape{s.rows, 2}, 2) })
	}
	if k.isa != neonISA && w != narrowWord {
		k.line("correction: %s,", k.emit("correction"+suffix, func(c *coder) { c.correction(w) }))
		k.tiles("paired", w, pairedShapes[k.isa], func(c *coder, s shape) { c.paired(w, s) })
	}
	if w != int16Word || k.isa != avx512 {
		k.line("lanewise: %s,", k.emit("lanewise"+suffix, func(c *coder) { c.lanewise(w) }))
	}
	switch {
	case w == int16Word && k.isa == avx2:
		k.line("packed: tile{1, 8, %s},", k.emit("bytePairs", (*coder).bytePairs))
	case w == uint8Word || w == int8Word:
		k.line("packed: tile{1, 8, %s},", k.emit("nibbles"+suffix, func(c *coder) { c.nibbles(w) }))
	}
	if w != int16Word || k.isa == avx2 {
		k.line("slide: [2]microkernel{")
		k.element("slide1"+suffix, func(c *coder) { c.slide(w, 1) })
		k.element("slide2"+suffix, func(c *coder) { c.slide(w, 2) })
		k.line("},")
	}
}
