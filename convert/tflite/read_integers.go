package tflite

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// The engine has no arithmetic on plain int32 tensors. So the nodes that compute
// one are only noted, until a GATHER or a CAST makes codes of it. They must then be
// those that [Write] spells out for a layer.

// indices describes an int32 that is an input of the model, or only moves one.
func indices(v *dataflow.Value) *integer.Tensor {
	return &integer.Tensor{
		Shape: v.Sample(), Type: integer.Int32,
		Format: quantizers.Format{Scale: 1, Min: math.MinInt32, Max: math.MaxInt32},
	}
}

// deferred notes a node whose result is int32, and reports whether that is all there is to do.
func (r *reader) deferred(n *dataflow.Node) bool {
	if n.Outputs[0].Type != schema.Int32 {
		return false
	}
	r.producers[n.Outputs[0]] = n
	switch _, isLookUp := r.lookUps[n.Inputs[0]]; n.Op {
	case schema.Cast:
		return !isLookUp && r.tensors[n.Inputs[0]] == nil || r.isIndices(n.Inputs[0])
	case schema.Add, schema.Mul:
		return !isLookUp
	case schema.Sub, schema.Div, schema.Maximum, schema.Minimum:
		return true
	}
	return !slices.ContainsFunc(n.Inputs, r.isIndices)
}

func (r *reader) isIndices(v *dataflow.Value) bool {
	return r.tensors[v] != nil && r.tensors[v].Type == integer.Int32
}

// operands returns those of the node that computes v, if it is of this kind.
func (r *reader) operands(v *dataflow.Value, op schema.Builtin) (first, second *dataflow.Value) {
	n := r.producers[v]
	if n != nil && n.Op == op && n.Activation == schema.FusedNone {
		return n.Input(0), n.Input(1)
	}
	return nil, nil
}

// peel returns the operand and the constant of which an operator computes v, or
// else v and the constant that changes nothing.
func (r *reader) peel(v *dataflow.Value, op schema.Builtin, neutral int32) (*dataflow.Value, int32) {
	x, c := r.operands(v, op)
	if value, ok := scalarOf(c); ok {
		return x, value
	}
	return v, neutral
}

// scalarOf returns the value of c, if it is one constant int32.
func scalarOf(c *dataflow.Value) (value int32, ok bool) {
	if c == nil || c.Data == nil || c.Type != schema.Int32 || c.Size() != 1 {
		return 0, false
	}
	return int32(c.Integers()[0]), true
}

// unlimited undoes [builder.limit].
func (r *reader) unlimited(v *dataflow.Value) (x *dataflow.Value, lo, hi int32) {
	x, hi = r.peel(v, schema.Minimum, math.MaxInt32)
	x, lo = r.peel(x, schema.Maximum, math.MinInt32)
	return x, lo, hi
}

// embedding reads a GATHER of the rows of a table.
func (r *reader) embedding(n *dataflow.Node) {
	table, y := r.aligned(n.Inputs[0], n.Outputs[0]), r.describe(n.Outputs[0])
	x, lo, hi := r.unlimited(n.Inputs[1])
	shape := n.Inputs[0].Shape
	if !r.isIndices(x) || table.Constant == nil || len(shape) != 2 || n.Axis != 0 || lo > 0 || int(hi) < shape[0]-1 {
		r.fail("want the rows of a constant matrix, at indices that are an input of the model")
		return
	}
	y.Shape, y.Min, y.Max = append(slices.Clone(r.tensors[x].Shape), n.Inputs[0].Shape[1]), table.Min, table.Max
	r.define(n.Outputs[0], r.layer(&integer.Lookup{Codes: convert[int16](table.Constant)}, y, r.tensors[x]))
}

// saturated reads the CAST that ends [builder.saturate].
func (r *reader) saturated(n *dataflow.Node) {
	y := r.describe(n.Outputs[0])
	sum, zero := r.peel(n.Inputs[0], schema.Add, 0)
	v, lo, hi := r.unlimited(sum)
	if zero != y.Zero || lo > hi || int64(lo)+int64(zero) < int64(y.Min) || int64(hi)+int64(zero) > int64(y.Max) {
		r.fail("cannot compute with int32 tensors")
		return
	}
	y.Min, y.Max = lo+zero, hi+zero
	if r.isIndices(v) {
		r.define(n.Outputs[0], r.layer(&integer.Requantize{Rescale: rescale(1)}, y, r.tensors[v]))
		return
	}
	op, x := r.standardization(v)
	if r.tensors[x] == nil || !r.spellsOut(op, y, n, x) {
		r.fail("cannot compute with int32 tensors")
		return
	}
	r.define(n.Outputs[0], r.layer(op, y, r.tensors[x]))
}

// standardization returns the op and the input for which [builder.standardize]
// would compute v, if it does at all.
func (r *reader) standardization(v *dataflow.Value) (op *integer.Standardize, x *dataflow.Value) {
	op = &integer.Standardize{Uncentred: true}
	twice, _ := r.operands(v, schema.Sub)
	e, root := r.operands(twice, schema.Div)
	e, op.Multiplier = r.peel(e, schema.Mul, 1)
	root, op.Divisor = r.peel(root, schema.Mul, 1)
	for _, step := range []schema.Builtin{schema.Div, schema.Add, schema.Div} {
		root, _ = r.operands(root, step)
	}
	_, op.Epsilon = r.peel(root, schema.Add, 0)
	_, stretchedEpsilon := r.operands(root, schema.Add)
	uncentred, _ := r.operands(e, schema.Sub)
	if uncentred != nil {
		e, op.Uncentred = uncentred, false
	}
	e, op.Down = r.peel(e, schema.Div, 1)
	if op.Epsilon == 0 {
		var gain *dataflow.Value
		e, gain = r.operands(e, schema.Mul)
		gain, _ = r.operands(gain, schema.Maximum)
		length, _ := r.operands(gain, schema.Div)
		op.Length, _ = scalarOf(length)
		_, op.Epsilon = r.peel(stretchedEpsilon, schema.Mul, 1)
	}
	e, op.Up = r.peel(e, schema.Mul, 1)
	e, _ = r.peel(e, schema.Add, 0)
	x, _ = r.operands(e, schema.Cast)
	return op, x
}

// spellsOut reports whether the nodes from x to last are those that an op is written as.
func (r *reader) spellsOut(op integer.Op, y *integer.Tensor, last *dataflow.Node, x *dataflow.Value) bool {
	layer := r.spelled(op, y, r.tensors[x])
	if layer != nil {
		layer.undo()
	}
	return r.forms.match(layer, last.Outputs[0], x) != nil
}

func (r *reader) matMul(n *dataflow.Node) {
	p, q, y := r.operand(n.Inputs[0]), r.operand(n.Inputs[1]), r.result(n)
	if !n.TransposeSecond || n.TransposeFirst || y.Type != integer.Int16 {
		r.fail("want int16 matrices, of which only the second is transposed")
	}
	r.define(n.Outputs[0], r.layer(&integer.MatMul{Rescale: productRescale(p.Scale, q.Scale, y.Scale).Narrow()}, y, p, q))
}
