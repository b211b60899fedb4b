package layers

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/quantizers"
)

// A Model is a network whose weights exist and whose graph has been emitted.
// It is also a layer, for use in another model, with which it then shares its
// weights.
type Model struct {
	// Base holds the model's Name.
	*Base
	// Compiled is the loss and the optimizer that the model was saved with.
	Compiled Compiled
	// InputScaling is what was done to the data before it reached the inputs. It is saved and frozen
	// with the model, which does not apply it.
	InputScaling quantizers.InputScaling
	// Classes names each class, in the order of the scores, if that is known. It is saved with the model.
	Classes []string
	// History has each metric of the last training by epoch, under Keras's names
	// such as "loss" and "val_accuracy". It is saved, and dropped by [Quantize].
	History map[string][]float64
	// Attachment is what the package that read the model keeps with it. [Model.Clone]
	// copies it, and [Quantize] drops it.
	Attachment any

	plansHolder
	network      *Network
	built        *build
	plans        *plans.Set
	quantization *quantizers.Config
	wrappers     map[*Base]Layer
}

// plansHolder lets the module's other packages reach a model's plans.
type plansHolder = plans.Holder

// BuildOptions are the settings of [Build].
type BuildOptions struct {
	// Seed determines the initial weights.
	Seed uint64
	// Loading, if not 0, says that the weights will be set afterwards, and have no
	// more than so many elements. They start as zeros.
	Loading int
	// Weights gives layers the values of their variables, in the order of [Variables].
	Weights map[Layer][][]float32
	// Notes come first among [Model.Notes].
	Notes []string
}

// ErrUnknownShape is the cause of the error for an input whose size is open.
var ErrUnknownShape = errors.New("the input's shape is not fully known")

// Sequential builds the model that applies layers in turn, after an [Input].
func Sequential(layers ...Layer) (*Model, error) {
	return Build(Stack(layers...), BuildOptions{})
}

// Functional builds the model that computes outputs from inputs.
func Functional(inputs []*InputLayer, outputs ...Tensor) (*Model, error) {
	return Build(&Network{Inputs: inputs, Outputs: outputs}, BuildOptions{})
}

// Build emits a network's graph, and creates the weights that its layers lack.
// It also fills in the layers' names and defaults.
func Build(n *Network, options BuildOptions) (*Model, error) {
	m, err := newModel(n, BuildOptions{Seed: options.Seed, Loading: options.Loading, Notes: options.Notes}, false)
	if err != nil {
		return nil, err
	}
	for l, weights := range options.Weights {
		variables := Variables(l)
		if len(weights) < len(variables) {
			return nil, fmt.Errorf("layer %q: want %d weights, got %d", l.Common().Name, len(variables), len(weights))
		}
		for i, v := range variables {
			if err := v.SetValues(weights[i]); err != nil {
				return nil, err
			}
		}
	}
	return m, nil
}

func newModel(n *Network, options BuildOptions, quantizing bool) (*Model, error) {
	n.Name = cmp.Or(n.Name, naming.SnakeCase(n.className()))
	g := new(graph.Graph)
	b := &Builder{prefix: n.Name, build: &build{
		graph: g, options: options, quantizing: quantizing, random: rand.New(rand.NewPCG(options.Seed, 0)),
		used: map[*Variable]bool{}, names: map[*Base]string{}, taken: map[string]bool{}, shapes: map[*Base][][]int{},
		masks: map[*Value]*Value{}, maskedCalls: map[*Node]*maskedCall{}, scalars: map[*Value]bool{},
		notes: slices.Clone(options.Notes), outputGrids: map[string]*FakeQuant{}, categories: map[*Value]category{},
		stateful: map[*Base]bool{}, feedsBack: len(n.States) > 0,
	}}
	if _, err := n.collectLayers(b); err != nil {
		return nil, fmt.Errorf("model %q: %w", n.Name, err)
	}
	for _, input := range n.Inputs {
		if input.Shape == nil || slices.Contains(input.Shape, 0) {
			return nil, fmt.Errorf("input %q of shape %s: %w", input.Name, shapeText(input.Shape), ErrUnknownShape)
		}
		g.Layer = input.Name
		b.scalars[g.Input(slices.Clone(input.Shape)...)] = input.Scalar
	}
	g.Layer = n.Name
	g.Outputs = b.call(&Node{Layer: n}, n.Name, g.Inputs)
	if b.Failed() {
		return nil, g.Err()
	}
	if len(n.States) > 0 {
		if err := n.feedBack(b); err != nil {
			return nil, err
		}
	}
	plan := graph.NewPlan(g)
	set := &plans.Set{Graph: g, Masks: b.masks, Kernels: prunableKernels(n), Plan: plan, Float: plan}
	return &Model{Base: &n.Base, plansHolder: plans.Hold(set), network: n, built: b.build, plans: set}, nil
}

// Emit implements [Layer].
func (m *Model) Emit(b *Builder, x *Value) *Value {
	if m.quantization != nil {
		return b.Errorf("a quantized model cannot be a layer: nest the float model, and quantize the whole")
	}
	return m.network.Emit(b, x)
}

func (m *Model) className() string { return m.network.className() }

// unwrap returns the network of a float model, and any other layer as it is.
func unwrap(l Layer) Layer {
	if m, ok := l.(*Model); ok && m != nil && m.quantization == nil {
		return m.network
	}
	return l
}

// Network returns the model's float layers and how they are joined.
func (m *Model) Network() *Network { return m.network }

// Layers returns the model's layers. Those of a quantized model are wrappers.
func (m *Model) Layers() []Layer {
	all := slices.Clone(m.network.Layers)
	for i, l := range all {
		all[i] = cmp.Or(m.wrappers[l.Common()], l)
	}
	return all
}

// Layer returns the named layer, or nil. A layer of a nested model goes by its
// own name, or by "model/name" if a layer before it has that.
func (m *Model) Layer(name string) Layer {
	var found Layer
	Walk(m.network, func(l Layer) {
		if name != "" && m.built.names[l.Common()] == name {
			found = cmp.Or(m.wrappers[l.Common()], l)
		}
	})
	return found
}

// Weights returns every weight as training holds it, so that a change to one
// changes the model. [Variables] has them as Keras lays them out.
func (m *Model) Weights() []*Param {
	var all []*Param
	for _, v := range Variables(m.network) {
		all = append(all, v.params()...)
	}
	return all
}

// InputNames returns the name of each input. Like the other methods on inputs and
// outputs, it leaves out those of a [State].
func (m *Model) InputNames() []string { return m.network.ownInputs() }

// OutputNames returns the name of the layer behind each output, numbered if it
// is behind several.
func (m *Model) OutputNames() []string { return m.network.ownOutputs() }

// InputShapes returns the shape of one sample of each input.
func (m *Model) InputShapes() [][]int { return shapesOf(m.plans.Float.OwnInputs()) }

// OutputShapes returns the shape of one sample of each output.
func (m *Model) OutputShapes() [][]int { return shapesOf(m.plans.Float.Outputs) }

// Notes returns a line for each way in which training differs from Keras's.
func (m *Model) Notes() []string { return slices.Clone(m.built.notes) }
