package layers

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/naming"
)

// A Network is layers and how they are joined. [Build] makes it a [Model]. It is
// also a layer, which is how models nest.
type Network struct {
	Base
	Inputs  []*InputLayer
	Outputs []Tensor
	// States feeds some inputs from some outputs. Such a network cannot be nested.
	States []State
	// Layers lists the layers in the order that Keras numbers them. Building adds
	// those that are missing.
	Layers []Layer
	// Sequential says that Keras holds it as a Sequential model.
	Sequential bool
	// Keras is the major and minor version whose rules for masks it follows. The
	// zero value is 3.16.
	Keras [2]int
	// FirstMasks is set when a file written by qat's first release is loaded. Such a
	// model was trained with two rules that differ from Keras 3's: a mask that a
	// network is given as an argument does not stay on its input, and a recurrent
	// layer with initial states reads its input's mask.
	FirstMasks bool
}

// Stack returns the network that applies layers in turn. The first may be an input.
func Stack(layers ...Layer) *Network {
	input := &InputLayer{}
	if len(layers) > 0 {
		if first, ok := layers[0].(*InputLayer); ok {
			input, layers = first, layers[1:]
		}
	}
	return &Network{Inputs: []*InputLayer{input}, Outputs: []Tensor{Chain(input, layers...)}, Sequential: true}
}

func (n *Network) className() string {
	if n.Sequential {
		return "Sequential"
	}
	return "Functional"
}

// Nodes returns the calls that the outputs need, each after those that it
// reads. The inputs are not among them.
func (n *Network) Nodes() ([]*Node, error) {
	if len(n.Inputs) == 0 || len(n.Outputs) == 0 || slices.Contains(n.Inputs, nil) {
		return nil, errors.New("want at least one input and one output")
	}
	var nodes []*Node
	done := map[*Node]bool{} // false while a node's inputs are being visited
	for _, input := range n.Inputs {
		node, _ := input.Source()
		if done[node] {
			return nil, fmt.Errorf("the input %q is listed twice", input.Name)
		}
		done[node] = true
	}
	var visit func(tensors []Tensor) error
	visit = func(tensors []Tensor) error {
		for _, t := range tensors {
			if t == nil {
				return errors.New("a tensor is nil")
			}
			node, _ := t.Source()
			switch finished, seen := done[node]; {
			case finished:
				continue
			case node == nil || node.Layer == nil:
				return errors.New("a layer is nil")
			case seen:
				return fmt.Errorf("layer %q depends on its own result", node.Layer.Common().Name)
			case len(node.Inputs) == 0:
				return fmt.Errorf("the outputs depend on %s %q, which has no input and is not an input of the model",
					Class(node.Layer), node.Layer.Common().Name)
			}
			done[node] = false
			if err := visit(node.Inputs); err != nil {
				return err
			}
			done[node], nodes = true, append(nodes, node)
		}
		return nil
	}
	err := visit(n.Outputs)
	return nodes, err
}

// collectLayers completes n.Layers, gives each layer a name, and returns the nodes.
func (n *Network) collectLayers(b *Builder) ([]*Node, error) {
	nodes, err := n.Nodes()
	if err != nil {
		return nil, err
	}
	all := slices.Clone(n.Layers)
	for _, input := range n.Inputs {
		all = append(all, input)
	}
	for _, node := range nodes {
		all = append(all, unwrap(node.Layer))
	}
	n.Layers, n.parts = nil, nil
	named, listed := map[string]bool{}, map[*Base]bool{}
	for _, l := range all {
		base := l.Common()
		if listed[base] {
			continue
		}
		if named[base.Name] && base.Name != "" {
			return nil, fmt.Errorf("two layers are named %q", base.Name)
		}
		named[base.Name], listed[base] = true, true
		n.Layers, n.parts = append(n.Layers, l), append(n.parts, Part{"layers", l})
	}
	next := map[string]int{}
	for _, l := range n.Layers {
		base := l.Common()
		for base.Name == "" {
			stem := naming.SnakeCase(Class(l))
			name := naming.Numbered(stem, next[stem])
			if !named[name] {
				base.Name, named[name] = name, true
			}
			next[stem]++
		}
		// A nested layer goes by its own name unless another has it.
		if b.names[base] == "" {
			name := base.Name
			for b.taken[name] {
				name = b.prefix + "/" + name
			}
			b.names[base], b.taken[name] = name, true
		}
	}
	return nodes, nil
}

// Emit implements [Layer].
func (n *Network) Emit(b *Builder, _ *Value) *Value {
	nodes, err := n.collectLayers(b)
	if err != nil {
		return b.Errorf("%w", err)
	}
	if len(b.Inputs()) != len(n.Inputs) {
		return b.Errorf("want %d inputs, got %d", len(n.Inputs), len(b.inputs))
	}
	if len(n.States) > 0 && b.depth > 1 {
		return b.Errorf("a model whose outputs feed its inputs cannot be a layer: give the states to the whole")
	}
	b.keras, b.firstMasks = n.Keras, n.FirstMasks
	results := map[*Node][]*Value{}
	for i, input := range n.Inputs {
		node, _ := input.Source()
		results[node] = b.inputs[i : i+1]
		b.shapes[&input.Base] = [][]int{b.dims(b.inputs[i])}
	}
	values := func(tensors []Tensor) []*Value {
		all := make([]*Value, len(tensors))
		for i, t := range tensors {
			node, index := t.Source()
			if index >= 0 && index < len(results[node]) {
				all[i] = results[node][index]
			} else {
				name := node.Layer.Common().Name
				all[i] = b.Errorf("want result %d of layer %q, which has %d", index, name, len(results[node]))
			}
		}
		return all
	}
	b.normalizes = map[*Node]bool{}
	for _, node := range nodes {
		if _, ok := node.Layer.(*BatchNormalization); ok {
			source, _ := node.Inputs[0].Source()
			b.normalizes[source] = true
		}
	}
	outer := b.graph.Layer
	for _, node := range nodes {
		base := node.Layer.Common()
		b.graph.Layer = b.names[base]
		results[node] = b.call(node, b.graph.Layer, values(node.Inputs))
		if b.shapes[base] == nil {
			for _, y := range results[node] {
				b.shapes[base] = append(b.shapes[base], b.dims(y))
			}
		}
	}
	b.graph.Layer = outer
	return b.Outputs(values(n.Outputs)...)
}

func shapesOf(values []*Value) [][]int {
	all := make([][]int, len(values))
	for i, v := range values {
		all[i] = slices.Clone(v.Shape)
	}
	return all
}
