package main

import "fmt"

// A core emits the microkernels of engine.kernelSet. They need every register, so
// unlike a sweep they name their own.
type core interface {
	// enter starts a function with the signature of engine.microkernel.
	enter(name string)
	leave()
	label(name string)
	jump(label string)
	// unlessNegative jumps if r ≥ 0, and unlessFlag if the call lacks the flag.
	unlessNegative(r general, label string)
	unlessFlag(flag int, label string)

	// set and plus take a general, a parameter or 64 bits of memory; plus also an int.
	set(r general, x any)
	plus(r general, x any)
	set32(r general, m memory)

	// load takes a vec or memory.
	load(v vec, x any)
	store(m memory, v vec)
	// prefetch asks for the line that lies so many bytes after m.
	prefetch(m memory, ahead int)
	// storePiece stores one of the pieces of so many bytes that v consists of.
	storePiece(m memory, v vec, bytes, piece int)
	// splat and fill put 32 bits in every lane, and widen makes 16 bits of each byte in
	// the low half of a vec or in memory.
	splat(v vec, m memory)
	fill(v vec, bits uint32)
	widen(v vec, x any)
	// extend loads a lane from each element of a size: an unsigned byte, or an int16.
	extend(v vec, m memory, size int)
	// loadPiece loads 16 bytes or more, and leaves anything in the rest of v.
	loadPiece(v vec, m memory, bytes int)
	// do takes vecs, of which the last may be memory or the count of a shift.
	do(op operation, dst vec, operands ...any)

	// dot adds the products of the words of a and b to sum. loadWords fetches one
	// word or two for dotWord, which uses them in turn for every lane.
	dot(w codeWord, sum, a vec, b any)
	loadWords(v vec, m memory, n int)
	dotWord(w codeWord, sum, a, b vec)
	// addSwapped adds to each lane of sum its neighbour in x, and overwrites x.
	addSwapped(sum, x vec)
	// storeTotals stores the sum of the lanes of each of eight vectors, and overwrites them.
	storeTotals(m memory, xs []vec)
	// scale sets x to the float32 x×factor + offset, with one rounding.
	scale(x, factor vec, offset any)
	// highProduct sets each x to (x×m + carry) >> 32. It overwrites the temporaries.
	highProduct(xs []vec, m, carry memory)
	// reorder puts in order the bytes that two rounds of packing left in each x.
	reorder(xs []vec)
	// lowHalves is halve by pack32, but takes the low 16 bits of each lane.
	lowHalves(xs []vec)
}

type (
	general   int // one of 13 registers
	vec       int // a vector register; the last one is the core's own
	parameter int // the offset of a microkernel's pointer argument
)

// The temporaries are the first vector registers.
const t0, t1, t2, temporaries vec = 0, 1, 2, 3

const (
	callParameter, dstParameter, srcParameter, constantsParameter parameter = 0, 8, 32, 56

	microkernelSignature = "(c *byte, dst, src, constants []byte)"
	microkernelBytes     = 80
)

// The general registers. Those from firstRow point to rows of operands.
const (
	theCall general = iota
	entry           // the current one of the call's rows
	cursor          // in the call's depth
	offset
	constants
	firstRow
	stack = firstRow + 8 // on x86 only
)

// A memory is the place base + index + disp. It has an index or a displacement.
type memory struct {
	base, index general // no index is theCall
	disp        int
}

func (r general) at(disp int) memory      { return memory{base: r, disp: disp} }
func (r general) by(index general) memory { return memory{base: r, index: index} }

func row(i int) general { return firstRow + general(i) }

// The fields of engine.arguments.
var (
	callRows      = theCall.at(0)
	callDepth     = theCall.at(24)
	callSrcStride = theCall.at(48)
	callDstStride = theCall.at(56)
	callCount     = theCall.at(64)
	callHeader    = theCall.at(72)
	callCarry     = theCall.at(80)
	callFlags     = theCall.at(88)
	callZero      = theCall.at(92)
	callTop       = theCall.at(96)
	callLift      = theCall.at(100)
	callInverse   = theCall.at(104)
	callShift     = theCall.at(108)
	callOrders    = theCall.at(112)
	callOnes      = theCall.at(120)
	callAhead     = theCall.at(128)
)

