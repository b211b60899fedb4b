package floatmodel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/layers"
)

type value = importer.Value

// Options fix the sizes that a file leaves open, and say where its model ends.
type Options = importer.Options

// A reader hands a file's nodes to the importer.
type reader struct {
	*importer.Builder
	graph     *dataflow.Graph
	values    map[*dataflow.Value]value
	truncated map[*dataflow.Value]bool  // indices that still have their fractions
	dealt     map[*dataflow.Value][]int // the blocks of pixels that the file has dealt out to a batch

	ofConstants bool // no operand of the node being read is computed
}

// Read returns the model in a file with float32 activations, and weights of
// float32 or float16. One error names all the operators that it cannot read.
func Read(data []byte, options ...Options) (*layers.Model, error) {
	o := append(options, Options{})[0]
	g, err := dataflow.LoadFloat(data, o.Outputs)
	if err != nil {
		return nil, err
	}
	if err := fixInputs(g, o); err != nil {
		return nil, err
	}
	dropWrapping(g)
	if err := g.Refuse(refusal); err != nil {
		return nil, advise(err, g, func(n *dataflow.Node) bool { return refusal(n) != "" })
	}
	if err := settleInputs(g, o); err != nil {
		return nil, err
	}
	b := importer.New(importer.File{Name: g.Name, Bytes: len(data), Batch: 1, ChannelsLast: true})
	r := &reader{
		Builder: b, graph: g,
		values: map[tensor]value{}, truncated: map[tensor]bool{}, dealt: map[tensor][]int{},
	}
	for _, v := range g.Inputs {
		r.values[v] = r.Input(v.Name, v.Shape)
	}
	var keep []func(next value)
	for _, s := range g.States {
		previous, assign := r.State(cmp.Or(s.Name, "state"), s.Input.Shape, r.constant(s.Initial).Values)
		if s.Input.Type != schema.Float32 {
			r.Fail("variable %q: want float32, got %v", s.Name, s.Input.Type)
		}
		r.values[s.Input], keep = previous, append(keep, assign)
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	for _, n := range g.Nodes {
		r.read(n)
		if err := r.Err(); err != nil {
			err = fmt.Errorf("%s %q: %w", n.Kind(), n.Outputs[0].Name, err)
			return nil, advise(err, g, func(other *dataflow.Node) bool { return other == n })
		}
	}
	r.Begin("")
	r.ofConstants = false
	var outputs []value
	for _, v := range g.Outputs {
		if r.truncated[v] {
			r.Fail("output %q: cannot round to whole numbers", v.Name)
		}
		if r.dealt[v] != nil {
			r.Fail("output %q: %s", v.Name, onlyDilation)
		}
		outputs = append(outputs, r.operand(v))
	}
	for i, y := range r.Lifted(outputs) {
		if !outputs[i].Computed() && r.Err() == nil {
			y = r.Named(g.Outputs[i].Name, y)
		}
		r.Output(y)
	}
	for i, s := range g.States {
		keep[i](r.tensor(s.Output))
	}
	return r.Build()
}

// fixInputs makes constants of the inputs that the options fix.
func fixInputs(g *dataflow.Graph, o Options) error {
	if err := o.CheckConstants(names(g.Inputs)); err != nil {
		return err
	}
	var others []*dataflow.Value
	for _, v := range g.Inputs {
		number, ok := o.Constants[v.Name]
		if !ok {
			others = append(others, v)
			continue
		}
		c, err := importer.Filled(v.Shape, number, v.Type != schema.Float32)
		if err != nil {
			return fmt.Errorf("input %q: %w", v.Name, err)
		}
		if v.Type == schema.Int32 || v.Type == schema.Int64 {
			share(v, c)
		} else {
			v.Type, v.Data = schema.Float32, schema.Bytes(c.Values)
		}
	}
	g.Inputs = others
	return nil
}

// settleInputs gives the inputs the sizes that the file leaves open. Its batch is that which it stores.
func settleInputs(g *dataflow.Graph, o Options) error {
	var stated [][]int
	for _, v := range g.Inputs {
		stated = append(stated, v.OpenSample())
	}
	samples, err := o.Fix(names(g.Inputs), stated)
	for i, sample := range samples {
		v := g.Inputs[i]
		err = cmp.Or(err, v.Settle(slices.Concat(v.Shape[:min(len(v.Shape), 1)], sample)))
	}
	return err
}

func names(values []*dataflow.Value) (all []string) {
	for _, v := range values {
		if v != nil && v.Data == nil {
			all = append(all, v.Name)
		}
	}
	return all
}

// advise adds to an error the outputs that would leave out the refused nodes.
func advise(err error, g *dataflow.Graph, refused func(*dataflow.Node) bool) error {
	links := make([]importer.Link, len(g.Nodes))
	for i, n := range g.Nodes {
		links[i] = importer.Link{
			Inputs: names(n.Inputs), Outputs: names(n.Outputs), Refused: refused(n), Measures: n.Op == schema.Shape,
		}
	}
	return importer.Advise(err, links, names(g.Inputs), names(g.Outputs))
}

func refusal(n *dataflow.Node) string {
	_, known := operators[n.Op]
	if !known || n.Op == schema.Custom && n.Custom != transposeConvBias {
		return n.Kind() + " in a float model"
	}
	for _, v := range slices.Concat(n.Inputs, n.Outputs) {
		if v != nil && v.Type != schema.Float32 && (len(v.Scale) > 0 || !slices.Contains(plainTypes, v.Type)) {
			return fmt.Sprint(v.Type, " ", n.Kind(), " in a float model")
		}
	}
	return ""
}

// plainTypes are those that a float model may have beside float32.
var plainTypes = []schema.Type{schema.Float16, schema.Int32, schema.Int64, schema.Bool}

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
	r.followDealing(n)
	if !r.OK(n.Infer()) || !r.OK(n.Unread()) {
		return
	}
	r.Begin("")
	defer r.End()
	r.ofConstants = !slices.ContainsFunc(n.Inputs, func(v tensor) bool { return r.values[v].Computed() })
	y := op.read(r, n)
	if name, ok := fused[n.Activation]; ok {
		y = r.Activation(name, r.computed(y))
	} else if n.Activation != schema.FusedNone && n.Op != schema.SequenceLSTM { // whose tanh it stands for
		r.Fail("cannot fuse activation %d", n.Activation)
	}
	r.define(n.Outputs[0], y)
}
