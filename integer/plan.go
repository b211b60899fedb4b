package integer

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/internal/arena"
)

// A MemoryPlan places tensors in one arena so that those alive together do not overlap.
type MemoryPlan struct {
	Bytes int
	// Offset has each tensor that owns memory in the arena. The model's inputs
	// and outputs and its constants live elsewhere.
	Offset map[*Tensor]int
	// Owner maps each end of a Reshape to the tensor whose memory it shares.
	Owner map[*Tensor]*Tensor
}

// Home returns the tensor that owns the memory of t, often t itself.
func (p *MemoryPlan) Home(t *Tensor) *Tensor { return cmp.Or(p.Owner[t], t) }

// PortBytes returns the memory of one sample's inputs and outputs, which lie outside any arena.
// So does the state, which [Model.StateBytes] counts.
func (m *Model) PortBytes() (bytes int) {
	for _, t := range slices.Concat(m.Inputs, m.Outputs) {
		bytes += t.Bytes()
	}
	return bytes
}

// PlanMemory lays out the model's working memory with offsets that are multiples of
// align. An output whose Home is another tensor is to be copied from there.
// A state's Input lives elsewhere too, and its Output is held to the end.
func (m *Model) PlanMemory(align int) *MemoryPlan {
	kept, next := m.stateTensors()
	outside := slices.Concat(m.Inputs, m.Outputs, kept)
	p := &MemoryPlan{Offset: map[*Tensor]int{}, Owner: m.owners()}
	memory := arena.New(align)
	tensors := map[*Tensor]*arena.Buffer{}
	for step, l := range m.Layers {
		t := p.Home(l.Output)
		if tensors[t] == nil && t.Constant == nil && !slices.Contains(outside, t) {
			tensors[t] = memory.Open(step, t.Bytes())
		}
		for _, in := range l.Inputs {
			if b, ok := tensors[p.Home(in)]; ok {
				b.Hold(step, in.Bytes())
			}
		}
	}
	for _, t := range next {
		if b, ok := tensors[p.Home(t)]; ok {
			b.Hold(len(m.Layers)-1, t.Bytes())
		}
	}
	p.Bytes = memory.Place()
	for t, b := range tensors {
		p.Offset[t] = b.Offset
	}
	return p
}

// owners joins the ends of each Reshape. An input or a constant owns its
// group's memory, or else its first output does.
func (m *Model) owners() map[*Tensor]*Tensor {
	kept, _ := m.stateTensors()
	given := slices.Concat(m.Inputs, kept)
	owner := map[*Tensor]*Tensor{}
	for _, l := range m.Layers {
		if _, ok := l.Op.(*Reshape); ok {
			owner[l.Output] = cmp.Or(owner[l.Inputs[0]], l.Inputs[0])
		}
	}
	for _, out := range m.Outputs {
		old := owner[out]
		if old == nil || old.Constant != nil || slices.Contains(given, old) || slices.Contains(m.Outputs, old) {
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
