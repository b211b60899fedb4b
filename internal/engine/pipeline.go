package engine

import (
	"cmp"
	"math"
	"runtime"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Pipeline is the calls that compute images from each other, with every offset
// and constant worked out beforehand. Once built, it is safe for concurrent
// use, each user with a [Runner] of their own.
type Pipeline struct {
	*kernelSet
	stages  []stage
	settled int // the number of stages up to the last that writes to the reserved memory

	threads int
	// For each granularity: the least time that a part must take, and the sum
	// over the stages of their longest part's. Times count vector instructions.
	minPartTime, times [granularities]int

	size      int           // of its memory
	bordered  []Image       // whose borders never change
	pool      []Image       // that are free, the last freed last
	scratches map[int]Image // by part

	slab   []byte // the room for more constants
	packed int    // bytes of constants so far
	tables map[string][]int32
}

// A Op computes an image from others.
type Op interface {
	// Frame returns the frame that spares the op a copy of its input.
	Frame() Frame
	emit(p *Pipeline, y Image, x []Image) Image
}

// NewPipeline returns an empty pipeline. The first bytes of its memory are
// reserved for the caller, and it expects about so many weights.
func NewPipeline(reserved, weights int) *Pipeline {
	p := &Pipeline{
		kernelSet:   active(),
		threads:     runtime.GOMAXPROCS(0),
		minPartTime: [granularities]int{1 << 9, 1 << 12, 1 << 15, math.MaxInt},
		size:        roundUp(reserved, parallel.CacheLine),
		scratches:   map[int]Image{},
		slab:        parallel.Make[byte](weights + weights/2),
		tables:      map[string][]int32{},
	}
	return p
}

// Append adds an op to the pipeline, and returns its result. That is y if y is
// [Image.At] a place, and otherwise new, and in y's frame where the op can do so.
func (p *Pipeline) Append(op Op, y Image, x ...Image) Image {
	const widestBorder = 32 // beyond which those of several readers could join to a vast one
	if max(y.pad[0][0], y.pad[0][1], y.pad[1][0], y.pad[1][1]) > widestBorder {
		y.Frame = Frame{}
	}
	y.dependencies = dependencies{}
	result := op.emit(p, y, x)
	if y.placed && result.borrowed {
		p.copyImage(y, result)
		p.Release(result)
		result = y
	}
	if result.made = len(p.stages); y.placed {
		p.settled = result.made
	}
	return result
}

// Release says that no later op reads the image.
func (p *Pipeline) Release(m Image) {
	if m.borrowed {
		m.idleFrom = len(p.stages)
		p.pool = append(p.pool, m)
	}
}

// Len returns the number of stages so far.
func (p *Pipeline) Len() int { return len(p.stages) }

// newMemory returns memory for the pipeline to run in.
func (p *Pipeline) newMemory() []byte {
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
func (p *Pipeline) place(m Image) Image {
	m.placed, m.borrowed = true, true
	// Narrow codes lie in the middle of a byte, with room for sums on either side.
	lo, hi := m.span()
	if m.lift = -lo; p.word != int16Word {
		m.lift += p.word.limits().lo + (256-(hi-lo))/2
	}
	for i, free := range slices.Backward(p.pool) {
		if free.suits(m) && (!m.eager || free.idleFrom <= p.lastBarrier(len(p.stages)-1, 0)) {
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

// scratch returns the place of so many bytes that a part can use within a stage.
func (p *Pipeline) scratch(part, bytes int) int {
	if p.scratches[part].room < bytes {
		const gap = 16 << 10 // beyond which a core does not prefetch what another is writing
		p.size += gap
		p.scratches[part] = p.extend(Image{}, bytes)
		p.size += gap
	}
	return p.scratches[part].at
}

// extend gives m so many bytes of new memory.
func (p *Pipeline) extend(m Image, bytes int) Image {
	m.at, m.room, m.idleFrom = p.size, roundUp(bytes, parallel.CacheLine), 0
	p.size += m.room + parallel.CacheLine
	return m
}

// constants returns n zeros. They follow the last ones where they can, so that
// a run reads them as one stream.
func (p *Pipeline) constants(n int) []byte {
	padded := roundUp(n, parallel.CacheLine)
	if len(p.slab) < padded {
		p.slab = parallel.Make[byte](max(padded, min(p.packed, 1<<24)))
	}
	block := p.slab[:n]
	p.slab, p.packed = p.slab[padded:], p.packed+padded
	return block
}

// table returns the offsets with the mark that ends them. Equal tables are one.
func (p *Pipeline) table(offsets []int32) []int32 {
	offsets = append(offsets, -1)
	key := string(parallel.View[byte](offsets))
	if p.tables[key] == nil {
		p.tables[key] = slices.Clone(offsets)
	}
	return p.tables[key]
}

// call returns a call of a microkernel that takes the first n offsets of each address,
// so many addresses at a time. The last address stands in for any that are lacking.
func (p *Pipeline) call(r microkernel, at []address, n, together int) call {
	c := call{run: r}
	c.src = slices.MinFunc(at, func(a, b address) int { return cmp.Compare(a.src, b.src) }).src
	c.dst = slices.MinFunc(at, func(a, b address) int { return cmp.Compare(a.dst, b.dst) }).dst
	rows := make([]int32, 0, n*(len(at)+together))
	for i := range roundUp(len(at), together) {
		s := at[min(i, len(at)-1)]
		rows = append(rows, []int32{int32(s.src - c.src), int32(s.dst - c.dst), int32(s.third)}[:n]...)
	}
	c.rows, c.orders, c.ones = p.table(rows), &packOrders[p.lanes][0], [2]int16{1, 1}
	return c
}
