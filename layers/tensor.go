package layers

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
