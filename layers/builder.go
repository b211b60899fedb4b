package layers

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// Limits on a model, far above those that people make.
const (
	maxCalls     = 50_000  // of layers, counting each use of a nested model in full
	maxDepth     = 64      // of layers inside layers
	maxConstants = 1 << 23 // scales, offsets and positions that layers derive from their settings
)

// A Builder turns one call of a layer into ops. It keeps the first error, after
// which its methods do nothing, so a layer need not check each step.
type Builder struct {
	*build
	layer     Layer
	prefix    string // of the names of the layer's weights
	depth     int
	frozen    bool
	inference bool // the layer or one around it was called with training=False

	keras      [2]int // Network.Keras of the network that holds the layer
	firstMasks bool   // its Network.FirstMasks
	masking    *maskedCall
	normalized bool           // a batch norm reads the result
	normalizes map[*Node]bool // in a network's own Builder, the calls whose results a batch norm reads

	inputs, outputs []*Value
	tookInputs      bool
	args            []any
	keywords        map[string]any // those not yet read
}

// A build is the state that all the calls of one model share.
type build struct {
	graph      *graph.Graph
	options    BuildOptions
	random     *rand.Rand
	calls      int // counted against maxCalls
	constants  int // counted against maxConstants
	created    int // elements of new weights
	used       map[*Variable]bool
	names      map[*Base]string    // each layer's name in the graph
	taken      map[string]bool     // those names as a set
	masks      map[*Value]*Value   // the padding mask of each value that has one
	scalars    map[*Value]bool     // values that have no axis in Keras
	categories map[*Value]category // of the values that are indices
	shapes     map[*Base][][]int   // of the results of each layer's first call
	stateful   map[*Base]bool      // the stateful layers that have been called
	feedsBack  bool                // the network has States

	maskedCalls  map[*Node]*maskedCall
	oldMaskRules bool // some mask followed a rule of an older version of Keras

	quantizing  bool                  // the graph is for a quantized plan
	outputGrids map[string]*FakeQuant // by the layer's name in the graph
	notes       []string
}

// Errorf fails the model in the name of the current layer, and returns a value
// for Emit to return.
func (b *Builder) Errorf(format string, args ...any) *Value { return b.graph.Errorf(format, args...) }

// Failed reports whether there has been an error.
func (b *Builder) Failed() bool { return b.graph.Err() != nil }

// Notef adds a line about the current layer to [Model.Notes].
func (b *Builder) Notef(format string, args ...any) {
	note := fmt.Sprintf("layer %q: %s", b.graph.Layer, fmt.Sprintf(format, args...))
	if len(b.notes) == 0 || b.notes[len(b.notes)-1] != note {
		b.notes = append(b.notes, note)
	}
}

// Inputs returns all the inputs of the call. A layer that does not ask for them
// must have just one.
func (b *Builder) Inputs() []*Value {
	b.tookInputs = true
	return b.inputs
}

// Outputs makes the call's result several values. Emit returns what it returns.
func (b *Builder) Outputs(values ...*Value) *Value {
	b.outputs = values
	return values[0]
}

// Argument returns the call's argument at a position or under a keyword, or
// nil. A tensor comes as a *Value. A keyword that is never read is an error.
func (b *Builder) Argument(position int, keyword string) any {
	b.tookInputs = true
	value := b.keywords[keyword]
	delete(b.keywords, keyword)
	if position >= 0 && position < len(b.args) {
		value = b.args[position]
	}
	return MapArguments(value, func(i InputIndex) any { return b.inputs[i] })
}

// Call applies a layer that is part of the current one, which Keras keeps under
// the given attribute. A layer without weights needs none.
func (b *Builder) Call(attribute string, l Layer, inputs ...*Value) *Value {
	return b.part(attribute, &Node{Layer: l}, inputs)[0]
}

// part is Call for a layer that may have several results.
func (b *Builder) part(attribute string, n *Node, inputs []*Value) []*Value {
	if n.Layer == nil {
		return []*Value{b.Errorf("want a layer as its %s, got none", attribute)}
	}
	base := b.layer.Common()
	if attribute == "" {
		return b.call(n, b.prefix, inputs)
	}
	// Emit may make a new part in each call. Keeping the first one shares its weights among the calls.
	i := slices.IndexFunc(base.parts, func(p Part) bool { return p.Attribute == attribute })
	if i >= 0 {
		n.Layer = base.parts[i].Layer
	} else {
		base.parts = append(base.parts, Part{attribute, unwrap(n.Layer)})
	}
	return b.call(n, b.prefix+"/"+attribute, inputs)
}

// call emits a node, and returns at least one value.
func (b *Builder) call(n *Node, prefix string, inputs []*Value) []*Value {
	switch b.calls++; {
	case b.calls > maxCalls || len(b.graph.Nodes) > 4*maxCalls:
		b.Errorf("the model is past the limit of %d calls of layers", maxCalls)
	case b.depth > maxDepth:
		b.Errorf("layers are nested more than %d deep", maxDepth)
	case len(inputs) == 0:
		b.Errorf("want an input, got none")
	}
	if err := applyDefaults(n.Layer); err != nil || b.Failed() {
		return []*Value{b.Errorf("%w", err)}
	}
	c := &Builder{
		build: b.build, layer: n.Layer, prefix: prefix, depth: b.depth + 1,
		frozen: b.frozen || n.Layer.Common().Frozen, inference: b.inference,
		keras: b.keras, firstMasks: b.firstMasks, normalized: b.normalizes[n],
		inputs: inputs, args: n.Args, keywords: maps.Clone(n.Keywords),
	}
	if n.Args == nil && n.Keywords == nil {
		for i := range inputs {
			c.args = append(c.args, InputIndex(i))
		}
	}
	if n.Keywords["training"] == false {
		c.inference = true
	}
	if n.Keywords["training"] == true {
		c.Notef("it was called with training=True, but runs as in training only while training")
	}
	delete(c.keywords, "training")

	_, inBidirectional := b.layer.(*Bidirectional)
	handed := c.takeMasks() || inBidirectional && b.masking.handed
	c.masking = &maskedCall{in: c.masksOf(c.inputs), handed: handed}
	y := c.emit(c.inputs[0])
	for _, keyword := range slices.Sorted(maps.Keys(c.keywords)) {
		value := c.keywords[keyword]
		if value != nil {
			b.Errorf("the argument %q is not supported", keyword)
		}
	}
	if !c.tookInputs && len(c.inputs) > 1 {
		b.Errorf("want 1 input, got %d", len(inputs))
	}
	if y == nil {
		y = b.Errorf("Emit returned nil")
	}
	if c.outputs == nil {
		c.passScalar(y)
		c.outputs = []*Value{c.passMasks(y)}
	}
	c.masking.results, c.masking.out = c.outputs, c.masksOf(c.outputs)
	if b.maskedCalls[n] == nil {
		b.maskedCalls[n] = c.masking
	}
	return c.outputs
}

func (b *Builder) apply(op graph.Op, in ...*Value) *Value { return b.graph.Apply(op, in...) }

// Function applies f to each element. Slope is its derivative at x, where y is
// f(x). In a quantized model it becomes a table.
func (b *Builder) Function(name string, f func(x float32) float32, slope func(x, y float32) float32, x *Value) *Value {
	return b.apply(graph.Function{Name: name, F: f, Slope: slope}, x)
}
