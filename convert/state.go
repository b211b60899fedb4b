package convert

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// WithStates is [layers.Model.WithStates] for a frozen model. Where an output has
// another format than its input, a layer is added that requantizes it.
func WithStates(m *integer.Model, states ...layers.State) (*integer.Model, error) {
	kept := *m
	kept.Inputs, kept.Outputs = slices.Clone(m.Inputs), slices.Clone(m.Outputs)
	kept.Layers, kept.States, kept.Losses = slices.Clone(m.Layers), slices.Clone(m.States), ""
	for _, s := range states {
		in, err := tensorNamed(s.Input, "inputs", kept.Inputs)
		if err != nil {
			return nil, fmt.Errorf("state: %w", err)
		}
		out, err := tensorNamed(s.Output, "outputs", m.Outputs)
		if err == nil {
			err = feed(integer.Builder{Model: &kept}, in, out, s.Initial)
		}
		if err != nil {
			return nil, fmt.Errorf("state %q: %w", s.Input, err)
		}
		kept.Inputs = slices.DeleteFunc(kept.Inputs, func(t *integer.Tensor) bool { return t == in })
		kept.Outputs = slices.DeleteFunc(kept.Outputs, func(t *integer.Tensor) bool { return t == out })
	}
	if len(kept.Inputs) == 0 {
		return nil, errors.New("want an input that is not a state")
	}
	if len(kept.Outputs) == 0 {
		kept.Outputs = m.Outputs
	}
	return &kept, kept.Validate()
}

func tensorNamed(name, kind string, tensors []*integer.Tensor) (*integer.Tensor, error) {
	var names []string
	for _, t := range tensors {
		if t.Name == name {
			return t, nil
		}
		names = append(names, t.Name)
	}
	return nil, fmt.Errorf("want one of the %s %s, got %q", kind, strings.Join(names, ", "), name)
}

// feed adds the state that takes in from out.
func feed(b integer.Builder, in, out *integer.Tensor, initial []float32) error {
	switch {
	case !shapes.Alike(in.Shape, out.Shape):
		return fmt.Errorf("want an output of its shape %v, got %q of %v", in.Shape, out.Name, out.Shape)
	case in.Scales != nil || out.Scales != nil || in.Type == integer.Int32 || out.Type == integer.Int32:
		return fmt.Errorf("want it and %q in 8 or 16 bits, with one scale each", out.Name)
	}
	next := b.Reshape(in.Name+"/shaped", out, in.Shape)
	if next.Type != in.Type || next.Format != in.Format {
		next = b.Add(in.Name+"/next", integer.NewRequantize(next.Format, in.Format), in.Like(in.Shape), next)
	}
	state := integer.State{Input: in, Output: next}
	for _, v := range initial {
		state.Initial = append(state.Initial, in.Quantize(v))
	}
	b.Model.States = append(b.Model.States, state)
	return nil
}
