package importer

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/layers"
)

// Limits on a file, far above those that people make. A short file can describe a vast model.
const (
	// MaxRank is the most axes that a sample may have.
	MaxRank = 8

	maxElements = 1 << 29 // of all weights, counting each use
	// A file may give freeElements of them, and elementsPerByte more for each of its bytes.
	freeElements    = 1 << 22
	elementsPerByte = 4
	layerCost       = 128 // what a layer counts as, in weights
)

// A File has what a [Builder] must know of the file as a whole.
type File struct {
	Name string
	// Bytes is its size with any data beside it, which limits the model's.
	Bytes int
	// Batch is the size of the batch, or [OpenBatch].
	Batch int
	// ChannelsLast says that the channels of its images follow the pixels.
	ChannelsLast bool
	// Notes become those of the model.
	Notes []string
}

// A Builder joins layers into a model, a node of the file at a time.
type Builder struct {
	File

	network layers.Network
	weights map[layers.Layer][][]float32 // to set once the model is built
	names   map[string]int               // how often each was asked for
	title   string                       // of the node being read
	fresh   map[layers.Layer]bool        // that node's layers, which may still be renamed
	pending *evaluation                  // of that node, if it works on constants
	spent   int
	err     error

	views      map[layers.Tensor]view // of the tensors that only rearrange another
	derived    map[derivation]layers.Tensor
	scorings   map[layers.Tensor]scoring
	rescalings map[layers.Tensor]rescaled // with the constants in the stored layout
}

// New returns a builder of an empty model.
func New(f File) *Builder {
	b := &Builder{
		File:    f,
		weights: map[layers.Layer][][]float32{}, names: map[string]int{}, fresh: map[layers.Layer]bool{},
		views: map[layers.Tensor]view{}, derived: map[derivation]layers.Tensor{}, scorings: map[layers.Tensor]scoring{},
		rescalings: map[layers.Tensor]rescaled{},
	}
	if f.Name != "" {
		b.network.Name = b.unique(f.Name)
	}
	return b
}

// Err returns the first error.
func (b *Builder) Err() error { return b.err }

// OK notes err, and reports whether all is well so far.
func (b *Builder) OK(err error) bool {
	b.err = cmp.Or(b.err, err)
	return b.err == nil
}

// Fail notes an error.
func (b *Builder) Fail(format string, args ...any) { b.OK(fmt.Errorf(format, args...)) }

// Spend reports whether the reader may go on and hold so many more numbers.
func (b *Builder) Spend(elements int) bool {
	limit := min(freeElements+elementsPerByte*min(b.Bytes, maxElements), maxElements)
	b.spent += min(max(elements, 0), maxElements+1)
	if b.spent > limit && b.err == nil {
		b.Fail("the model is past the limit of %d weights for a file of its size", limit)
	}
	return b.err == nil
}

// Begin starts a node. The layers that compute it are named after the title, or
// after their classes if that is empty.
func (b *Builder) Begin(title string) {
	b.title, b.fresh = title, map[layers.Layer]bool{}
}

// Input adds an input to the model. The first size of its shape may be [OpenBatch].
func (b *Builder) Input(name string, shape []int) Value {
	x := Value{shape: shape, unbatched: true}
	switch {
	case len(shape) > 0 && (shape[0] == b.Batch || b.Batch == OpenBatch):
		x = Value{shape: shape[1:]}
	case b.Batch != 1:
		b.Fail("input %q: want a batch of %d as the others have, got shape %v", name, b.Batch, shape)
	}
	input := layers.Input(kerasShape(x.shape)...)
	input.Name, x.tensor = b.unique(name), input
	b.network.Inputs = append(b.network.Inputs, input)
	return x
}

// State adds a tensor that the model keeps from one sample to the next, and that starts as zeros
// unless it has initial values. It returns the tensor, and the function to give its next value to.
func (b *Builder) State(name string, shape []int, initial []float32) (previous Value, assign func(next Value)) {
	previous = b.Input(name, shape)
	s := layers.State{Input: b.network.Inputs[len(b.network.Inputs)-1].Name}
	if !allZero(initial) {
		s.Initial = initial
	}
	return previous, func(next Value) {
		b.Begin(s.Input + "_next")
		next = b.Identity(b.Reshape(next, shape))
		call, _ := next.tensor.Source()
		s.Output = call.Layer.Common().Name
		b.Output(next)
		b.network.States = append(b.network.States, s)
	}
}

// Named returns x, in the file's layout, as the result of a layer with the given
// name. That is the node's own last layer if it has one.
func (b *Builder) Named(name string, x Value) Value {
	x = b.first(x)
	if !b.Rename(name, x) {
		x = b.Identity(x)
		b.Rename(name, x)
	}
	return x
}

// Rename names the layer that computes x if it is the node's own, and reports whether it is.
func (b *Builder) Rename(name string, x Value) bool {
	call, _ := x.tensor.Source()
	if !b.fresh[call.Layer] {
		return false
	}
	call.Layer.Common().Name = b.unique(name)
	delete(b.fresh, call.Layer)
	return true
}

// Identity returns x, in the file's layout, from a layer that is named after the node.
func (b *Builder) Identity(x Value) Value { return b.apply(&layers.Identity{}, b.first(x)) }

// Output adds an output to the model. It takes the name of the layer that computes x.
func (b *Builder) Output(x Value) { b.network.Outputs = append(b.network.Outputs, b.first(x).tensor) }

// Build returns the model, or the first error.
func (b *Builder) Build() (*layers.Model, error) {
	if b.err != nil {
		return nil, b.err
	}
	return layers.Build(&b.network, layers.BuildOptions{Loading: b.spent + 1, Weights: b.weights, Notes: b.Notes})
}

// unique returns a name that Keras allows and no other layer has.
func (b *Builder) unique(name string) string {
	name = strings.ReplaceAll(cmp.Or(strings.Trim(name, "/"), "layer"), "/", "_")
	for {
		b.names[name]++
		if b.names[name] == 1 {
			return name
		}
		name = fmt.Sprint(name, "_", b.names[name])
	}
}

func (b *Builder) call(l layers.Layer, title string, inputs ...layers.Tensor) layers.Tensor {
	b.Spend(layerCost)
	l.Common().Name = b.unique(cmp.Or(title, naming.SnakeCase(layers.Class(l))))
	b.fresh[l] = true
	return layers.Call(l, inputs...)
}

// apply calls a layer, named after the node, and returns a result with the shape and layout of x.
func (b *Builder) apply(l layers.Layer, x Value, others ...Value) Value {
	inputs := []layers.Tensor{x.tensor}
	for _, other := range others {
		inputs = append(inputs, other.tensor)
	}
	return x.heldBy(b.call(l, b.title, inputs...))
}

// arrange calls a layer that only moves elements, and leaves the node's name free.
func (b *Builder) arrange(l layers.Layer, x Value) Value {
	y := x.heldBy(b.call(l, "", x.tensor))
	y.positive = x.positive
	return y
}

// operation returns the layer for a function of keras.ops.
func operation(class string, settings map[string]any) layers.Layer {
	l := layers.New("ops." + class).(*layers.Operation)
	l.Settings = settings
	return l
}
