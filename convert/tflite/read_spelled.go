package tflite

import (
	"bytes"
	"math"
	"reflect"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// To recognize a layer that Write spells out in many nodes, the reader writes that layer again and
// compares the nodes.

// spelled returns the forms of the file that [Write] makes of one layer, or nil.
func (r *reader) spelled(op integer.Op, y, x *integer.Tensor) *forms {
	in, out := x.Like(x.Shape), y.Like(y.Shape)
	in.Name, out.Name = "x", "y"
	var file bytes.Buffer
	if !r.spend(1<<16+64*x.Channels()) || Write(&file, &integer.Model{
		Target: microTarget, Inputs: []*integer.Tensor{in}, Outputs: []*integer.Tensor{out},
		Layers: []*integer.Layer{{Name: out.Name, Op: op, Inputs: []*integer.Tensor{in}, Output: out}},
	}, Options{}) != nil {
		return nil
	}
	g, err := dataflow.Load(file.Bytes())
	if err != nil {
		return nil
	}
	return newForms(g, r)
}

// source returns the value of which v is a reshaped copy, or else v. The writer joins reshapes.
func (f *forms) source(v *dataflow.Value) *dataflow.Value {
	n := f.maker(v, schema.Reshape)
	if n != nil && sameFormat(n.Inputs[0], v) && n.Inputs[0].Size() == v.Size() {
		return n.Inputs[0]
	}
	return v
}

// match returns the nodes that compute y from x if, but for reshapes, they are those of a spelled layer.
func (f *forms) match(layer *forms, y, x *dataflow.Value) (nodes []*dataflow.Node) {
	if layer == nil {
		return nil
	}
	// Each written value, from the last back, must have one twin in the file.
	twins := map[*dataflow.Value]*dataflow.Value{
		layer.graph.Inputs[0]: f.source(x), layer.source(layer.graph.Outputs[0]): y,
	}
	alike := func(got, want *dataflow.Value) bool {
		return sameFormat(got, want) && slices.Equal(got.Shape, want.Shape) && bytes.Equal(got.Data, want.Data)
	}
	for _, want := range slices.Backward(layer.graph.Nodes) {
		if want.Op == schema.Reshape {
			continue
		}
		got := f.maker(twins[want.Outputs[0]], want.Op)
		if got == nil || !reflect.DeepEqual(got.Options, want.Options) || len(got.Inputs) != len(want.Inputs) ||
			!alike(got.Outputs[0], want.Outputs[0]) {
			return nil
		}
		for i, v := range want.Inputs {
			twin, source := f.source(got.Inputs[i]), layer.source(v)
			known := twins[source]
			if !alike(got.Inputs[i], v) || v.Data == nil && known != nil && known != twin {
				return nil
			}
			twins[source] = twin
		}
		nodes = append(nodes, got)
	}
	return nodes
}

// A spelledSoftmax is the layer that a form of [builder.softmax] stands for.
type spelledSoftmax struct {
	op     integer.Op
	logits *dataflow.Value
}

// softmaxes returns the layer of each node that ends such a form, and all the forms' nodes.
func (f *forms) softmaxes() (found map[*dataflow.Node]spelledSoftmax, parts map[*dataflow.Node]bool) {
	found, parts = map[*dataflow.Node]spelledSoftmax{}, map[*dataflow.Node]bool{}
	for _, n := range slices.Backward(f.graph.Nodes) {
		if parts[n] {
			continue
		}
		x, probe := f.logits(n), new(reader)
		if x == nil {
			continue
		}
		in, out := probe.describe(x), probe.describe(n.Outputs[0])
		if out.Type == integer.Int16 {
			out.Format = integer.Probability16
		}
		if probe.err != nil {
			continue
		}
		for _, op := range softmaxesOf(in) {
			for _, part := range f.match(f.spelled(op, out, in), n.Outputs[0], x) {
				found[n], parts[part] = spelledSoftmax{op, x}, true
			}
			if parts[n] {
				break
			}
		}
	}
	return found, parts
}

// logits returns the input of the softmax that n may end, or nil. It follows the first operand that is
// not constant back from n.
func (f *forms) logits(n *dataflow.Node) *dataflow.Value {
	y, passes := n.Outputs[0], n.Op == schema.Concatenation
	if passes {
		n = f.maker(n.Input(0), schema.Cast)
	}
	wide := n != nil && n.Op == schema.Cast && quantizedAs(y, schema.Int16, 0x1p-15, 0) &&
		f.maker(n.Input(0), schema.Minimum) != nil
	guarded := !passes && n.Op == schema.Minimum && quantizedAs(y, schema.Int8, 0x1p-8, math.MinInt8) &&
		y.Size() >= flatClasses
	const longest = 32
	for step := 0; (wide || guarded) && n != nil && step < longest; step++ {
		i := slices.IndexFunc(n.Inputs, func(v *dataflow.Value) bool { return v != nil && v.Data == nil })
		if i < 0 {
			break
		}
		v := n.Inputs[i]
		if step == 0 || v.Type != y.Type || n.Op != schema.Cast && n.Op != schema.Minimum {
			n = f.makers[v]
			continue
		}
		slice := f.maker(v, schema.StridedSlice)
		if passes && slice != nil {
			return slice.Inputs[0]
		}
		return v
	}
	return nil
}
