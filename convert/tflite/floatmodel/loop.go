package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

type tensor = *dataflow.Value

// loop reads a WHILE that is a recurrent layer.
func (r *reader) loop(n *dataflow.Node) value {
	body := n.Body
	for _, g := range []*dataflow.Graph{n.Condition, body} {
		r.OK(g.Refuse(refusal))
	}
	l := &importer.Loop[tensor]{Get: r.operand, Set: r.define}
	results := make([]value, len(n.Inputs))
	var states, stacks []int
	var writes []arrayWrite
	for i, in := range body.Inputs {
		c := importer.Carried[tensor]{In: in, Out: body.Outputs[i], Initial: r.operand(n.Inputs[i])}
		write, written := findWrite(body, i)
		switch {
		case c.In == c.Out:
			r.define(in, c.Initial)
			results[i] = c.Initial
		case in.Type != schema.Float32:
			l.Counters = append(l.Counters, c)
		case written:
			l.Emitted, stacks, writes = append(l.Emitted, write.row), append(stacks, i), append(writes, write)
		default:
			l.States, states = append(l.States, c), append(states, i)
		}
	}
	for _, node := range body.Nodes {
		if !slices.ContainsFunc(writes, func(w arrayWrite) bool { return slices.Contains(w.nodes, node) }) {
			l.Body = append(l.Body, importer.LoopNode[tensor]{
				Inputs: node.Inputs, Outputs: node.Outputs, Read: func() { r.read(node) },
				Gathers: node.Op == schema.Gather && node.Axis == 0 && node.BatchDims == 0,
			})
		}
	}
	l.Continues = func(int) bool { return r.holds(n.Condition, body.Inputs) }
	l.Counted = func(step int) {
		if slices.ContainsFunc(writes, func(w arrayWrite) bool { return !w.isAt(step) }) {
			r.Fail("want each step to write its own row of an array")
		}
	}
	if r.Err() != nil {
		return importer.Placeholder()
	}
	last, stacked := l.Read(r.Builder)
	if r.Err() != nil {
		return importer.Placeholder()
	}
	for at, i := range append(states, stacks...) {
		results[i] = slices.Concat(last, stacked)[at]
	}
	for _, c := range l.Counters {
		results[slices.Index(body.Inputs, c.In)] = r.operand(c.In)
	}
	for i, v := range n.Outputs[1:] {
		r.define(v, results[1+i])
	}
	return results[0]
}

// holds computes a loop's condition from those of its operands that are known.
func (r *reader) holds(condition *dataflow.Graph, operands []tensor) bool {
	for i, v := range operands {
		if r.values[v].Constant != nil && v.Type != schema.Float32 {
			r.define(condition.Inputs[i], r.values[v])
		}
	}
	for _, n := range condition.Nodes {
		if r.Spend(1) {
			r.read(n)
		}
	}
	truth := r.constant(condition.Outputs[0]).Values
	return r.Err() == nil && len(truth) == 1 && truth[0] != 0
}

// An arrayWrite is how TensorFlow's converter sets a row of an array: it joins the
// rows before, the new one, and the rows after.
type arrayWrite struct {
	row   tensor
	nodes []*dataflow.Node // the two slices, and the concatenation
}

// findWrite returns the write that gives a body's output from its input of the same number, if there is one.
func findWrite(body *dataflow.Graph, i int) (w arrayWrite, ok bool) {
	producer := func(v tensor, op schema.Builtin) *dataflow.Node {
		at := slices.IndexFunc(body.Nodes, func(n *dataflow.Node) bool { return n.Outputs[0] == v })
		if at < 0 {
			return nil
		}
		n := body.Nodes[at]
		if n.Op != op || len(n.Inputs) != 3 || slices.Contains(n.Inputs, nil) {
			return nil
		}
		return n
	}
	join := producer(body.Outputs[i], schema.Concatenation)
	if join == nil || join.Axis != 0 || join.Activation != schema.FusedNone {
		return w, false
	}
	w = arrayWrite{join.Inputs[1], []*dataflow.Node{
		producer(join.Inputs[0], schema.Slice), producer(join.Inputs[2], schema.Slice), join,
	}}
	ofArray := func(n *dataflow.Node) bool { return n != nil && n.Inputs[0] == body.Inputs[i] }
	return w, ofArray(w.nodes[0]) && ofArray(w.nodes[1])
}

// isAt reports whether the slices, as their bounds now are, leave out just that row.
func (w arrayWrite) isAt(row int) bool {
	before, after := w.nodes[0].Inputs, w.nodes[1].Inputs
	starts := func(bounds tensor, first int) bool {
		all := bounds.Integers()
		return len(all) > 0 && all[0] == int64(first)
	}
	return starts(before[1], 0) && starts(before[2], row) && starts(after[1], row+1) && starts(after[2], -1)
}
