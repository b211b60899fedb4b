package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// reshape leaves the work to [reader.define].
func (r *reader) reshape(n *dataflow.Node) value { return r.operand(n.Inputs[0]) }

func (r *reader) pad(n *dataflow.Node) value {
	margins, err := n.Padding()
	r.OK(err)
	return r.Pad(r.tensor(n.Inputs[0]), margins, nil)
}

func (r *reader) transpose(n *dataflow.Node) value {
	rank := len(n.Inputs[0].Shape)
	order, err := n.Arguments(1, rank)
	r.OK(err)
	return r.Transpose(r.operand(n.Inputs[0]), r.Axes(order, rank))
}

// pick reads the operators that slice, reverse, mirror and repeat.
func (r *reader) pick(n *dataflow.Node) value {
	x := r.tensor(n.Inputs[0])
	selection, err := n.Selection()
	if !r.OK(err) {
		return x
	}
	if n.Op == schema.ResizeNearestNeighbor && len(selection) == 4 {
		return r.Nearest(r.Take(x, 0, selection[0]), selection[1:])
	}
	for axis, positions := range selection {
		x = r.Take(x, axis, positions)
	}
	return x
}

func (r *reader) gather(n *dataflow.Node) value {
	if n.Inputs[1].Data == nil {
		return r.embedding(n, n.Inputs[0], n.Inputs[1])
	}
	axis, positions, err := n.Gathered()
	r.OK(err)
	return r.Take(r.operand(n.Inputs[0]), axis, positions)
}

func (r *reader) split(n *dataflow.Node) value {
	in, axis, cuts, err := n.Cuts()
	r.OK(err)
	x := r.tensor(in)
	if r.Err() != nil {
		return x
	}
	for i, positions := range cuts[1:] {
		r.define(n.Outputs[1+i], r.Take(x, axis, positions))
	}
	return r.Take(x, axis, cuts[0])
}

// join reads CONCATENATION and PACK, whose inputs lack the joined axis.
func (r *reader) join(n *dataflow.Node) value {
	out := n.Outputs[0]
	axis, err := dataflow.Axis(int(n.Axis), len(out.Shape))
	r.OK(err)
	var parts []value
	for _, v := range n.Inputs {
		x := r.tensor(v)
		if r.Err() != nil {
			return x
		}
		shape := slices.Clone(out.Shape)
		shape[axis] = v.Size() * out.Shape[axis] / out.Size()
		parts = append(parts, r.Reshape(x, shape))
	}
	return r.Concat(axis, parts...)
}
