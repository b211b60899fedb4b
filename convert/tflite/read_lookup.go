package tflite

import (
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// A lookUp is a tensor of plain integers that depends, element by element, on
// the codes of one source. [Write] spells out a table with such tensors, and
// following them gives the table back.
type lookUp struct {
	source *integer.Tensor
	values []int32 // for each code of the source's type
}

// derive notes that v is f of the i-th value of from, or, if v has a scale and
// so holds codes, adds the table.
func (r *reader) derive(v *dataflow.Value, from lookUp, f func(i int) int32) {
	if v.Size() != from.source.Size() {
		r.fail("cannot reshape %v to %v", from.source.Shape, v.Shape)
	}
	if !r.spend(4 * len(from.values)) {
		return
	}
	next := lookUp{from.source, make([]int32, len(from.values))}
	for i := range next.values {
		next.values[i] = f(i)
	}
	if len(v.Scale) == 0 {
		r.lookUps[v] = next
		return
	}
	y := r.describe(v)
	for _, code := range next.values {
		if code < y.Min || code > y.Max {
			r.fail("%d does not fit an %v", code, y.Type)
			return
		}
	}
	r.define(v, r.table(y, from.source, &integer.Table{Codes: next.values}))
}

func (r *reader) cast(n *dataflow.Node) {
	in, out := n.Inputs[0], n.Outputs[0]
	if len(out.Scale) == 0 && out.Type != schema.Int32 {
		r.fail("want int32 or codes, got %v", out.Type)
	}
	if from, ok := r.lookUps[in]; ok {
		r.derive(out, from, func(i int) int32 { return from.values[i] })
		return
	}
	x := r.operand(in)
	lo, hi := x.Type.Limits()
	r.derive(out, lookUp{x, make([]int32, hi-lo+1)}, func(i int) int32 { return lo + int32(i) })
}

func (r *reader) combineLookUps(n *dataflow.Node) {
	p, q := r.lookUps[n.Inputs[0]], r.lookUps[n.Inputs[1]]
	second := func(i int) int32 { return q.values[i] }
	if constant, err := n.Arguments(1, 1); err == nil {
		q.source, second = p.source, func(int) int32 { return int32(constant[0]) }
	}
	switch {
	case p.source == nil || p.source != q.source || n.Activation != schema.FusedNone || n.Op != schema.Add && n.Op != schema.Mul:
		r.fail("cannot compute with int32 tensors")
	case n.Op == schema.Add:
		r.derive(n.Outputs[0], p, func(i int) int32 { return p.values[i] + second(i) })
	default:
		r.derive(n.Outputs[0], p, func(i int) int32 { return p.values[i] * second(i) })
	}
}

func (r *reader) gatherLookUp(n *dataflow.Node, positions lookUp) {
	if table, err := n.Arguments(0, 0); r.ok(err) && r.spend(8*len(table)) {
		// A table leaves out the codes that its source cannot have.
		r.derive(n.Outputs[0], positions, func(i int) int32 { return int32(table[min(max(int(positions.values[i]), 0), len(table)-1)]) })
	}
}
