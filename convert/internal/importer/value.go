package importer

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// OpenBatch stands in a shape for the size of a batch that the file leaves open.
const OpenBatch = math.MinInt32

// A Value is a tensor of the file: a constant, or one that is computed from the
// inputs. The zero Value is neither.
type Value struct {
	// Constant is nil for a computed value.
	Constant *Constant

	tensor    layers.Tensor
	shape     []int // of a sample, as the file has it
	unbatched bool  // the file has that shape itself, with no batch before it
	last      bool  // the first axis of that shape is stored last
	positive  bool  // no element is negative
	// flattens is the value, stored with its first axis last, that this one is a flat
	// view of, or nil. A dense layer reads that instead, and reorders its weights.
	flattens *Value
	formula  formula // if it is a simple function of another tensor, stored alike
	// fact, if not nil, says how it was computed, for a later node to make one layer of several.
	fact any
}

// Computed reports whether x depends on the model's inputs.
func (x Value) Computed() bool { return x.tensor != nil }

// Placeholder returns a computed value to go on with after an error.
func Placeholder() Value { return placeholder(1) }

func placeholder(shape ...int) Value { return Value{tensor: layers.Input(shape...), shape: shape} }

// heldBy returns a value with the shape and layout of x, of which nothing else is known.
func (x Value) heldBy(t layers.Tensor) Value {
	return Value{tensor: t, shape: x.shape, unbatched: x.unbatched, last: x.last}
}

func (x Value) shaped(shape []int) Value {
	x.shape = shape
	return x
}

// alike reports whether two values have one shape and layout.
func alike(p, q Value) bool {
	return p.last == q.last && p.unbatched == q.unbatched && slices.Equal(p.shape, q.shape)
}

// storedShape returns the shape of the tensor that holds x.
func (x Value) storedShape() []int {
	if x.last && len(x.shape) > 1 {
		return append(slices.Clone(x.shape[1:]), x.shape[0])
	}
	return kerasShape(x.shape)
}

// stored returns Keras's axis for an index of x's shape.
func (x Value) stored(axis int) int {
	if x.last {
		return (axis+len(x.shape)-1)%len(x.shape) + 1
	}
	return axis + 1
}

// Shape returns a copy of the shape that the file has for x.
func (b *Builder) Shape(x Value) []int {
	switch {
	case x.Constant != nil:
		return slices.Clone(x.Constant.Shape)
	case x.unbatched:
		return slices.Clone(x.shape)
	}
	return append([]int{b.Batch}, x.shape...)
}

// Rank returns the number of axes that the file has for x.
func (b *Builder) Rank(x Value) int { return len(b.Shape(x)) }

// Result checks the size of a node's result, and returns it ready for later nodes.
func (b *Builder) Result(y Value) Value {
	switch {
	case y.Constant != nil:
		return y
	case shapes.Check(y.shape) != nil || len(y.shape) > MaxRank:
		b.Fail("cannot hold samples of shape %v", y.shape)
		return Placeholder()
	case y.unbatched: // which it stays unless its first axis is 1 again
		return b.Reshape(y, y.shape)
	}
	return y
}

// Text returns a shape, or another list from the file, for a message.
func Text(list []int) string {
	return strings.ReplaceAll(fmt.Sprint(list[:min(len(list), 2*MaxRank)]), fmt.Sprint(OpenBatch), "batch")
}

func (b *Builder) shapeText(x Value) string { return Text(b.Shape(x)) }

// kerasShape gives a sample of one number the axis that layers need.
func kerasShape(shape []int) []int {
	if len(shape) == 0 {
		return []int{1}
	}
	return shape
}

// Ramp returns the numbers below n.
func Ramp(n int) []int { return Range{0, n, 1}.positions() }

// Raise returns a shape with axes of length 1 in front, up to a rank.
func Raise(shape []int, rank int) []int {
	return append(slices.Repeat([]int{1}, max(rank-len(shape), 0)), shape...)
}

// Axes counts distinct axes from the front. After an error it returns none.
func (b *Builder) Axes(axes []int, rank int) []int {
	var indices []int
	for _, axis := range axes {
		if axis < -rank || axis >= rank || slices.Contains(indices, (axis+rank)%rank) {
			b.Fail("want distinct axes of the %d that there are, got %s", rank, Text(axes))
			return nil
		}
		indices = append(indices, (axis+rank)%rank)
	}
	return indices
}

// along turns the file's axes into indices of the shape of x, which takes in the batch if need be.
func (b *Builder) along(x Value, axes ...int) (Value, []int) {
	indices := b.Axes(axes, b.Rank(x))
	if x.unbatched || slices.Contains(indices, 0) {
		return b.unbatch(x), indices
	}
	for i := range indices {
		indices[i]--
	}
	return x, indices
}

// alongOne is along for one axis.
func (b *Builder) alongOne(x Value, axis int) (Value, int) {
	x, indices := b.along(x, axis)
	if b.err != nil {
		return Placeholder(), 0
	}
	return x, indices[0]
}

// unbatch returns x with all the file's axes in its shape, for a node that works along the first.
func (b *Builder) unbatch(x Value) Value {
	if b.Batch != 1 {
		b.Fail("it works along the batch, the first axis of shape %s, which must then be fixed at 1", b.shapeText(x))
	}
	if x.unbatched {
		return x
	}
	return b.view(x, append([]int{1}, x.shape...), true)
}
