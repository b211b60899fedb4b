package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// newMemory returns memory for the pipeline to run in, with the borders filled.
func (p *Pipeline) newMemory() []byte {
	memory := parallel.Make[byte](p.size + parallel.Slack)
	for _, m := range p.bordered {
		region := memory[m.at:][:m.bytes()]
		if m.size == 2 {
			shapes.Fill(parallel.View[int16](region), int16(m.Zero+m.lift))
		} else {
			shapes.Fill(region, byte(m.Zero+m.lift))
		}
	}
	return memory
}

// place gives an arranged image its lift and its memory. An image with a border
// reuses only the memory of one just like it, so that no run has to fill a border.
func (p *Pipeline) place(m Image) Image {
	m.placed, m.borrowed = true, true
	lo, hi := m.span()
	m.lift = -lo
	if p.word != int16Word {
		// Centre the codes in the byte, which leaves room to add a weight or another code.
		m.lift += p.word.limits().lo + (256-(hi-lo))/2
	}
	if m.Wide {
		m.lift = 0
	}
	barrier := p.lastBarrier(len(p.dispatches)-1, 0)
	for i, free := range slices.Backward(p.pool) {
		if free.suits(m) && (!m.eager || free.idleFrom <= barrier) {
			p.pool = slices.Delete(p.pool, i, i+1)
			m.at, m.room, m.idleFrom = free.at, free.room, free.idleFrom
			return m
		}
	}
	m = p.extend(m, m.bytes())
	if m.bordered() {
		p.bordered = append(p.bordered, m)
	}
	return m
}

// scratch returns the offset of at least that many bytes, which are a part's own during a dispatch.
func (p *Pipeline) scratch(part, bytes int) int {
	if p.scratches[part].room < bytes {
		const gap = 16 << 10 // keeps a core from prefetching what another is writing
		p.size += gap
		p.scratches[part] = p.extend(Image{}, bytes)
		p.size += gap
	}
	return p.scratches[part].at
}

// extend puts m at the end of the memory, which grows by that many bytes.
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

// table returns the offsets with the −1 that ends them. Equal tables share their memory.
func (p *Pipeline) table(offsets []int32) []int32 {
	offsets = append(offsets, -1)
	key := string(parallel.View[byte](offsets))
	if p.tables[key] == nil {
		p.tables[key] = slices.Clone(offsets)
	}
	return p.tables[key]
}