// The bits of engine.arguments's flags.
const (
	flagCodes = iota
	flagFloat
	flagFull
	flagShort
	flagTrim
	flagExcept
	flagEven
	flagAdjacent
	flagInOrder
	flagLift
	flagDivide
	flagBytes
	flagSubtract
)

// A coder describes one microkernel.
type coder struct {
	core
	isa
	taken  vec
	labels int
	asides []func() // code for after the microkernel's end
}

// take returns n vector registers that are not in use.
func (c *coder) take(n int) []vec {
	all := make([]vec, n)
	for i := range all {
		all[i] = temporaries + c.taken
		c.taken++
	}
	if c.free() < 0 {
		panic("a microkernel needs too many vector registers")
	}
	return all
}

func (c *coder) free() int { return c.registers() - 1 - int(temporaries+c.taken) }

func (c *coder) clear(xs []vec) {
	for _, x := range xs {
		c.do(xor, x, x, x)
	}
}

func (c *coder) newLabel(name string) string {
	c.labels++
	return fmt.Sprint(name, c.labels)
}

// when emits the first body for calls with the flag, and any second for the others.
// That one is set aside, so that the first runs without a jump.
func (c *coder) when(flag int, bodies ...func()) {
	end := c.newLabel("end")
	otherwise := end
	if len(bodies) > 1 {
		otherwise = c.newLabel("otherwise")
		c.asides = append(c.asides, func() {
			c.label(otherwise)
			bodies[1]()
			c.jump(end)
		})
	}
	c.unlessFlag(flag, otherwise)
	bodies[0]()
	c.label(end)
}

// walk runs body while r steps through a table of int32, so many at a time, up
// to the negative one that ends it. The offset register has the first of them.
func (c *coder) walk(r general, table any, step int, body func()) {
	loop := c.newLabel("loop")
	c.set(r, table)
	c.set32(offset, r.at(0))
	c.label(loop)
	body()
	c.plus(r, 4*step)
	c.set32(offset, r.at(0))
	c.unlessNegative(offset, loop)
}

// walkOn is walk, one at a time, for the table after the one that r has ended. It may be empty.
func (c *coder) walkOn(r general, body func()) {
	loop, next := c.newLabel("loop"), c.newLabel("next")
	c.label(next)
	c.plus(r, 4)
	c.set32(offset, r.at(0))
	c.unlessNegative(offset, loop)
	c.asides = append(c.asides, func() {
		c.label(loop)
		body()
		c.jump(next)
	})
}

// countDown runs body once for each step in r, which is positive.
func (c *coder) countDown(r general, step int, body func()) {
	loop := c.newLabel("loop")
	c.plus(r, -step)
	c.label(loop)
	body()
	c.plus(r, -step)
	c.unlessNegative(r, loop)
}

// point sets r to the parameter plus number i of the current entry.
func (c *coder) point(r general, p parameter, i int) {
	c.set32(r, entry.at(4*i))
	c.plus(r, p)
}

// pointRows is point for n row registers, from every other number after the first.
func (c *coder) pointRows(n int, p parameter, first int) {
	c.set(offset, p)
	for i := range n {
		c.set32(row(i), entry.at(8*i+4*first))
		c.plus(row(i), offset)
	}
}

// pointSources points the row registers to the inputs of a tile.
func (c *coder) pointSources(n int) {
	if n == 1 {
		c.point(row(0), srcParameter, 0)
		return
	}
	c.when(flagEven, func() {
		c.point(row(0), srcParameter, 0)
		c.fan(n, callSrcStride)
	}, func() { c.pointRows(n, srcParameter, 0) })
}

// fan sets the rest of n row registers from the first, each a stride further on.
func (c *coder) fan(n int, stride memory) {
	c.set(offset, stride)
	for i := range n - 1 {
		c.set(row(i+1), row(i))
		c.plus(row(i+1), offset)
	}
}
