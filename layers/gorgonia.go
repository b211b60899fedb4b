package layers

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
)

// Applied is a layer or a model in a gorgonia graph. It has the fields
//
//	Outputs    gorgonia.Nodes // one for each result
//	Learnables gorgonia.Nodes // one for each trainable weight, sharing its memory
//	Training   bool           // as Keras's training argument; may change between runs
type Applied = cpu.Embedding

// Apply adds a layer or a model to the gorgonia graph of its inputs, which are
// batches of float32 with channels last. Differentiate it with [gorgonia.Grad],
// and run it on a tape machine. A solver that steps its Learnables trains the
// layer itself, which can then be saved, quantized or frozen.
//
// A quantized model must be calibrated, and keeps its quantizers' steps. A final softmax or
// sigmoid is not rounded, since a small probability would become 0 and its logarithm useless. The cost
// is the caller's: regularizers are not added to it, nor constraints applied.
func Apply(l Layer, inputs ...*gorgonia.Node) (*Applied, error) {
	if l == nil || len(inputs) == 0 || slices.Contains(inputs, nil) {
		return nil, errors.New("want a layer and its input nodes, none of them nil")
	}
	m, ok := l.(*Model)
	if !ok {
		var err error
		if m, err = enclose(l, inputs); err != nil {
			return nil, err
		}
	}
	if err := m.UpdateFrozen(); err != nil {
		return nil, err
	}
	applied, err := cpu.Embed(m.plans.Plan, inputs...)
	if err != nil {
		return nil, fmt.Errorf("layer %q: %w", l.Common().Name, err)
	}
	return applied, nil
}

// enclose builds the model of one layer, with all of the layer's results.
func enclose(l Layer, inputs gorgonia.Nodes) (*Model, error) {
	n, call := new(Network), Call(l)
	for _, x := range inputs {
		if len(x.Shape()) < 2 {
			return nil, fmt.Errorf("%s: want a batch axis and at least one more, got shape %v", Class(l), x.Shape())
		}
		input := Input(x.Shape()[1:]...)
		n.Inputs, call.Inputs = append(n.Inputs, input), append(call.Inputs, input)
	}
	// Layers of one shape must not start alike, so the graph so far seeds each.
	options := BuildOptions{Seed: uint64(inputs[0].Graph().Nodes().Len())}
	n.Outputs = []Tensor{call}
	m, err := Build(n, options)
	if err != nil || len(m.LayerShapes(l)) == 1 {
		return m, err
	}
	for i := range len(m.LayerShapes(l)) - 1 {
		n.Outputs = append(n.Outputs, call.Output(i+1))
	}
	return Build(n, options)
}

// Gorgonia applies a function written in gorgonia's own ops. It is given a batch
// for each input and a node for each weight, and returns a batch. It must treat
// each sample on its own, and is called again for each batch size.
//
// A model with such a layer predicts and trains in float, and cannot be quantized.
func (b *Builder) Gorgonia(
	f func(inputs, weights gorgonia.Nodes) (*gorgonia.Node, error), inputs []*Value, weights ...*Param,
) *Value {
	if b.Failed() || len(inputs) == 0 {
		return b.Errorf("want an input for its gorgonia function, got none")
	}
	return b.apply(graph.Custom{Definition: cpu.Definition{Build: f, Weights: weights}}, inputs...)
}
