package floatmodel

import (
	"fmt"
	"slices"

	"github.com/x448/float16"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/layers"
)

type value = importer.Value

// A reader hands a file's nodes to the importer.
type reader struct {
	*importer.Builder
	values    map[*dataflow.Value]value
	truncated map[*dataflow.Value]bool // indices that still have their fractions
}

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
	b := importer.New(importer.File{Name: g.Name, Bytes: len(data), Batch: 1, ChannelsLast: true})
	r := &reader{b, map[*dataflow.Value]value{}, map[*dataflow.Value]bool{}}
	for _, v := range g.Inputs {
		r.values[v] = r.Input(v.Name, v.Shape)
	}
	for _, n := range g.Nodes {
		r.read(n)
		if err := r.Err(); err != nil {
			return nil, fmt.Errorf("%s %q: %w", n.Kind(), n.Outputs[0].Name, err)
		}
	}
	for _, v := range g.Outputs {
		if r.truncated[v] {
			r.Fail("output %q: cannot round to whole numbers", v.Name)
		}
		r.Output(r.tensor(v))
	}
	return r.Build()
}

func refusal(n *dataflow.Node) string {
	if _, ok := operators[n.Op]; !ok {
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

var fused = map[schema.Activation]string{
	schema.FusedRelu: "relu", schema.FusedRelu1: "hard_tanh", schema.FusedRelu6: "relu6",
}

func (r *reader) read(n *dataflow.Node) {
	op := operators[n.Op]
	if len(n.Inputs) < op.inputs || slices.Contains(n.Inputs[:op.inputs], nil) {
		r.Fail("want %d operands", op.inputs)
		return
	}
	r.followTruncation(n)
	if !r.OK(n.Unread()) {
		return
	}
	r.Begin("")
	y := op.read(r, n)
	if name, ok := fused[n.Activation]; ok {
		y = r.Activation(name, r.computed(y))
	} else if n.Activation != schema.FusedNone && n.Op != schema.SequenceLSTM { // whose tanh it stands for
		r.Fail("cannot fuse activation %d", n.Activation)
	}
	r.define(n.Outputs[0], y)
}

// define makes y, in the shape that the file stores, the value of v.
func (r *reader) define(v *dataflow.Value, y value) {
	if r.Err() != nil {
		return
	}
	y = r.Reshape(y, v.Shape)
	if y.Computed() {
		y = r.Named(v.Name, y)
	}
	r.values[v] = y
}

// operand returns the value of v, whether it is constant or not.
func (r *reader) operand(v *dataflow.Value) value {
	x, ok := r.values[v]
	if !ok {
		x = r.decode(v)
	}
	if x.Constant != nil && !r.Spend(len(x.Constant.Values)) {
		return importer.Placeholder()
	}
	return x
}

func (r *reader) decode(v *dataflow.Value) value {
	if v == nil || v.Data == nil || v.Type != schema.Float32 && v.Type != schema.Float16 {
		r.Fail("want an operand that depends on the model's inputs, or a float constant")
	}
	if r.Err() != nil {
		return importer.Placeholder()
	}
	c := &importer.Constant{Shape: v.Shape}
	if v.Type == schema.Float32 {
		c.Values = schema.Numbers[float32](v.Data)
		return value{Constant: c}
	}
	for _, bits := range schema.Numbers[int16](v.Data) {
		c.Values = append(c.Values, float16.Frombits(uint16(bits)).Float32())
	}
	return value{Constant: c}
}

// tensor returns the value of v, which must depend on the model's inputs.
func (r *reader) tensor(v *dataflow.Value) value { return r.computed(r.operand(v)) }

func (r *reader) computed(x value) value {
	if !x.Computed() {
		r.Fail("want an operand that depends on the model's inputs")
		return importer.Placeholder()
	}
	return x
}

// constant returns the value of v, which has no elements if v is nil.
func (r *reader) constant(v *dataflow.Value) *importer.Constant {
	if v == nil {
		return new(importer.Constant)
	}
	c := r.operand(v).Constant
	if c == nil {
		r.Fail("want %q to be a constant", v.Name)
		return new(importer.Constant)
	}
	return c
}
