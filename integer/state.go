package integer

import (
	"fmt"
	"slices"
)

// A State is a tensor that a model keeps from one sample to the next. Layers read
// Input, which holds the codes that Output had in the sample before. Both have one
// shape, type and format, so the codes pass unchanged.
type State struct {
	// Input is not among the model's Inputs, and no layer computes it.
	Input *Tensor
	// Output may be any tensor of the model, even one of its Outputs.
	Output *Tensor
	// Initial has the codes of Input in the first sample, or is nil for its zero point.
	Initial []int32
}

// InitialCodes returns the codes of Input in the first sample.
func (s State) InitialCodes() []int32 {
	if s.Initial != nil {
		return s.Initial
	}
	return slices.Repeat([]int32{s.Input.Zero}, s.Input.Size())
}

// validate checks a state whose two tensors are valid.
func (s State) validate() error {
	in, out := s.Input, s.Output
	if !slices.Equal(in.Shape, out.Shape) {
		return fmt.Errorf("want %q in its shape %v, got %v", out.Name, in.Shape, out.Shape)
	}
	if in.Type != out.Type || in.Format != out.Format || !slices.Equal(in.Scales, out.Scales) {
		return fmt.Errorf("want %q in its format, %v %v, got %v %v", out.Name, in.Type, in.Format, out.Type, out.Format)
	}
	initial := *in
	initial.Constant = s.Initial
	return initial.validate()
}

// StateBytes returns the memory that the model keeps between samples.
func (m *Model) StateBytes() (bytes int) {
	for _, s := range m.States {
		bytes += s.Input.Bytes()
	}
	return bytes
}

// stateTensors returns each state's two ends.
func (m *Model) stateTensors() (inputs, outputs []*Tensor) {
	for _, s := range m.States {
		inputs, outputs = append(inputs, s.Input), append(outputs, s.Output)
	}
	return inputs, outputs
}

// Stateless returns a model that leaves the state to its caller. Each state is one
// more input and one more output, after m's own and in the order of States.
// If m keeps no state, the result is m itself.
//
// No output shares memory with a state's input, so the caller may copy each next
// state back in any order.
func (m *Model) Stateless() *Model {
	if len(m.States) == 0 {
		return m
	}
	kept, next := m.stateTensors()
	open := *m
	open.States, open.Outputs = nil, nil
	open.Inputs, open.Layers = slices.Concat(m.Inputs, kept), slices.Clone(m.Layers)

	b, plan := Builder{Model: &open}, MemoryPlan{Owner: open.owners()}
	for i, t := range slices.Concat(m.Outputs, next) {
		name := t.Name
		if i >= len(m.Outputs) {
			name = kept[i-len(m.Outputs)].Name + "_next"
		}
		switch {
		case slices.Contains(kept, plan.Home(t)):
			t = b.Add(name, &Pad{Amounts: make([][2]int, len(t.Shape))}, t.Like(t.Shape), t)
		case i >= len(m.Outputs) && (slices.Contains(open.Outputs, t) || slices.Contains(m.Inputs, t)):
			t = b.Add(name, &Reshape{}, t.Like(t.Shape), t)
		}
		open.Outputs = append(open.Outputs, t)
	}
	return &open
}
