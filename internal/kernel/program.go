package kernel

import (
	"cmp"
	"math"
	"runtime"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Program is the calls that compute images from each other, with every offset
// and constant worked out beforehand. Once built, it is safe for concurrent
// use, each user with a [Runner] of their own.
type Program struct {
	*codeKernels
	word    Word // for products of codes
	threads int
	grains  [grains]int // the least time of a part, from the finest to one that never shares
	times   [grains]int // of the longest parts of all steps
	steps   []step
	settled int // the step from which the reserved memory is as the steps so far leave it

	size      int           // of its memory
	bordered  []Image       // whose borders never change
	pool      []Image       // that are free, the last freed last
	scratches map[int]Image // by part

	slab   []byte // the room for more constants
	packed int    // bytes of constants so far
	tables map[string][]int32
}

// A CodeOp computes an image from others.
type CodeOp interface {
	// Frame returns the frame that spares the op a copy of its input.
	Frame() Frame
	emit(p *Program, y Image, x []Image) Image
}

// NewProgram returns an empty program. The first bytes of its memory are
// reserved for the caller, and it expects about so many weights.
func NewProgram(reserved, weights int) *Program {
	p := &Program{
		codeKernels: &active.codes, word: IntegerWord(),
		threads: runtime.GOMAXPROCS(0), grains: [grains]int{1 << 9, 1 << 12, 1 << 15, math.MaxInt},
		size: roundUp(reserved, parallel.CacheLine), scratches: map[int]Image{},
		slab: parallel.Make[byte](weights + weights/2), tables: map[string][]int32{},
	}
	if active.lanes == 0 { // plain Go, which has no tiles to name its word
		p.word = Uint8
	}
	return p
}

// Append adds an op to the program, and returns its result. That is y if y is
// [Image.At] a place, and otherwise new, and in y's frame where the op can do so.
func (p *Program) Append(op CodeOp, y Image, x ...Image) Image {
	const widestBorder = 32 // beyond which those of several readers could join to a vast one
	if max(y.pad[0][0], y.pad[0][1], y.pad[1][0], y.pad[1][1]) > widestBorder {
		y.Frame = Frame{}
	}
	y.needs = needs{}
	result := op.emit(p, y, x)
	if y.placed && result.borrowed {
		p.copyImage(y, result)
		p.Release(result)
		result = y
	}
	if result.made = len(p.steps); y.placed {
		p.settled = result.made
	}
	return result
}

// Release says that no later op reads the image.
func (p *Program) Release(m Image) {
	if m.borrowed {
		m.idleFrom = len(p.steps)
		p.pool = append(p.pool, m)
	}
}

// Len returns the number of steps so far.
func (p *Program) Len() int { return len(p.steps) }

// newMemory returns memory for the program to run in.
func (p *Program) newMemory() []byte {
	memory := parallel.Make[byte](p.size + parallel.Slack)
	for _, m := range p.bordered {
		if region := memory[m.at:][:m.bytes()]; m.size == 2 {
			shapes.Fill(parallel.View[int16](region), int16(m.Zero+m.lift))
		} else {
			shapes.Fill(region, byte(m.Zero+m.lift))
		}
	}
	return memory
}

// place gives an arranged image memory. One with a border shares only with its
// like, so that the border is filled once and for all.
func (p *Program) place(m Image) Image {
	m.placed, m.borrowed = true, true
	// Narrow codes lie in the middle of a byte, with room for sums on either side.
	lo, hi := m.span()
	if m.lift = -lo; p.word != Int16 {
		m.lift += p.word.limits().lo + (256-(hi-lo))/2
	}
	for i, free := range slices.Backward(p.pool) {
		if free.suits(m) && (!m.eager || free.idleFrom <= p.stretch(len(p.steps)-1, 0)) {
			p.pool = slices.Delete(p.pool, i, i+1)
			m.at, m.room, m.idleFrom = free.at, free.room, free.idleFrom
			return m
		}
	}
	if m = p.extend(m, m.bytes()); m.bordered() {
		p.bordered = append(p.bordered, m)
	}
	return m
}

// scratch returns the place of so many bytes that a part can use within a step.
func (p *Program) scratch(part, bytes int) int {
	if p.scratches[part].room < bytes {
		const gap = 16 << 10 // beyond which a core does not prefetch what another is writing
		p.size += gap
		p.scratches[part] = p.extend(Image{}, bytes)
		p.size += gap
	}
	return p.scratches[part].at
}

// extend gives m so many bytes of new memory.
func (p *Program) extend(m Image, bytes int) Image {
	m.at, m.room, m.idleFrom = p.size, roundUp(bytes, parallel.CacheLine), 0
	p.size += m.room + parallel.CacheLine
	return m
}

// constants returns n zeros. They follow the last ones where they can, so that
// a run reads them as one stream.
func (p *Program) constants(n int) []byte {
	padded := roundUp(n, parallel.CacheLine)
	if len(p.slab) < padded {
		p.slab = parallel.Make[byte](max(padded, min(p.packed, 1<<24)))
	}
	block := p.slab[:n]
	p.slab, p.packed = p.slab[padded:], p.packed+padded
	return block
}

// table returns the offsets with the mark that ends them. Equal tables are one.
func (p *Program) table(offsets []int32) []int32 {
	offsets = append(offsets, -1)
	key := string(parallel.View[byte](offsets))
	if p.tables[key] == nil {
		p.tables[key] = slices.Clone(offsets)
	}
	return p.tables[key]
}

// call returns a call of a routine that takes the first n offsets of each spot,
// so many spots at a time. The last spot stands in for any that are lacking.
func (p *Program) call(r routine, at []spot, n, together int) call {
	c := call{run: r}
	c.src = slices.MinFunc(at, func(a, b spot) int { return cmp.Compare(a.src, b.src) }).src
	c.dst = slices.MinFunc(at, func(a, b spot) int { return cmp.Compare(a.dst, b.dst) }).dst
	rows := make([]int32, 0, n*(len(at)+together))
	for i := range roundUp(len(at), together) {
		s := at[min(i, len(at)-1)]
		rows = append(rows, []int32{int32(s.src - c.src), int32(s.dst - c.dst), int32(s.third)}[:n]...)
	}
	c.rows, c.orders, c.ones = p.table(rows), &packOrders[p.lanes][0], [2]int16{1, 1}
	return c
}
