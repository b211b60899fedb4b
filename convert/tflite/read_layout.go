package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// whole returns the input of a node that moves codes, and how many leading axes
// it lacks: its batch of one, unless the node touches that axis.
func (r *reader) whole(v, out *dataflow.Value, touchesBatch bool) (x *integer.Tensor, lacks int) {
	x = r.aligned(v, out)
	if touchesBatch || len(v.Shape) == 0 {
		return r.view(x, v.Shape...), 0
	}
	return x, len(v.Shape) - len(x.Shape)
}

func (r *reader) padded(x *integer.Tensor, amounts [][2]int) *integer.Tensor {
	y := x.Like(slices.Clone(x.Shape))
	y.Min, y.Max = min(y.Min, y.Zero), max(y.Max, y.Zero)
	for axis, a := range amounts {
		y.Shape[axis] += a[0] + a[1]
	}
	return r.layer(&integer.Pad{Amounts: amounts}, y, x)
}

func (r *reader) taken(x *integer.Tensor, axis int, indices []int) *integer.Tensor {
	r.spend(8 * len(indices))
	if len(indices) == x.Shape[axis] && slices.Equal(indices, dataflow.Ramp(0, len(indices))) {
		return x
	}
	y := r.strided(x, axis, indices)
	if y != nil {
		return y
	}
	return r.layer(&integer.Take{Axis: axis, Indices: indices}, x.Like(with(x.Shape, axis, len(indices))), x)
}

func (r *reader) permuted(x *integer.Tensor, order []int) *integer.Tensor {
	y := x.Like(nil)
	for _, axis := range order {
		y.Shape = append(y.Shape, x.Shape[axis])
	}
	return r.layer(&integer.Transpose{Order: order}, y, x)
}

func (r *reader) joined(axis int, parts ...*integer.Tensor) *integer.Tensor {
	if axis == 2 && len(parts[0].Shape) == 3 {
		y := r.grouped(parts)
		if y != nil {
			return y
		}
	}
	y := parts[0].Like(with(parts[0].Shape, axis, 0))
	for _, part := range parts {
		y.Shape[axis] += part.Shape[axis]
		y.Min, y.Max = min(y.Min, part.Min), max(y.Max, part.Max)
	}
	return r.layer(&integer.Concat{Axis: axis}, y, parts...)
}

// filled returns a constant of t's kind that is code throughout.
func (r *reader) filled(t *integer.Tensor, shape []int, code int32) *integer.Tensor {
	y := t.Like(shape)
	y.Name, y.Min, y.Max = r.name, code, code
	if r.spend(4 * y.Size()) {
		y.Constant = slices.Repeat([]int32{code}, y.Size())
	}
	return y
}

func (r *reader) reshape(n *dataflow.Node) {
	in, out := n.Inputs[0], n.Outputs[0]
	if in.Size() != out.Size() {
		r.fail("cannot reshape %v to %v: if the shape is only known at run time, "+
			"convert the model with a batch size of 1", in.Shape, out.Shape)
	}
	r.define(n.Outputs[0], r.aligned(n.Inputs[0], n.Outputs[0]))
}

func (r *reader) fill(n *dataflow.Node) {
	if code, err := n.Arguments(0, 1); r.ok(err) {
		y := r.result(n)
		r.define(n.Outputs[0], r.filled(y, y.Shape, int32(code[0])))
	}
}

func (r *reader) pad(n *dataflow.Node) {
	amounts, err := n.Padding()
	if !r.ok(err) {
		return
	}
	x, lacks := r.whole(n.Inputs[0], n.Outputs[0], len(amounts) > 0 && amounts[0] != [2]int{})
	code := []int{int(x.Zero)}
	if n.Input(2) != nil {
		if code, err = n.Arguments(2, 1); !r.ok(err) {
			return
		}
	}
	if code[0] == int(x.Zero) {
		r.define(n.Outputs[0], r.padded(x, amounts[lacks:]))
		return
	}
	for axis, a := range amounts[lacks:] {
		parts := []*integer.Tensor{x}
		for side, length := range a {
			if length > 0 {
				parts = slices.Insert(parts, side*len(parts), r.filled(x, with(x.Shape, axis, length), int32(code[0])))
			}
		}
		if len(parts) > 1 {
			x = r.joined(axis, parts...)
		}
	}
	r.define(n.Outputs[0], x)
}

