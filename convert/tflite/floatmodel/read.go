package floatmodel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/x448/float16"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/layers"
)

// Read returns the model in a file with float32 activations, and weights of
// float32 or float16. One error names all the operators that it cannot read.
func Read(data []byte) (*layers.Model, error) {
	g, err := dataflow.Load(data)
	if err != nil {
		return nil, err
	}
	dropWrapping(g)
	if err := g.Refuse(refusal); err != nil {
		return nil, err
	}
	r := &reader{
		tensors: map[*dataflow.Value]tensor{}, halves: map[*dataflow.Value]*dataflow.Value{},
		weights: map[layers.Layer][][]float32{}, names: map[string]int{}, truncated: map[*dataflow.Value]bool{}, budget: 1<<22 + 2*len(data),
	}
	network := &layers.Network{Base: layers.Base{Name: g.Name}}
	for _, v := range g.Inputs {
		input := layers.Input(v.Sample()...)
		input.Name, r.tensors[v] = r.unique(v.Name), tensor{input, v.Sample()}
		network.Inputs = append(network.Inputs, input)
	}
	for _, n := range g.Nodes {
		op := operators[n.Op]
		if len(n.Inputs) < op.inputs || slices.Contains(n.Inputs[:op.inputs], nil) {
			r.fail("want %d operands", op.inputs)
		} else if r.followTruncation(n); r.ok(n.Unread()) {
			op.read(r, n)
		}
		if r.err != nil {
			return nil, fmt.Errorf("%s %q: %w", n.Kind(), n.Outputs[0].Name, r.err)
		}
	}
	for _, v := range g.Outputs {
		if r.truncated[v] {
			r.fail("output %q: cannot round to whole numbers", v.Name)
		}
		network.Outputs = append(network.Outputs, r.operand(v).Tensor)
	}
	if r.err != nil {
		return nil, r.err
	}
	return layers.Build(network, layers.BuildOptions{Loading: r.elements + 1, Weights: r.weights})
}

func refusal(n *dataflow.Node) string {
	if _, known := operators[n.Op]; !known {
		return n.Kind() + " in a float model"
	}
	for _, v := range slices.Concat(n.Inputs, n.Outputs) {
		if isIndices(v) && slices.Contains(movers, n.Op) {
			continue
		}
		if v != nil && v.Type != schema.Float32 && (v.Data == nil || len(v.Scale) > 0) {
			return fmt.Sprint(v.Type, " ", n.Kind(), " in a float model")
		}
	}
	return ""
}

// A reader joins layers. It keeps its first error.
type reader struct {
	tensors          map[*dataflow.Value]tensor
	halves           map[*dataflow.Value]*dataflow.Value // the float16 constants behind float32 ones
	weights          map[layers.Layer][][]float32        // to set once the model is built
	truncated        map[*dataflow.Value]bool            // indices that still have their fractions
	names            map[string]int
	elements, budget int // since a short file can describe a vast model
	err              error
}

// layerCost is what a layer takes of the budget, which counts float32 elements.
const layerCost = 128

// A tensor knows the shape of a sample before the model is built.
type tensor struct {
	layers.Tensor
	shape []int
}

func (r *reader) ok(err error) bool {
	r.err = cmp.Or(r.err, err)
	return r.err == nil
}

func (r *reader) fail(format string, args ...any) { r.ok(fmt.Errorf(format, args...)) }

// unique returns a name that Keras allows and no other layer has.
func (r *reader) unique(name string) string {
	name = strings.ReplaceAll(cmp.Or(name, "tensor"), "/", "_")
	for r.names[name]++; r.names[name] > 1; r.names[name]++ {
		name = fmt.Sprint(name, "_", r.names[name])
	}
	return name
}

func (r *reader) operand(v *dataflow.Value) tensor {
	t, ok := r.tensors[v]
	if !ok {
		r.fail("want an operand that depends on the model's inputs")
		return tensor{layers.Input(1), []int{1}}
	}
	return t
}

// constant returns the elements of v, or nil if it is not a constant.
func (r *reader) constant(v *dataflow.Value) (values []float32) {
	if v = cmp.Or(r.halves[v], v); v == nil || v.Data == nil {
		return nil
	}
	if r.elements += v.Size(); r.elements > r.budget {
		r.fail("the model is too large for the size of its file")
		return nil
	}
	switch v.Type {
	case schema.Float32:
		values = schema.Numbers[float32](v.Data)
	case schema.Float16:
		for _, bits := range schema.Numbers[int16](v.Data) {
			values = append(values, float16.Frombits(uint16(bits)).Float32())
		}
	}
	return values
}

// apply calls a layer whose result has the given shape.
func (r *reader) apply(l layers.Layer, shape []int, inputs ...tensor) tensor {
	var tensors []layers.Tensor
	for _, x := range inputs {
		tensors = append(tensors, x.Tensor)
	}
	if r.budget -= layerCost; r.budget < r.elements {
		r.fail("the model is too large for the size of its file")
	}
	l.Common().Name = r.unique(naming.SnakeCase(layers.Class(l)))
	return tensor{layers.Call(l, tensors...), shape}
}

// view returns x in the given shape.
func (r *reader) view(x tensor, shape ...int) tensor {
	if slices.Equal(x.shape, shape) {
		return x
	}
	return r.apply(&layers.Reshape{TargetShape: shape}, shape, x)
}

var fused = map[schema.Activation]string{schema.FusedRelu: "relu", schema.FusedRelu1: "hard_tanh", schema.FusedRelu6: "relu6"}

// define makes y, after the node's fused activation, the tensor that holds v.
func (r *reader) define(n *dataflow.Node, v *dataflow.Value, y tensor) {
	if name, ok := fused[n.Activation]; ok {
		y = r.apply(&layers.Activation{Activation: name}, y.shape, y)
	} else if n.Activation != schema.FusedNone {
		r.fail("cannot fuse activation %d", n.Activation)
	}
	if y = r.view(y, v.Sample()...); slices.ContainsFunc(n.Inputs, func(x *dataflow.Value) bool { return r.tensors[x].Tensor == y.Tensor }) {
		y = r.apply(&layers.Identity{}, y.shape, y)
	}
	call, _ := y.Source()
	if r.err == nil {
		call.Layer.Common().Name, r.tensors[v] = r.unique(v.Name), y
	}
}

// finish applies the last layer of a node.
func (r *reader) finish(n *dataflow.Node, l layers.Layer, inputs ...tensor) {
	r.define(n, n.Outputs[0], r.apply(l, n.Outputs[0].Sample(), inputs...))
}
