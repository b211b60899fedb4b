package layers

import (
	"encoding/json"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func (b *Builder) reshape(x *Value, shape ...int) *Value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.apply(graph.Reshape{Shape: shape}, x)
}

func (b *Builder) move(layout shapes.Layout, x *Value) *Value {
	return b.apply(graph.Move{Layout: layout}, x)
}

// transpose makes axis order[i] of x axis i of the result.
func (b *Builder) transpose(x *Value, order []int) *Value {
	t := shapes.Transpose{Order: order}
	shape, err := t.Shape(x.Shape)
	if err != nil {
		return b.Errorf("%w", err)
	}
	// Moving only axes of length 1 leaves every element where it is.
	longer := slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return x.Shape[axis] == 1 })
	if slices.IsSorted(longer) {
		return b.reshape(x, shape...)
	}
	return b.move(t, x)
}

// axis turns one of Keras's axes into an index of x.Shape.
func (b *Builder) axis(x *Value, axis int) int {
	index := axis - 1
	if axis < 0 {
		index = axis + len(x.Shape)
	}
	if index < 0 || index >= len(x.Shape) {
		b.Errorf("want an axis of shape %v other than the batch, got %d", x.Shape, axis)
		return 0
	}
	return index
}

// along moves some axes to the end as one, applies f, which keeps the shape,
// and moves them back.
func (b *Builder) along(x *Value, axes []int, f func(*Value) *Value) *Value {
	x, order := b.moveLast(x, axes)
	if b.Failed() {
		return x
	}
	kept := len(x.Shape) - len(axes)
	y := f(b.reshape(x, append(x.Shape[:kept:kept], shapes.Size(x.Shape[kept:]))...))
	return b.transpose(b.reshape(y, x.Shape...), inverse(order))
}

// inverse returns the order of axes that undoes another.
func inverse(order []int) []int {
	back := make([]int, len(order))
	for i, axis := range order {
		back[axis] = i
	}
	return back
}

// moveLast moves some axes to the end, and returns the order that all then have.
func (b *Builder) moveLast(x *Value, axes []int) (*Value, []int) {
	order := append(otherAxes(len(x.Shape), axes), axes...)
	return b.transpose(x, order), order
}

// otherAxes returns the axes of a rank that are not among the given ones.
func otherAxes(rank int, axes []int) []int {
	return slices.DeleteFunc(count(rank), func(axis int) bool { return slices.Contains(axes, axis) })
}

// count returns 0 to n−1.
func count(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// Axes is one or more of Keras's axes.
type Axes []int

// MarshalJSON implements [json.Marshaler]. One axis is written as a number.
func (a Axes) MarshalJSON() ([]byte, error) {
	if len(a) == 1 {
		return json.Marshal(a[0])
	}
	return json.Marshal([]int(a))
}

// axes turns Keras's axes into sorted indices of x.Shape.
func (b *Builder) axes(x *Value, axes []int) []int {
	indices := make([]int, len(axes))
	for i, axis := range axes {
		indices[i] = b.axis(x, axis)
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// sizes returns the lengths of some axes of x.
func sizes(x *Value, axes []int) (shape []int) {
	for _, axis := range axes {
		shape = append(shape, x.Shape[axis])
	}
	return shape
}
