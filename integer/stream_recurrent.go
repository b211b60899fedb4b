package integer

import (
	"errors"
	"slices"

	"github.com/go-qat/qat/internal/cell"
)

// recurrent adds a layer that keeps its cell's states. They stay as they are until row 0 has come.
func (s *streamer) recurrent(l *Layer, op *Recurrent) {
	initial := op.Initial(l)
	sequences := l.Inputs[:len(l.Inputs)-len(initial)]
	if slices.ContainsFunc(initial, func(t *Tensor) bool { return s.signals[t] != nil }) {
		s.refuse(l.Name, errors.New("its initial state depends on the inputs"))
		return
	}
	inputs, x := s.operands(sequences)
	switch {
	case s.err != nil:
		return
	case x.axis != 0:
		s.refuse(l.Name, errChannels)
		return
	case x.lag < 0:
		s.refuse(l.Name, errors.New("its sequence begins with padding, which no frame gives"))
		return
	}
	steps, rows := x.steps(), x.rows()
	if op.Yield != cell.Sequence { // the last step must end a call
		s.needCausal(&x, steps)
		lag := roundUp(steps+x.lag, rows) - steps
		for i, chunk := range inputs {
			inputs[i] = s.delayed(&signal{chunk: chunk, lag: x.lag}, lag).chunk
		}
		x.lag = lag
	}
	stepping := *op
	if x.lag > 0 {
		flags := s.begun(&x, Int16)
		if op.Masked {
			flags = s.Add(l.Name, &Extremum{Minimum: true}, flags.Like(flags.Shape), flags, inputs[1])
		}
		stepping.Masked, inputs = true, []*Tensor{inputs[0], flags}
	}
	var states []State
	for i, state := range op.Equations().Code[:op.Cell.States()] {
		states = append(states, State{Input: op.Vector(l, state.Scale)})
		states[i].Input.Name = l.Name + []string{"/state", "/memory"}[i]
		if len(initial) > 0 {
			states[i].Initial = s.constant(initial[i])
		}
		inputs = append(inputs, states[i].Input)
	}
	sequence, next := s.wholeCell(l.Name, stepping, inputs)
	for i, t := range next {
		states[i].Output, t.Name = t, states[i].Input.Name+"_next"
	}
	s.Model.States = append(s.Model.States, states...)

	x.whole, x.chunk = l.Output, sequence
	if op.Yield != cell.Sequence {
		x = signal{chunk: next[op.Yield.State()], axis: noAxis, lag: (steps+x.lag)/rows - 1, cause: l.Name}
	}
	x.start = start{steps, l.Name}
	s.signals[l.Output] = &x
}
