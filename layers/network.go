package layers

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/naming"
)

// A Tensor stands for an input of a model, or a result of a call, while layers
// are being joined.
type Tensor interface {
	// Source returns the call that computes it, and which of its results it is.
	Source() (*Node, int)
}

// A Node is one call of a layer. As a [Tensor] it is the call's first result.
type Node struct {
	Layer  Layer
	Inputs []Tensor
	// Args and Keywords are the arguments as Keras records them: JSON values, with
	// an [InputIndex] for each tensor. Without either, the Inputs are all.
	Args     []any
	Keywords map[string]any
}

// An InputIndex stands for one of a node's Inputs among its arguments.
type InputIndex int

// MapArguments copies an argument, replacing each [InputIndex] by f of it.
func MapArguments(argument any, f func(InputIndex) any) any {
	switch argument := argument.(type) {
	case InputIndex:
		return f(argument)
	case []any:
		list := make([]any, len(argument))
		for i, item := range argument {
			list[i] = MapArguments(item, f)
		}
		return list
	case map[string]any:
		table := map[string]any{}
		for key, item := range argument {
			table[key] = MapArguments(item, f)
		}
		return table
	}
	return argument
}

// Call applies a layer, or a model, to tensors. Calling one layer several times
// shares its weights. Errors come when the model is built.
func Call(l Layer, inputs ...Tensor) *Node { return &Node{Layer: unwrap(l), Inputs: inputs} }

// Chain applies layers one after another.
func Chain(x Tensor, layers ...Layer) Tensor {
	for _, l := range layers {
		x = Call(l, x)
	}
	return x
}

// Source implements [Tensor].
func (n *Node) Source() (*Node, int) { return n, 0 }

// Output returns one of the results of a layer that has several.
func (n *Node) Output(i int) Tensor { return output{n, i} }

type output struct {
	node  *Node
	index int
}

func (o output) Source() (*Node, int) { return o.node, o.index }

// InputLayer is an input of a model, and the [Tensor] that stands for it.
type InputLayer struct {
	Base
	// Shape has 0 for a size that is not known, as only a nested model's may be.
	Shape []int
	// Scalar says that a sample, of shape (1), is in Keras a number without an axis.
	Scalar bool
	// DType is what Keras converts the data to. The default is "float32".
	DType string

	node Node
}

func init() { register(&InputLayer{}) }

// Input returns an input whose samples have the given shape.
func Input(shape ...int) *InputLayer { return &InputLayer{Shape: shape} }

// Source implements [Tensor].
func (l *InputLayer) Source() (*Node, int) {
	if l.node.Layer == nil {
		l.node.Layer = l
	}
	return &l.node, 0
}

// Emit implements [Layer].
func (l *InputLayer) Emit(b *Builder, _ *Value) *Value {
	return b.Errorf("an input cannot be applied to a tensor")
}

// A Network is layers and how they are joined. [Build] makes it a [Model]. It is
// also a layer, which is how models nest.
type Network struct {
	Base
	Inputs  []*InputLayer
	Outputs []Tensor
	// Layers lists the layers in the order that Keras numbers them. Building adds
	// those that are missing.
	Layers []Layer
	// Sequential says that Keras holds it as a Sequential model.
	Sequential bool
	// Keras is the major and minor version whose rules for masks it follows. The
	// zero value is 3.16.
	Keras [2]int
	// FirstMasks keeps two rules by which the first release differed from Keras 3,
	// for the models that it saved: a mask that a network is given as an argument
	// does not stay on its input, and a recurrent layer with initial states reads its mask.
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
				return fmt.Errorf("the outputs depend on %s %q, which has no input and is not an input of the model", Class(node.Layer), node.Layer.Common().Name)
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

// enrol completes n.Layers, names the layers, and returns the nodes.
func (n *Network) enrol(b *Builder) ([]*Node, error) {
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
			if name := naming.Numbered(stem, next[stem]); !named[name] {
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
	nodes, err := n.enrol(b)
	if err != nil {
		return b.Errorf("%w", err)
	}
	if len(b.Inputs()) != len(n.Inputs) {
		return b.Errorf("want %d inputs, got %d", len(n.Inputs), len(b.inputs))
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
			if node, index := t.Source(); index >= 0 && index < len(results[node]) {
				all[i] = results[node][index]
			} else {
				all[i] = b.Errorf("want result %d of layer %q, which has %d", index, node.Layer.Common().Name, len(results[node]))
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
