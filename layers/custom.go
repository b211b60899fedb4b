package layers

import (
	"reflect"
	"slices"
	"sync"

	"github.com/go-qat/qat/internal/graph"
)

// A QuantizedForm is what a user's layer becomes in a quantized model.
type QuantizedForm struct {
	// Emit stands in for the Emit of the float layer l, and has its weights. It must
	// keep to what has an integer form: built-in layers and [Builder.Function].
	Emit func(l Layer, b *Builder, x *Value) *Value
	// AlignedInputs gives all the layer's inputs one format before it reads them.
	AlignedInputs bool
	// NoOutputQuantizer says that the layer passes its inputs' format on, and makes
	// it an error if it rounds. Any other layer's result gets a quantizer of its own.
	NoOutputQuantizer bool
}

var quantizedForms sync.Map // by the type of the float layer

// RegisterQuantized makes [Quantize] use a form for layers of example's type. A
// layer whose own Emit has an integer form needs none.
func RegisterQuantized(example Layer, form QuantizedForm) {
	quantizedForms.Store(reflect.TypeOf(example), form)
}

// emit adds the current layer's ops, or those of its quantized form.
func (b *Builder) emit(x *Value) *Value {
	found, _ := quantizedForms.Load(reflect.TypeOf(b.layer))
	form, ok := found.(QuantizedForm)
	if !ok || !b.quantizing {
		return b.layer.Emit(b, x)
	}
	if form.Emit == nil {
		form.Emit = Layer.Emit
	}
	if form.AlignedInputs {
		b.inputs = b.aligned(b.inputs)
	}
	first := len(b.graph.Nodes)
	y := form.Emit(b.layer, b, b.inputs[0])
	rounds := slices.ContainsFunc(b.graph.Nodes[first:], func(n *graph.Node) bool {
		return n.Op.Role() != graph.Preserving
	})
	switch {
	case y == nil || b.outputs != nil:
	case form.NoOutputQuantizer && rounds:
		return b.Errorf("its quantized form is to have no output quantizer, but computes new values")
	case !form.NoOutputQuantizer && !rounds:
		return b.apply(graph.Clamp{Min: -infinity, Max: infinity}, y)
	}
	return y
}

// aligned joins tensors and cuts them apart again, which makes them share a format.
func (b *Builder) aligned(inputs []*Value) []*Value {
	parts := make([]*Value, len(inputs))
	for i, x := range inputs {
		parts[i] = b.reshape(x, x.Size())
	}
	all, start := b.concat(0, slices.Clone(parts)), 0
	for i, x := range inputs {
		parts[i], start = b.reshape(b.slice(all, 0, start, x.Size(), 1), x.Shape...), start+x.Size()
	}
	return parts
}
