package tflite

import (
	"unsafe"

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

// A derivation tells one table from another.
type derivation struct {
	op            schema.Builtin
	first, second *int32 // the operands' values
	gathered      *byte
	constant      int
}

// derive notes that v is f of the i-th value of from, or, if v has a scale and
// so holds codes, adds the table.
func (r *reader) derive(v *dataflow.Value, from lookUp, how derivation, f func(i int) int32) {
	if v.Size() != from.source.Size() {
		r.fail("cannot reshape %v to %v", from.source.Shape, v.Shape)
	}
	how.first = &from.values[0]
	if r.derived[how] == nil && r.spend(4*len(from.values)) {
		values := make([]int32, len(from.values))
		for i := range values {
			values[i] = f(i)
		}
		r.derived[how] = values
	}
	values := r.derived[how]
	switch {
	case r.err != nil:
	case len(v.Scale) == 0:
		r.lookUps[v] = lookUp{from.source, values}
	default:
		y := r.table(r.describe(v), from.source, &integer.Table{Codes: values})
		lo, hi := y.Type.Limits()
		if y.Min < lo || y.Max > hi {
			r.fail("%d to %d does not fit an %v", y.Min, y.Max, y.Type)
		}
		r.define(v, y)
	}
}

// anyCodes has the length of the longest table.
var anyCodes [1 << 16]int32

func (r *reader) cast(n *dataflow.Node) {
	in, out := n.Inputs[0], n.Outputs[0]
	if len(out.Scale) == 0 && out.Type != schema.Int32 {
		r.fail("want int32 or codes, got %v", out.Type)
	}
	if from, ok := r.lookUps[in]; ok {
		r.derive(out, from, derivation{op: n.Op}, func(i int) int32 { return from.values[i] })
		return
	}
	if in.Type == schema.Int32 {
		r.saturated(n)
		return
	}
	x := r.operand(in)
	lo, hi := x.Type.Limits()
	codeAt := func(i int) int32 { return lo + int32(i) }
	r.derive(out, lookUp{x, anyCodes[:hi-lo+1]}, derivation{op: n.Op, constant: int(lo)}, codeAt)
}

func (r *reader) combineLookUps(n *dataflow.Node) {
	p, q := r.lookUps[n.Inputs[0]], r.lookUps[n.Inputs[1]]
	second, how := func(i int) int32 { return q.values[i] }, derivation{op: n.Op, second: unsafe.SliceData(q.values)}
	if constant, err := n.Arguments(1, 1); err == nil {
		q.source, second, how.constant = p.source, func(int) int32 { return int32(constant[0]) }, constant[0]
	}
	switch {
	case p.source == nil || p.source != q.source || n.Activation != schema.FusedNone:
		// It is no table, and stays deferred.
	case n.Op == schema.Add:
		r.derive(n.Outputs[0], p, how, func(i int) int32 { return p.values[i] + second(i) })
	default:
		r.derive(n.Outputs[0], p, how, func(i int) int32 { return p.values[i] * second(i) })
	}
}

func (r *reader) gatherLookUp(n *dataflow.Node, positions lookUp) {
	var table []int
	how := derivation{
		op: n.Op, first: &positions.values[0], gathered: unsafe.SliceData(n.Inputs[0].Data),
		constant: len(n.Inputs[0].Data),
	}
	if r.derived[how] == nil {
		var err error
		if table, err = n.Arguments(0, 0); !r.ok(err) || !r.spend(8*len(table)) {
			return
		}
	}
	// A table leaves out the codes that its source cannot have.
	r.derive(n.Outputs[0], positions, how, func(i int) int32 {
		return int32(table[min(max(int(positions.values[i]), 0), len(table)-1)])
	})
}
