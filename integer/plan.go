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
}

// Home returns the tensor that owns the memory of t, often t itself.
func (p *Plan) Home(t *Tensor) *Tensor { return cmp.Or(p.Owner[t], t) }

// Plan lays out the model's working memory with offsets that are multiples of
// align. An output whose Home is another tensor is to be copied from there.
func (m *Model) Plan(align int) *Plan {
	p := &Plan{Offset: map[*Tensor]int{}, Owner: m.owners()}
	type life struct {
		*Tensor
		first, last, bytes int
	}
	var lives []*life
	index := map[*Tensor]*life{}
	for at, l := range m.Layers {
		t := p.Home(l.Output)
		if index[t] == nil && t.Constant == nil && !slices.Contains(m.Inputs, t) && !slices.Contains(m.Outputs, t) {
			index[t] = &life{t, at, at, (t.Bytes() + align - 1) / align * align}
			lives = append(lives, index[t])
		}
		for _, in := range l.Inputs {
			if life := index[p.Home(in)]; life != nil {
				life.last = at
			}
		}
	}

	// The largest go first, each into the lowest gap that fits.
	slices.SortStableFunc(lives, func(a, b *life) int { return b.bytes - a.bytes })
	placed := make([][]*life, len(m.Layers)) // by the layers that they live through
	for _, t := range lives {
		neighbours := slices.Concat(placed[t.first : t.last+1]...)
		slices.SortFunc(neighbours, func(a, b *life) int { return p.Offset[a.Tensor] - p.Offset[b.Tensor] })
		offset := 0
		for _, other := range neighbours {
			if start := p.Offset[other.Tensor]; start < offset+t.bytes {
				offset = max(offset, start+other.bytes)
			}
		}
		p.Offset[t.Tensor], p.Bytes = offset, max(p.Bytes, offset+t.bytes)
		for at := t.first; at <= t.last; at++ {
			placed[at] = append(placed[at], t)
		}
	}
	return p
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
