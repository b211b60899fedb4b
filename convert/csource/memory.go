package csource

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/arena"
)

// alignment suits the widest value that lives in the arena.
const alignment = 4

// A memory is the order of a model's work, and the place of everything in the arena.
type memory struct {
	*integer.MemoryPlan
	passes []*pass
	// packed has the bits of each code, for the tensors that take under a byte.
	packed map[*integer.Tensor]int
}

// A pass is one layer that runs whole, or a chain of fused layers through which each band goes in
// turn.
type pass struct {
	layers []*integer.Layer
	bands  []*band // nil if the layer runs whole
	// The kernels' workspace lies at work, and the bands' tensors at offsets from it.
	work, bytes int
	offsets     map[*integer.Tensor]int
}

func (p *pass) output() *integer.Tensor { return p.layers[len(p.layers)-1].Output }

// arena returns the bytes that the caller must give, which need no alignment.
func (m *memory) arena() int { return m.Bytes + alignment - 1 }

// bits returns what each code of t takes in memory, if it is an int8.
func (m *memory) bits(t *integer.Tensor) int { return cmp.Or(m.packed[m.Home(t)], 8) }

func layOut(m *integer.Model) *memory {
	plain, work := new(memory), map[*integer.Layer]int{}
	for _, l := range m.Layers {
		work[l] = workspace(l)
	}
	plain.MemoryPlan = m.PlanMemory(alignment, work)
	for _, l := range m.Layers {
		if _, ok := l.Op.(*integer.Reshape); !ok { // the plan gives both its tensors the same memory
			plain.passes = append(plain.passes, &pass{layers: []*integer.Layer{l}, work: plain.Work[l], bytes: work[l]})
		}
	}
	if m.Compact {
		compact := plain.compact()
		if compact.Bytes < plain.Bytes {
			return compact
		}
	}
	return plain
}

func workspace(l *integer.Layer) (bytes int) {
	for _, w := range weightedParts(l) {
		bytes = w.workspace()
	}
	if op, ok := l.Op.(*integer.Recurrent); ok {
		bytes += registerBytes(l, op)
	}
	return bytes
}

// compact returns the layout in which each layer that can runs in bands. Tensors
// that only such layers touch are packed, or never stored at all.
func (m *memory) compact() *memory {
	c := &memory{MemoryPlan: m.MemoryPlan, packed: map[*integer.Tensor]int{}}
	reads, whole := map[*integer.Tensor]int{}, map[*integer.Tensor]bool{}
	for _, p := range m.passes {
		for _, t := range p.layers[0].Inputs {
			reads[m.Home(t)]++
		}
	}
	var last *pass
	for _, p := range m.passes {
		l := p.layers[0]
		b := bandOf(l)
		switch {
		case b == nil:
			last = &pass{layers: p.layers, bytes: p.bytes}
			for _, t := range append(slices.Clip(l.Inputs), l.Output) {
				whole[m.Home(t)] = true
			}
		case last != nil && last.bands != nil && pointwise(l) && m.feeds(last.output(), l) &&
			reads[m.Home(last.output())] == 1:
			last.layers = append(last.layers, l)
			last.bands = append(last.bands, pointwiseBand(l, last.bands[0].Output.Size()))
			continue
		default:
			last = &pass{layers: []*integer.Layer{l}, bands: []*band{b}}
		}
		c.passes = append(c.passes, last)
	}
	for _, p := range c.passes {
		t := m.Home(p.output())
		if m.inArena(t) && !whole[t] && t.Bits() <= 4 {
			c.packed[t] = max((t.Bits()+1)&^1, 2)
		}
		c.placeBands(p)
	}
	c.place(reads)
	return c
}

func (m *memory) inArena(t *integer.Tensor) bool {
	_, ok := m.Offset[m.Home(t)]
	return ok
}

// feeds reports whether t lives in the arena and l reads it.
func (m *memory) feeds(t *integer.Tensor, l *integer.Layer) bool {
	return m.inArena(t) && slices.ContainsFunc(l.Inputs, func(in *integer.Tensor) bool { return m.Home(in) == m.Home(t) })
}

// chained reports whether input j of a pass's layer i is the result of the layer before.
func (m *memory) chained(p *pass, i, j int) bool {
	return i > 0 && m.Home(p.layers[i].Inputs[j]) == m.Home(p.layers[i-1].Output)
}

func (m *memory) placeBands(p *pass) {
	if p.bands == nil {
		return
	}
	p.bytes, p.offsets = workspace(p.bands[0].Layer), map[*integer.Tensor]int{}
	for i, b := range p.bands {
		for j, t := range b.Inputs {
			if m.chained(p, i, j) {
				p.offsets[t] = p.offsets[p.bands[i-1].Output]
			} else {
				p.offsets[t], p.bytes = p.bytes, p.bytes+t.Size()
			}
		}
		p.offsets[b.Output], p.bytes = p.bytes, p.bytes+b.Output.Size()
	}
}

// place gives each pass's result and workspace its offset. It counts reads down to zero.
func (m *memory) place(reads map[*integer.Tensor]int) {
	all := arena.New(alignment)
	buffers, spaces := map[*integer.Tensor]*arena.Buffer{}, map[*pass]*arena.Buffer{}
	bytes := func(t *integer.Tensor) int { return (t.Bytes()*m.bits(t) + 7) / 8 }
	for at, p := range m.passes {
		for _, l := range p.layers {
			for _, t := range l.Inputs {
				t = m.Home(t)
				reads[t]--
				if buffers[t] != nil {
					buffers[t].Hold(at, bytes(t))
				}
			}
		}
		y := m.Home(p.output())
		if m.inArena(y) {
			buffers[y] = buffers[m.overwritten(p, reads)]
			if buffers[y] == nil {
				buffers[y] = all.Open(at, bytes(y))
			}
			buffers[y].Hold(at, bytes(y))
		}
		spaces[p] = all.Open(at, p.bytes)
	}
	m.MemoryPlan = &integer.MemoryPlan{Bytes: all.Search(), Owner: m.Owner, Offset: map[*integer.Tensor]int{}}
	for t, b := range buffers {
		m.Offset[t] = b.Offset
	}
	for p, b := range spaces {
		p.work = b.Offset
	}
}

// overwritten returns an input whose memory the pass's result can take, or nil.
// Nothing later reads it, and each band of it is loaded before a store reaches it.
func (m *memory) overwritten(p *pass, reads map[*integer.Tensor]int) *integer.Tensor {
	var spent []*integer.Tensor
	overtaken := map[*integer.Tensor]bool{}
	for i, b := range p.bands {
		for j, t := range p.layers[i].Inputs {
			t = m.Home(t)
			if m.inArena(t) && reads[t] == 0 && !m.chained(p, i, j) {
				loaded := min(b.step, b.start+b.Inputs[j].Size())
				spent = append(spent, t)
				overtaken[t] = overtaken[t] || b.Output.Size()*m.bits(p.output()) > loaded*m.bits(t)
			}
		}
	}
	i := slices.IndexFunc(spent, func(t *integer.Tensor) bool { return !overtaken[t] })
	if i >= 0 {
		return spent[i]
	}
	return nil
}
