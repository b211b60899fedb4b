package layers

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/internal/shapes"
)

// A State feeds an input of a model with what an output was in the sample before.
// The model then neither takes that input nor, if it has any other, gives that output.
type State struct {
	Input  string `json:"input"`
	Output string `json:"output"`
	// Initial is the input for the first sample, or nil for zeros.
	Initial []float32 `json:"initial,omitempty"`
}

// WithStates returns a copy of a float model that also keeps these states.
func (m *Model) WithStates(states ...State) (*Model, error) {
	if m.quantization != nil {
		return nil, errors.New("the model is quantized: give the states to the float model, or to the frozen one")
	}
	n := m.cloneNetwork()
	n.States = append(n.States, states...)
	kept, err := newModel(n, m.built.options, false)
	if err != nil {
		return nil, err
	}
	kept.Compiled = m.Compiled.clone()
	kept.Compiled.Losses = ofOutputs(kept.Compiled.Losses, m.OutputNames(), kept.OutputNames())
	kept.Compiled.OutputKeys = ofOutputs(kept.Compiled.OutputKeys, m.OutputNames(), kept.OutputNames())
	return kept, nil
}

// ofOutputs takes an item for each of all the outputs, or none, and returns those of some.
func ofOutputs[T any](items []T, all, some []string) (kept []T) {
	for i, item := range items[:min(len(items), len(all))] {
		if slices.Contains(some, all[i]) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Stateful reports whether the model keeps anything from one sample to the next, by a [State]
// or in a stateful layer. Its samples are then the steps of a sequence, and run in order.
func (m *Model) Stateful() bool { return len(m.plans.Float.States) > 0 }

func (n *Network) inputNames() (names []string) {
	for _, input := range n.Inputs {
		names = append(names, input.Name)
	}
	return names
}

func (n *Network) outputNames() (names []string) {
	for _, t := range n.Outputs {
		node, _ := t.Source()
		name := node.Layer.Common().Name
		for i := 1; slices.Contains(names, name); i++ {
			name = naming.Numbered(node.Layer.Common().Name, i)
		}
		names = append(names, name)
	}
	return names
}

// ownInputs returns the names of the inputs that no state feeds.
func (n *Network) ownInputs() []string {
	return slices.DeleteFunc(n.inputNames(), func(name string) bool {
		return slices.ContainsFunc(n.States, func(s State) bool { return s.Input == name })
	})
}

// ownOutputs returns the names of the outputs that feed no state, or of all if there are none such.
func (n *Network) ownOutputs() []string {
	own := slices.DeleteFunc(n.outputNames(), func(name string) bool {
		return slices.ContainsFunc(n.States, func(s State) bool { return s.Output == name })
	})
	if len(own) == 0 {
		return n.outputNames()
	}
	return own
}

// feedBack turns the inputs and outputs that the network's states name into states of its graph.
func (n *Network) feedBack(b *Builder) error {
	g, inputs, outputs := b.graph, n.inputNames(), n.outputNames()
	for i, s := range n.States {
		in, out := slices.Index(inputs, s.Input), slices.Index(outputs, s.Output)
		switch {
		case in < 0:
			return fmt.Errorf("want a state among the inputs %s, got %q", strings.Join(inputs, ", "), s.Input)
		case out < 0:
			return fmt.Errorf("state %q: want one of the outputs %s, got %q",
				s.Input, strings.Join(outputs, ", "), s.Output)
		case slices.ContainsFunc(n.States[:i], func(other State) bool { return other.Input == s.Input }):
			return fmt.Errorf("state %q: want one output to feed it, got several", s.Input)
		}
		x, y := g.Inputs[in], g.Outputs[out]
		if err := s.check(x, y); err != nil {
			return fmt.Errorf("state %q: %w", s.Input, err)
		}
		g.Layer = s.Output
		g.States = append(g.States, graph.State{In: x, Out: b.reshape(y, x.Shape...), Initial: s.Initial})
	}
	g.Inputs, g.Outputs = ofOutputs(g.Inputs, inputs, n.ownInputs()), ofOutputs(g.Outputs, outputs, n.ownOutputs())
	if len(g.Inputs) == 0 {
		return errors.New("want an input that is not a state")
	}
	g.SplitStates()
	return nil
}

func (s State) check(in, out *Value) error {
	notFinite := func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }
	switch {
	case !shapes.Alike(in.Shape, out.Shape):
		return fmt.Errorf("want an output of its shape %s, got %q of %s",
			shapeText(in.Shape), s.Output, shapeText(out.Shape))
	case s.Initial != nil && len(s.Initial) != in.Size():
		return fmt.Errorf("want %d initial values, got %d", in.Size(), len(s.Initial))
	case slices.ContainsFunc(s.Initial, notFinite):
		return errors.New("want finite initial values")
	}
	return nil
}

// previousStates returns so many vectors that the current layer keeps from its call in the sample before.
func (b *Builder) previousStates(count, units int) (previous []*Value) {
	switch base := b.layer.Common(); {
	case len(b.Inputs()) > 1:
		b.Errorf("a stateful layer starts from its last states, and takes no others")
	case b.stateful[base]:
		b.Errorf("a stateful layer can be called only once for each sample")
	default:
		b.stateful[base] = true
	}
	layer := b.graph.Layer
	defer func() { b.graph.Layer = layer }()
	for _, name := range []string{"state", "memory"}[:count] {
		b.graph.Layer = layer + "_" + name
		previous = append(previous, b.graph.Previous(units))
	}
	return previous
}
