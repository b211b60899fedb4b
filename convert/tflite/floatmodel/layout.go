package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// reshape leaves the work to [reader.define].
func (r *reader) reshape(n *dataflow.Node) value { return r.operand(n.Inputs[0]) }

func (r *reader) pad(n *dataflow.Node) value {
	margins, err := n.Padding()
	r.OK(err)
	fill := append(slices.Clip(r.constant(n.Input(2)).Values), 0)[0]
	return r.PadWith(r.tensor(n.Inputs[0]), margins, fill)
}

func (r *reader) transpose(n *dataflow.Node) value {
	rank := len(n.Inputs[0].Shape)
	order, err := n.Arguments(1, rank)
	r.OK(err)
	return r.Transpose(r.operand(n.Inputs[0]), r.Axes(order, rank))
}

// pick reads the operators that slice, reverse, mirror and repeat.
func (r *reader) pick(n *dataflow.Node) value {
	x := r.operand(n.Inputs[0])
	selection, err := n.Selection()
	if !r.OK(err) {
		return x
	}
	if n.Op == schema.ResizeNearestNeighbor && len(selection) == 4 {
		return r.Nearest(r.Take(r.computed(x), 0, selection[0]), selection[1:])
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
	shape := n.Inputs[0].Shape
	if r.Err() != nil {
		return importer.Placeholder()
	}
	y := r.Take(r.operand(n.Inputs[0]), axis, positions)
	return r.Reshape(y, slices.Concat(shape[:axis], n.Inputs[1].Shape, shape[axis+1:]))
}

func (r *reader) split(n *dataflow.Node) value {
	in, axis, cuts, err := n.Cuts()
	r.OK(err)
	x := r.operand(in)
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
	axis, err := dataflow.Axis(int(n.Axis), len(n.Outputs[0].Shape))
	r.OK(err)
	var parts []value
	for _, v := range n.Inputs {
		x := r.operand(v)
		if r.Err() != nil {
			return x
		}
		if n.Op == schema.Pack {
			x = r.Reshape(x, slices.Insert(r.Shape(x), min(axis, r.Rank(x)), 1))
		}
		parts = append(parts, x)
	}
	return r.Concat(axis, parts...)
}

func (r *reader) broadcast(n *dataflow.Node) value {
	return r.Expand(r.operand(n.Inputs[0]), r.constant(n.Inputs[1]).Ints())
}

func (r *reader) depthToSpace(n *dataflow.Node) value {
	return r.DepthToSpace(r.tensor(n.Inputs[0]), int(n.Count), false)
}

func (r *reader) spaceToDepth(n *dataflow.Node) value {
	return r.SpaceToDepth(r.tensor(n.Inputs[0]), int(n.Count))
}

func (r *reader) bilinear(n *dataflow.Node) value {
	x, from, to := r.tensor(n.Inputs[0]), n.Inputs[0].Shape, n.Outputs[0].Shape
	if len(from) != 4 || len(to) != 4 || from[3] != to[3] || n.AlignCorners && n.HalfPixel {
		r.Fail("cannot resize shape %v to %v with those options", from, to)
		return x
	}
	axes := make([]importer.Sampling, 3)
	for axis := range axes {
		old, size := float64(from[1+axis]), float64(to[1+axis])
		scale, shift := old/size, 0.0
		if n.AlignCorners && size > 1 {
			scale = (old - 1) / (size - 1)
		}
		if n.HalfPixel {
			shift = 0.5
		}
		for i := range to[1+axis] {
			axes[axis].Positions = append(axes[axis].Positions, (float64(i)+shift)*scale-shift)
		}
	}
	return r.Interpolate(x, axes)
}
