package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// A Value is a tensor in the graph that a [Builder] builds. It has
//
//	Shape []int    // of one sample
//	Size() int     // the number of elements in one sample
//	Channels() int // the length of the last axis
type Value = graph.Value

// A Layer is a pointer to a struct that embeds [Base]. Its settings are the
// fields tagged as [Register] describes.
type Layer interface {
	// Common returns the embedded Base.
	Common() *Base
	// Emit adds the layer's ops for the input x, and returns the result.
	Emit(b *Builder, x *Value) *Value
}

// Base is what all layers have.
type Base struct {
	// Name is unique in a model. If empty, it is made from the class.
	Name string `keras:"name"`
	// Frozen keeps training from changing the weights.
	Frozen bool `keras:"trainable,not"`
	// Trained is the grid that the layer's kernel was trained on elsewhere, if any.
	Trained WeightGrid

	class     string
	variables []*Variable
	parts     []Part
}

// A Part is a layer inside another. Attribute is Keras's name for its place.
type Part struct {
	Attribute string
	Layer     Layer
}

// Common implements [Layer].
func (b *Base) Common() *Base { return b }

// Variables returns the layer's own weights, in Keras's order and layout. They
// exist once a model has been built with the layer.
func (b *Base) Variables() []*Variable { return slices.Clone(b.variables) }

// Parts returns the layers inside this one.
func (b *Base) Parts() []Part { return slices.Clone(b.parts) }

// Named names a layer and returns it.
func Named(name string, l Layer) Layer {
	l.Common().Name = name
	return l
}

// Walk calls visit once for l and for each layer inside it, outermost first.
func Walk(l Layer, visit func(Layer)) {
	seen := map[*Base]bool{}
	var walk func(Layer)
	walk = func(l Layer) {
		if seen[l.Common()] {
			return
		}
		seen[l.Common()] = true
		visit(l)
		for _, p := range l.Common().parts {
			walk(p.Layer)
		}
	}
	walk(l)
}

// Variables returns the weights of l and of the layers inside it.
func Variables(l Layer) []*Variable {
	var all []*Variable
	Walk(l, func(l Layer) { all = append(all, l.Common().variables...) })
	return all
}

// Positional marks a layer that Keras calls as layer(a, b), and not as layer([a, b]).
// That decides how a call with several inputs is saved.
type Positional interface {
	Layer
	Positional()
}
