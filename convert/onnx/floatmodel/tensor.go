package floatmodel

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A model computes each sample alone, so the first axis of a tensor must stay that
// of the batch. Only in a file whose batch is fixed at 1 can no node mix samples.
// Such a file may do with that axis as it likes.

// openBatch stands in a shape for the size of a batch that the file leaves open.
const openBatch = math.MinInt32

// A tensor is a value that depends on the inputs.
type tensor struct {
	layers.Tensor
	shape     []int // of a sample, as ONNX has it
	unbatched bool  // ONNX has that shape itself, with no batch before it
	last      bool  // the first axis is stored last
	positive  bool  // no element is negative
	// image is the tensor with channels last that this one flattens, or nil. A
	// dense layer reads that, and reorders its weights.
	image *tensor
	form  form // if it is a simple one of another tensor, stored alike
}

// placeholder returns a tensor to go on with after an error.
func placeholder(shape ...int) tensor { return tensor{Tensor: layers.Input(shape...), shape: shape} }

// kerasShape gives a sample of one number the axis that layers need.
func kerasShape(shape []int) []int {
	if len(shape) == 0 {
		return []int{1}
	}
	return shape
}

func (x tensor) shaped(shape []int) tensor {
	x.shape = shape
	return x
}

// stored returns Keras's axis for an index of x's shape.
func (x tensor) stored(axis int) int {
	if x.last {
		return (axis+len(x.shape)-1)%len(x.shape) + 1
	}
	return axis + 1
}

// full returns the shape that ONNX has for x.
func (r *reader) full(x tensor) []int {
	if x.unbatched {
		return slices.Clone(x.shape)
	}
	return append([]int{r.batch}, x.shape...)
}

func shapeText(shape []int) string {
	return strings.ReplaceAll(fmt.Sprint(shape), fmt.Sprint(openBatch), "batch")
}

// apply calls a layer, named after the node, and returns a result like x.
func (r *reader) apply(l layers.Layer, x tensor, others ...tensor) tensor {
	inputs := []layers.Tensor{x.Tensor}
	for _, other := range others {
		inputs = append(inputs, other.Tensor)
	}
	l.Common().Name = r.unique(cmp.Or(r.title, strings.ToLower(r.op)))
	return tensor{Tensor: layers.Call(l, inputs...), shape: x.shape, unbatched: x.unbatched, last: x.last}
}

// arrange calls a layer that only moves elements, and keeps the node's name free.
func (r *reader) arrange(l layers.Layer, x tensor) tensor {
	l.Common().Name = r.unique(naming.SnakeCase(layers.Class(l)))
	x.Tensor, x.image, x.form = layers.Call(l, x.Tensor), nil, form{}
	return x
}

// operation returns the layer for a function of keras.ops.
func operation(class string, settings map[string]any) layers.Layer {
	l := layers.New("ops." + class).(*layers.Operation)
	l.Settings = settings
	return l
}

// define makes y the node's first output.
func (r *reader) define(y tensor) { r.defineAs(r.output(), y) }

func (r *reader) defineAs(name string, y tensor) {
	if shapes.Check(y.shape) != nil || len(y.shape) > maxRank {
		r.fail("cannot hold samples of shape %v", y.shape)
		return
	}
	if y.unbatched { // which it stays unless its first axis is 1 again
		y = r.reshaped(y, y.shape)
	}
	r.tensors[name] = y
}

// permute returns the tensor whose axis i is x's order[i], stored as asked.
func (r *reader) permute(x tensor, order []int, last bool) tensor {
	y := x
	y.shape, y.last = make([]int, len(order)), last && len(order) > 0
	dims := make([]int, len(order))
	for i, axis := range order {
		y.shape[i], dims[y.stored(i)-1] = x.shape[axis], x.stored(axis)
	}
	if slices.IsSorted(dims) {
		return y
	}
	return r.arrange(&layers.Permute{Dims: dims}, y)
}

func (r *reader) layout(x tensor, last bool) tensor { return r.permute(x, ramp(len(x.shape)), last) }

func (r *reader) first(x tensor) tensor { return r.layout(x, false) }

// ramp returns the numbers below n.
func ramp(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// view gives the samples of x another shape of the same size.
func (r *reader) view(x tensor, shape []int, unbatched bool) tensor {
	y := x
	if !slices.Equal(shape, x.shape) {
		y = r.first(x)
		if !slices.Equal(kerasShape(shape), kerasShape(x.shape)) {
			y = r.arrange(&layers.Reshape{TargetShape: kerasShape(shape)}, y)
		}
		if y.form = (form{}); x.last && len(shape) == 1 {
			y.image = &x
		}
	}
	y.shape, y.unbatched = shape, unbatched
	return y
}

// reshaped returns x with the shape that ONNX is to have for it.
func (r *reader) reshaped(x tensor, full []int) tensor {
	shape, unbatched := full, true
	if len(full) > 0 && full[0] == r.batch {
		shape, unbatched = full[1:], false
	}
	switch {
	case unbatched && r.batch != 1 || slices.Contains(shape, openBatch):
		r.fail("want the batch to stay the first axis, unless it is fixed at 1, got shape %s from %s", shapeText(full), shapeText(r.full(x)))
	case shapes.Check(shape) != nil || shapes.Size(shape) != shapes.Size(x.shape):
		r.fail("cannot reshape %s to %s", shapeText(r.full(x)), shapeText(full))
	default:
		return r.view(x, shape, unbatched)
	}
	return x
}

// whole returns x with all of ONNX's axes in its shape, for a node that works along the first.
func (r *reader) whole(x tensor) tensor {
	if r.batch != 1 {
		r.fail("it works along the batch, the first axis of shape %s, which must then be fixed at 1", shapeText(r.full(x)))
	}
	if x.unbatched {
		return x
	}
	return r.view(x, append([]int{1}, x.shape...), true)
}

// resolve counts axes from the front. After an error it returns none.
func (r *reader) resolve(axes []int, rank int) []int {
	var indices []int
	for _, axis := range axes {
		if axis < -rank || axis >= rank || slices.Contains(indices, (axis+rank)%rank) {
			r.fail("want distinct axes of the %d that there are, got %v", rank, axes[:min(len(axes), 2*maxRank)])
			return nil
		}
		indices = append(indices, (axis+rank)%rank)
	}
	return indices
}

// along turns ONNX's axes into indices of the shape of x, which it makes whole if need be.
func (r *reader) along(x tensor, axes ...int) (tensor, []int) {
	indices := r.resolve(axes, len(r.full(x)))
	if x.unbatched || slices.Contains(indices, 0) {
		return r.whole(x), indices
	}
	for i := range indices {
		indices[i]--
	}
	return x, indices
}

// alongOne is along for one axis.
func (r *reader) alongOne(x tensor, axis int) (tensor, int) {
	x, indices := r.along(x, axis)
	if r.err != nil {
		return placeholder(1), 0
	}
	return x, indices[0]
}

// raised returns x with axes of length 1 in front, up to a rank.
func (r *reader) raised(x tensor, rank int) tensor { return r.reshaped(x, raise(r.full(x), rank)) }

func raise(shape []int, rank int) []int {
	return append(slices.Repeat([]int{1}, max(rank-len(shape), 0)), shape...)
}
