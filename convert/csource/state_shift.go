package csource

import (
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

// shifting lets each state that is the latest rows of a buffer lie at the head of that buffer, which
// becomes its Output. Only the new rows are then joined to it, and the rest move up once a sample.
func shifting(m *integer.Model) *integer.Model {
	plan, readers := m.PlanMemory(1), map[*integer.Tensor][]*integer.Layer{}
	for _, l := range m.Layers {
		if _, ok := l.Op.(*integer.Reshape); !ok {
			for _, x := range l.Inputs {
				readers[plan.Home(x)] = append(readers[plan.Home(x)], l)
			}
		}
	}
	ends := map[*integer.Tensor]int{} // how many outputs and states each tensor is
	for _, t := range m.Outputs {
		ends[plan.Home(t)]++
	}
	for _, s := range m.States {
		ends[plan.Home(s.Output)]++
	}
	for i, s := range m.States {
		next := plan.Home(s.Output)
		if len(readers[s.Input]) != 1 || len(readers[next]) > 0 || ends[next] > 1 {
			continue
		}
		join := readers[s.Input][0]
		buffer := join.Output
		last := slices.IndexFunc(readers[buffer], func(l *integer.Layer) bool { return l.Output == next && takesEnd(l) })
		if last < 0 || ends[plan.Home(buffer)] > 0 || !appends(join) || plan.Home(join.Inputs[0]) != s.Input {
			continue
		}
		m.Layers = slices.DeleteFunc(m.Layers, func(l *integer.Layer) bool { return plan.Home(l.Output) == next })
		join.Inputs, m.States[i].Output = join.Inputs[1:], buffer
		ends[buffer]++
	}
	return m
}

// appends reports whether a layer puts its inputs one after the other in memory.
func appends(l *integer.Layer) bool {
	op, ok := l.Op.(*integer.Concat)
	return ok && len(l.Inputs) > 1 && shapes.Size(l.Output.Shape[:op.Axis]) == 1
}

// takesEnd reports whether a layer copies the end of its input's memory.
func takesEnd(l *integer.Layer) bool {
	op, ok := l.Op.(*integer.Take)
	if !ok || shapes.Size(l.Output.Shape[:op.Axis]) != 1 {
		return false
	}
	first := l.Inputs[0].Shape[op.Axis] - len(op.Indices)
	for i, index := range op.Indices {
		if index != first+i {
			return false
		}
	}
	return true
}

// elements returns how many codes the tensors have together.
func elements(tensors []*integer.Tensor) (n int) {
	for _, t := range tensors {
		n += t.Size()
	}
	return n
}