func (r *reader) transpose(n *dataflow.Node) {
	rank := len(n.Inputs[0].Shape)
	order, err := n.Arguments(1, rank)
	for i := 0; i < len(order) && r.ok(err); i++ {
		order[i], err = dataflow.Axis(order[i], rank)
	}
	if !r.ok(err) {
		return
	}
	if !slices.Equal(slices.Sorted(slices.Values(order)), dataflow.Ramp(0, rank)) {
		r.fail("%v is no order of %d axes", order, rank)
		return
	}
	x, lacks := r.whole(n.Inputs[0], n.Outputs[0], order[0] != 0)
	for i := range order {
		order[i] -= lacks
	}
	r.define(n.Outputs[0], r.permuted(x, order[lacks:]))
}

func (r *reader) pick(n *dataflow.Node) {
	positions, err := n.Selection()
	if !r.ok(err) {
		return
	}
	x, lacks := r.whole(n.Inputs[0], n.Outputs[0], len(positions) > 0 && len(positions[0]) != 1)
	for axis, indices := range positions[lacks:] {
		x = r.taken(x, axis, indices)
	}
	r.define(n.Outputs[0], x)
}

func (r *reader) gather(n *dataflow.Node) {
	if positions, ok := r.lookUps[n.Inputs[1]]; ok {
		r.gatherLookUp(n, positions)
		return
	}
	if n.Inputs[1].Data == nil {
		r.embedding(n)
		return
	}
	if axis, indices, err := n.Gathered(); r.ok(err) {
		x, lacks := r.whole(n.Inputs[0], n.Outputs[0], axis == 0)
		r.define(n.Outputs[0], r.taken(x, axis-lacks, indices))
	}
}

// join reads CONCATENATION and PACK, whose inputs lack the joined axis.
func (r *reader) join(n *dataflow.Node) {
	out := n.Outputs[0]
	axis, err := dataflow.Axis(int(n.Axis), len(out.Shape))
	if n.Activation != schema.FusedNone {
		r.fail("cannot fuse an activation")
	}
	lacks := min(axis, len(out.Shape)-len(out.Sample()))
	var parts []*integer.Tensor
	for _, v := range n.Inputs {
		if !r.ok(err) {
			return
		}
		x := r.aligned(v, out)
		parts = append(parts, r.view(x, with(out.Shape, axis, x.Size()*out.Shape[axis]/out.Size())[lacks:]...))
	}
	r.define(out, r.joined(axis-lacks, parts...))
}

func (r *reader) split(n *dataflow.Node) {
	in, axis, cuts, err := n.Cuts()
	for i := 0; r.ok(err) && i < len(cuts); i++ {
		r.name = n.Outputs[i].Name
		x, lacks := r.whole(in, n.Outputs[i], axis == 0)
		r.define(n.Outputs[i], r.taken(x, axis-lacks, cuts[i]))
	}
}

// blocks reads SPACE_TO_DEPTH and DEPTH_TO_SPACE, which swap the same two axes.
func (r *reader) blocks(n *dataflow.Node) {
	in, out, side := n.Inputs[0], n.Outputs[0], int(n.Count)
	if len(in.Shape) != 4 || len(out.Shape) != 4 || side < 1 || side > max(in.Shape[1], out.Shape[1]) {
		r.fail("cannot take shape %v to %v in blocks of %d", in.Shape, out.Shape, side)
		return
	}
	shape := []int{out.Shape[0] * out.Shape[1], side, out.Shape[2], side * in.Shape[3]}
	if n.Op == schema.DepthToSpace {
		shape = []int{in.Shape[0] * in.Shape[1], in.Shape[2], side, side * out.Shape[3]}
	}
	r.define(out, r.permuted(r.view(r.aligned(in, out), shape...), []int{0, 2, 1, 3}))
}
