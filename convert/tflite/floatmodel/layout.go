package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/layers"
)

// Keras's layers pad, crop and pool only images. To do so along any axis of a
// shape, a tensor is viewed as an image with that axis for its columns.

func (r *reader) columns(x tensor, shape []int, axis int) tensor {
	return r.view(x, dataflow.Size(shape[:axis]), shape[axis], dataflow.Size(shape[axis+1:]))
}

// resized applies a layer that leaves so many columns of the image x.
func (r *reader) resized(l layers.Layer, columns int, x ...tensor) tensor {
	return r.apply(l, []int{x[0].shape[0], columns, x[0].shape[2]}, x...)
}

func (r *reader) padded(x tensor, before, after int) tensor {
	return r.resized(&layers.ZeroPadding2D{Padding: layers.Margins{0, 0, before, after}}, before+x.shape[1]+after, x)
}

func (r *reader) reshape(n *dataflow.Node) { r.define(n, n.Outputs[0], r.operand(n.Inputs[0])) }

func (r *reader) pad(n *dataflow.Node) {
	amounts, err := n.Padding()
	x, shape := r.operand(n.Inputs[0]), slices.Clone(n.Inputs[0].Shape)
	if !r.ok(err) {
		return
	}
	if len(x.shape) == 3 && len(amounts) == 4 && amounts[0] == [2]int{} && amounts[3] == [2]int{} {
		r.finish(n, &layers.ZeroPadding2D{Padding: append(amounts[1][:], amounts[2][:]...)}, x)
		return
	}
	for axis, a := range amounts {
		if a != [2]int{} {
			x = r.padded(r.columns(x, shape, axis), a[0], a[1])
			shape[axis] = x.shape[1]
		}
	}
	r.define(n, n.Outputs[0], x)
}

func (r *reader) reduce(n *dataflow.Node) {
	x, shape := r.operand(n.Inputs[0]), slices.Clone(n.Inputs[0].Shape)
	reduced, err := n.Axes(1, len(shape))
	if !r.ok(err) {
		return
	}
	for axis := range shape {
		if !reduced[axis] {
			continue
		}
		if next := axis + 1; next < len(shape) && reduced[next] { // pool both at once
			shape[axis], shape[next] = 1, shape[axis]*shape[next]
			continue
		}
		x = r.columns(x, shape, axis)
		shape[axis] = 1
		x = r.resized(pooling(n.Op == schema.ReduceMax, x.shape), 1, x)
	}
	if n.Op == schema.Sum {
		x = r.apply(rescaling(float64(n.Inputs[0].Size()/n.Outputs[0].Size()), nil), x.shape, x)
	}
	r.define(n, n.Outputs[0], x)
}

// pooling returns the layer that reduces each row of an image to one column.
func pooling(largest bool, shape []int) layers.Layer {
	switch size := []int{1, shape[1]}; {
	case largest:
		return &layers.MaxPooling2D{PoolSize: size}
	case shape[0] > 1:
		return &layers.AveragePooling2D{PoolSize: size}
	}
	return &layers.GlobalAveragePooling2D{KeepDims: true} // which is quantized at a scale of its own
}

func (r *reader) transpose(n *dataflow.Node) {
	in := n.Inputs[0]
	order, err := n.Arguments(1, len(in.Shape))
	l, shape := new(layers.Permute), []int{}
	for i := 0; i < len(order) && r.ok(err); i++ {
		var axis int
		if axis, err = dataflow.Axis(order[i], len(in.Shape)); err == nil {
			l.Dims, shape = append(l.Dims, axis+1), append(shape, in.Shape[axis])
		}
	}
	if r.ok(err) {
		r.define(n, n.Outputs[0], r.apply(l, shape, r.view(r.operand(in), in.Shape...)))
	}
}

// taken picks columns of an image, by joining a crop for each run of them.
func (r *reader) taken(x tensor, positions []int) tensor {
	var parts []tensor
	for rest := positions; len(rest) > 0 && r.err == nil; {
		n := 1
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		parts = append(parts, r.resized(&layers.Cropping2D{Cropping: layers.Margins{0, 0, rest[0], x.shape[1] - rest[0] - n}}, n, x))
		rest = rest[n:]
	}
	if len(parts) == 0 {
		r.fail("want a position on each axis")
		return x
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return r.resized(&layers.Concatenate{Axis: 2}, len(positions), parts...)
}

func (r *reader) pick(n *dataflow.Node) {
	x, shape := r.operand(n.Inputs[0]), slices.Clone(n.Inputs[0].Shape)
	selection, err := n.Selection()
	r.ok(err)
	for axis, positions := range selection {
		if !slices.Equal(positions, dataflow.Ramp(0, shape[axis])) {
			x, shape[axis] = r.taken(r.columns(x, shape, axis), positions), len(positions)
		}
	}
	r.define(n, n.Outputs[0], x)
}

func (r *reader) gather(n *dataflow.Node) {
	if n.Inputs[1].Data == nil {
		r.embedding(n, n.Inputs[0], n.Inputs[1])
		return
	}
	if axis, positions, err := n.Gathered(); r.ok(err) {
		r.define(n, n.Outputs[0], r.taken(r.columns(r.operand(n.Inputs[0]), n.Inputs[0].Shape, axis), positions))
	}
}

func (r *reader) split(n *dataflow.Node) {
	in, axis, cuts, err := n.Cuts()
	for i := 0; r.ok(err) && i < len(cuts); i++ {
		r.define(n, n.Outputs[i], r.taken(r.columns(r.operand(in), in.Shape, axis), cuts[i]))
	}
}

// join reads CONCATENATION and PACK, whose inputs lack the joined axis.
func (r *reader) join(n *dataflow.Node) {
	out := n.Outputs[0]
	axis, err := dataflow.Axis(int(n.Axis), len(out.Shape))
	if !r.ok(err) {
		return
	}
	lacks := min(axis, len(out.Shape)-len(out.Sample()))
	var parts []tensor
	for _, v := range n.Inputs {
		x, shape := r.operand(v), slices.Clone(out.Shape)
		shape[axis] = dataflow.Size(x.shape) * out.Shape[axis] / out.Size()
		parts = append(parts, r.view(x, shape[lacks:]...))
	}
	r.define(n, out, r.apply(&layers.Concatenate{Axis: axis - lacks + 1}, out.Shape[lacks:], parts...))
}
