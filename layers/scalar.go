package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// A sample that in Keras is a single number has the shape (1) here, and is marked
// as a scalar for the layers whose result depends on the rank of their input.

// dims returns the shape that one sample of x has in Keras.
func (b *Builder) dims(x *Value) []int {
	if b.scalars[x] {
		return []int{}
	}
	return slices.Clone(x.Shape)
}

// withDims reshapes x to a shape of Keras, which may be empty.
func (b *Builder) withDims(x *Value, dims []int) *Value {
	scalar := len(dims) == 0
	if scalar == b.scalars[x] {
		return b.reshape(x, align(dims, max(len(dims), 1))...)
	}
	y := b.apply(graph.Reshape{Shape: align(dims, max(len(dims), 1))}, x)
	b.scalars[y] = scalar
	return y
}

// setsRank lists the classes that say themselves whether their result is a scalar.
var setsRank = []string{
	"Sequential", "Functional", "Flatten", "Reshape", "Embedding",
	"ops.Reshape", "ops.ExpandDims", "ops.Stack", "ops.GetItem", "ops.Take", "Parameter", "CategoryEncoding",
}

// passScalar marks what a call computes from scalars alone as one.
func (b *Builder) passScalar(y *Value) {
	hasAxes := func(x *Value) bool { return !b.scalars[x] }
	if y.Size() == 1 && !slices.ContainsFunc(b.inputs, hasAxes) && !slices.Contains(setsRank, Class(b.layer)) {
		b.scalars[y] = true
	}
}
