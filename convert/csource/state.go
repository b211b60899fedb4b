package csource

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
)

// This file places the tensors that a model keeps between samples, in the caller's struct.

// restated undoes [integer.Model.Stateless] for a model that had these states. What
// remains of it are the copies that keep each output apart from the states.
func restated(open *integer.Model, states []integer.State) *integer.Model {
	m := *open
	inputs, outputs := len(m.Inputs)-len(states), len(m.Outputs)-len(states)
	m.Inputs, m.Outputs, m.States = m.Inputs[:inputs], m.Outputs[:outputs], slices.Clone(states)
	for i := range states {
		m.States[i].Output = open.Outputs[outputs+i]
	}
	return &m
}

// stateBytes returns the size of the struct.
func (m *memory) stateBytes() (bytes int) {
	for _, s := range m.model.States {
		bytes += s.Output.Bytes()
	}
	return bytes
}

// addStates notes when the states are alive, once the layers have been. A next state is computed
// straight into the struct if nothing reads the old one by then. Any other waits in the arena until the end.
func (m *memory) addStates() {
	for i, s := range m.model.States {
		m.born[s.Input], m.kept[s.Input] = -1, i
		next := m.Home(s.Output)
		m.lastRead[next] = len(m.layers)
		last, read := m.lastRead[s.Input]
		if !m.isKept(next) && next.Constant == nil && !m.isPort(next) && (!read || last < m.born[next]) {
			m.kept[next] = i
		}
	}
}

// isKept reports whether t lies in the struct.
func (m *memory) isKept(t *integer.Tensor) bool {
	_, ok := m.kept[t]
	return ok
}

// isState reports whether t is one end of a state.
func (m *memory) isState(t *integer.Tensor) bool {
	ends := func(s integer.State) bool { return t == s.Input || t == m.Home(s.Output) }
	return slices.ContainsFunc(m.model.States, ends)
}

// clobbers reports whether a pass writes a state while it still reads the old one.
func (m *memory) clobbers(p *pass) bool {
	i, ok := m.kept[p.output]
	return ok && slices.Contains(p.inputs, m.model.States[i].Input)
}

// A member is a state in the struct.
type member struct {
	*integer.Tensor
	ID    string
	Room  int    // for so many codes
	Reset string // the statement that gives it its initial codes
}

func (m member) address() string { return "state->" + m.ID }

func (f *file) addMembers() {
	for i, s := range f.layout.model.States {
		m, codes := member{Tensor: s.Input, ID: fmt.Sprint("state", i), Room: s.Output.Size()}, s.InitialCodes()
		if slices.Min(codes) == slices.Max(codes) {
			m.Reset = fmt.Sprintf("for (int32_t i = 0; i < %d; i++) %s[i] = %d;", len(codes), m.address(), codes[0])
		} else {
			initial := *s.Input
			initial.Constant = codes
			m.Reset = fmt.Sprintf("copy_flash(%s, %s, %d);", m.address(), f.address(&initial), initial.Bytes())
		}
		f.Members = append(f.Members, m)
	}
	for t, i := range f.layout.kept {
		f.addresses[t] = f.Members[i].address()
	}
}

// commits reports whether next state i is not yet in its place when the last layer has run.
func (m *memory) commits(i int) bool {
	s := m.model.States[i]
	place, kept := m.kept[m.Home(s.Output)]
	return !kept || place != i || s.Output.Size() > s.Input.Size()
}

// commits returns the statements that copy into the struct the next states that are not there yet.
func (f *file) commits(address func(*integer.Tensor) string) (statements []string) {
	for i, s := range f.layout.model.States {
		if !f.layout.commits(i) {
			continue
		}
		next, function := f.layout.Home(s.Output), "copy_flash"
		if next.Constant == nil {
			function = f.need("move_down")
		}
		from := address(next)
		if s.Output.Size() > s.Input.Size() {
			from += plus(int64(s.Output.Size() - s.Input.Size()))
		}
		statements = append(statements,
			fmt.Sprintf("%s(%s, %s, %d);", function, f.Members[i].address(), from, s.Input.Bytes()))
	}
	return statements
}
