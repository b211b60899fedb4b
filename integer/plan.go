package integer

import (
	"cmp"
	"slices"
)

// A Plan places tensors in one arena so that those alive together do not overlap.
type Plan struct {
	Bytes int
	// Offset has each tensor that owns memory in the arena. The model's inputs
	// and outputs and its constants live elsewhere.
	Offset map[*Tensor]int
	// Owner maps each end of a Reshape to the tensor whose memory it shares.
	Owner map[*Tensor]*Tensor
	// Work has the offset of each layer's workspace, if it asked for one.
	Work map[*Layer]int
}

// Home returns the tensor that owns the memory of t, often t itself.
func (p *Plan) Home(t *Tensor) *Tensor { return cmp.Or(p.Owner[t], t) }

// PortBytes returns the memory of one sample's inputs and outputs, which lie outside any arena.
func (m *Model) PortBytes() (bytes int) {
	for _, t := range slices.Concat(m.Inputs, m.Outputs) {
		bytes += t.Bytes()
	}
	return bytes
}

// Plan lays out the model's working memory with offsets that are multiples of
// align. An output whose Home is another tensor is to be copied from there.
func (m *Model) Plan(align int) *Plan { return m.PlanWork(align, nil) }

// PlanWork is [Model.Plan] for layers that need so many bytes of workspace
// while they run.
func (m *Model) PlanWork(align int, work map[*Layer]int) *Plan {
	p := &Plan{Offset: map[*Tensor]int{}, Owner: m.owners(), Work: map[*Layer]int{}}
	var blocks []*block
	open := func(at, bytes int) *block {
		blocks = append(blocks, &block{first: at, last: at, bytes: (bytes + align - 1) / align * align})
		return blocks[len(blocks)-1]
	}
	tensors, spaces := map[*Tensor]*block{}, map[*Layer]*block{}
	for at, l := range m.Layers {
		t := p.Home(l.Output)
		if tensors[t] == nil && t.Constant == nil && !slices.Contains(m.Inputs, t) && !slices.Contains(m.Outputs, t) {
			tensors[t] = open(at, t.Bytes())
		}
		if work[l] > 0 {
			spaces[l] = open(at, work[l])
		}
		for _, in := range l.Inputs {
			if b := tensors[p.Home(in)]; b != nil {
				b.last = at
			}
		}
	}
	p.Bytes = place(blocks, len(m.Layers))
	for t, b := range tensors {
		p.Offset[t] = b.offset
	}
	for l, b := range spaces {
		p.Work[l] = b.offset
	}
	return p
}

// A block is memory that is in use from one layer to another.
type block struct {
	first, last   int
	offset, bytes int
}

// place puts the blocks, the largest first, each into the lowest gap that fits,
// and returns the bytes that they span.
func place(blocks []*block, layers int) (bytes int) {
	slices.SortStableFunc(blocks, func(a, b *block) int { return b.bytes - a.bytes })
	// The blocks placed so far, by the layers that they live through and begin at.
	alive, begun := make([][]*block, layers), make([][]*block, layers)
	for _, b := range blocks {
		neighbours := append(slices.Concat(begun[b.first+1:b.last+1]...), alive[b.first]...)
		slices.SortFunc(neighbours, func(a, b *block) int { return a.offset - b.offset })
		for _, other := range neighbours {
			if other.offset < b.offset+b.bytes {
				b.offset = max(b.offset, other.offset+other.bytes)
			}
		}
		bytes = max(bytes, b.offset+b.bytes)
		begun[b.first] = append(begun[b.first], b)
		for at := b.first; at <= b.last; at++ {
			alive[at] = append(alive[at], b)
		}
	}
	return bytes
}

// owners joins the ends of each Reshape. An input or a constant owns its
// group's memory, or else its first output does.
func (m *Model) owners() map[*Tensor]*Tensor {
	owner := map[*Tensor]*Tensor{}
	for _, l := range m.Layers {
		if _, ok := l.Op.(*Reshape); ok {
			owner[l.Output] = cmp.Or(owner[l.Inputs[0]], l.Inputs[0])
		}
	}
	for _, out := range m.Outputs {
		old := owner[out]
		if old == nil || old.Constant != nil || slices.Contains(m.Inputs, old) || slices.Contains(m.Outputs, old) {
			continue
		}
		for t, home := range owner {
			if home == old {
				owner[t] = out
			}
		}
		owner[old] = out
		delete(owner, out)
	}
	return owner
}
