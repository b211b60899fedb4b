package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Constant is a tensor that does not depend on the inputs, such as a weight or
// a shape. NaN stands for the size of an open batch. It is never changed.
type Constant struct {
	Shape  []int
	Values []float32
	Whole  bool // its type is an integer
	// Grid says how the file quantized it, if it did.
	Grid layers.WeightGrid
}

// Scalar returns a constant without axes.
func Scalar(v float32) *Constant { return &Constant{Values: []float32{v}} }

// uniform reports whether c, which may be nil, has elements and they are all equal.
func (c *Constant) uniform() bool {
	differs := func(v float32) bool { return v != c.Values[0] }
	return c != nil && len(c.Values) > 0 && !slices.ContainsFunc(c.Values, differs)
}

// is reports whether c, which may be nil, holds only one number.
func (c *Constant) is(v float32) bool { return c.uniform() && c.Values[0] == v }

// IsBatch reports whether an element of a constant stands for the size of an open batch.
func IsBatch(v float32) bool { return math.IsNaN(float64(v)) }

// Farthest stands for any larger whole number, such as the open end of a slice.
const Farthest = 1 << 30

// Integers returns a constant of whole numbers, which may include [OpenBatch].
func Integers(shape, values []int) *Constant {
	c := &Constant{Shape: shape, Values: make([]float32, len(values)), Whole: true}
	for i, v := range values {
		c.Values[i] = float32(v)
		if v == OpenBatch {
			c.Values[i] = float32(math.NaN())
		}
	}
	return c
}

// Ints is the inverse of [Integers].
func (c *Constant) Ints() []int {
	all := make([]int, len(c.Values))
	for i, v := range c.Values {
		all[i] = OpenBatch
		if !IsBatch(v) {
			all[i] = int(min(max(v, -Farthest), Farthest))
		}
	}
	return all
}

// Map returns the constant with f of each element.
func (c *Constant) Map(f func(float32) float32) *Constant {
	mapped := &Constant{Shape: c.Shape, Values: make([]float32, len(c.Values)), Whole: c.Whole}
	for i, v := range c.Values {
		mapped.Values[i] = f(v)
	}
	return mapped
}

// Broadcast returns the values, stretched to a shape that they must fit.
func (c *Constant) Broadcast(shape []int) []float32 {
	values := make([]float32, shapes.Size(shape))
	if len(c.Values) == 1 {
		shapes.Fill(values, c.Values[0])
	} else {
		shapes.Move(values, c.Values, shapes.Stretch(Raise(c.Shape, len(shape)), shape), 0)
	}
	return values
}

// Reorder returns the constant whose axis i is axis order[i] of c.
func (b *Builder) Reorder(c *Constant, order ...int) *Constant {
	return b.Transpose(Value{Constant: c}, order).Constant
}

func (b *Builder) move(c *Constant, layout shapes.Layout) *Constant {
	shape, err := layout.Shape(c.Shape)
	if err != nil || shapes.Check(shape) != nil || shapes.Size(c.Shape) != len(c.Values) {
		b.Fail("cannot rearrange a constant of shape %v", c.Shape)
	}
	if b.err != nil || !b.Spend(shapes.Size(shape)-len(c.Values)) {
		return c
	}
	moved := &Constant{shape, make([]float32, shapes.Size(shape)), c.Whole, c.Grid}
	shapes.Move(moved.Values, c.Values, layout.Moves(c.Shape), 0)
	return moved
}
