package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// A Stream runs a plan in float, and carries its states from each sample to the next.
type Stream struct {
	// Inputs, which leaves out the states, and Outputs each have room for Batch samples.
	Inputs, Outputs [][]float32
	Batch           int
	// States has each state as the next sample will find it.
	States [][]float32

	program *Program
	states  []graph.State
}

// NewStream prepares to compute some values of a plan.
func NewStream(plan *graph.Plan, batch int, outputs ...*graph.Value) (*Stream, error) {
	o := Options{Batch: batch, Float: true}
	if len(plan.States) > 0 {
		o.Batch = 1
	}
	p, err := Compile(plan.WithOutputs(slices.Concat(outputs, plan.NextStates())...), o)
	if err != nil {
		return nil, err
	}
	s := &Stream{Inputs: p.Inputs, Outputs: p.Outputs, Batch: batch, program: p, states: plan.States}
	if len(plan.States) > 0 {
		own := plan.OwnInputs()
		s.Inputs, s.Outputs, s.States = buffers(own, batch), buffers(outputs, batch), p.Inputs[len(own):]
		s.Reset()
	}
	return s, nil
}

func buffers(values []*graph.Value, batch int) (all [][]float32) {
	for _, v := range values {
		all = append(all, make([]float32, batch*v.Size()))
	}
	return all
}

// Reset has the next sample start a sequence.
func (s *Stream) Reset() {
	for i, state := range s.states {
		clear(s.States[i])
		copy(s.States[i], state.Initial)
	}
}

// Forward computes Outputs for the first rows samples of Inputs.
func (s *Stream) Forward(rows int) error {
	p := s.program
	if len(s.states) == 0 {
		return p.Forward(rows)
	}
	for row := range rows {
		for i, x := range s.Inputs {
			copy(p.Inputs[i], x[row*len(p.Inputs[i]):])
		}
		if err := p.Forward(1); err != nil {
			return err
		}
		for i, y := range s.Outputs {
			copy(y[row*len(p.Outputs[i]):], p.Outputs[i])
		}
		for i, state := range s.States {
			copy(state, p.Outputs[len(s.Outputs)+i])
		}
	}
	return nil
}
