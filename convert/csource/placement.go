package csource

import (
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/arena"
)

// A layout is the order of a model's work, and the place of everything in the arena.
type layout struct {
	*memory
	passes []*pass
	cycles float64
	// The same passes serve both entry points.
	apart, inPlace placement
}

func (l *layout) load() load { return load{l.apart.bytes, l.inPlace.bytes} }

// A placement has the offset of each tensor that is in the arena, and of each pass's workspace.
type placement struct {
	bytes   int
	tensors map[*integer.Tensor]int
	work    map[*pass]int
}

// arena returns the bytes that the caller must give, which need no alignment.
func (p placement) arena() int { return p.bytes + alignment - 1 }

func (m *memory) place(passes []*pass) *layout {
	l := &layout{memory: m, passes: passes, apart: m.placement(passes, false), inPlace: m.placement(passes, true)}
	for _, p := range passes {
		l.cycles += p.cycles
	}
	return l
}

// placement places the workspaces and the tensors between the passes, with or without the ports.
func (m *memory) placement(passes []*pass, ports bool) placement {
	all := arena.New(alignment)
	buffers, spaces := map[*integer.Tensor]*arena.Buffer{}, map[*pass]*arena.Buffer{}
	if ports {
		for _, t := range m.model.Inputs {
			buffers[t] = all.Open(0, m.bytes(t))
		}
	}
	for at, p := range passes {
		for _, x := range p.inputs {
			if buffers[x] != nil {
				buffers[x].Hold(at, m.bytes(x))
			}
		}
		y := p.output
		if !m.isKept(y) && (ports || !m.isPort(y)) {
			buffers[y] = buffers[p.overwritten]
			if buffers[y] == nil {
				buffers[y] = all.Open(at, m.bytes(y))
			}
			buffers[y].Hold(at, m.bytes(y))
		}
		spaces[p] = all.Open(at, p.workspace)
	}
	if ports {
		for _, t := range m.model.Outputs {
			t = m.Home(t)
			if buffers[t] == nil { // a constant, which is copied there
				buffers[t] = all.Open(len(passes), m.bytes(t))
			}
			buffers[t].Hold(len(passes), m.bytes(t))
		}
	}
	for _, s := range m.model.States {
		if b, ok := buffers[m.Home(s.Output)]; ok {
			b.Hold(len(passes), m.bytes(m.Home(s.Output)))
		}
	}
	placed := placement{all.Search(), map[*integer.Tensor]int{}, map[*pass]int{}}
	for t, b := range buffers {
		placed.tensors[t] = b.Offset
	}
	for p, b := range spaces {
		placed.work[p] = b.Offset
	}
	return placed
}
