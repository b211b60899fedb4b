package importer

import (
	"math"

	"github.com/go-qat/qat/internal/shapes"
)

// A Constant is a tensor that does not depend on the inputs, such as a weight or
// a shape. NaN stands for the size of an open batch. It is never changed.
type Constant struct {
	Shape  []int
	Values []float32
	Whole  bool // its type is an integer
}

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
	mapped := &Constant{c.Shape, make([]float32, len(c.Values)), c.Whole}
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
	moved := &Constant{shape, make([]float32, shapes.Size(shape)), c.Whole}
	shapes.Move(moved.Values, c.Values, layout.Moves(c.Shape), 0)
	return moved
}

func (b *Builder) concatConstants(axis int, parts []Value) Value {
	joined := new(Constant)
	for _, part := range parts {
		c := part.Constant
		joined.Values, joined.Whole = append(joined.Values, c.Values...), c.Whole
		if len(c.Shape) != 1 || axis != 0 && axis != -1 || len(joined.Values) > 2*MaxRank {
			b.Fail("want tensors, or the parts of a shape")
			return Placeholder()
		}
	}
	joined.Shape = []int{len(joined.Values)}
	return Value{Constant: joined}
}

// fold does arithmetic on two constants.
func (b *Builder) fold(op Binary, p, q *Constant) Value {
	rank := max(len(p.Shape), len(q.Shape))
	shape, err := shapes.Broadcast(Raise(p.Shape, rank), Raise(q.Shape, rank))
	if err != nil || shapes.Check(shape) != nil || min(len(p.Values), len(q.Values)) == 0 {
		b.Fail("cannot combine constants of shapes %v and %v", p.Shape, q.Shape)
	}
	if b.err != nil || !b.Spend(2*shapes.Size(shape)) {
		return Placeholder()
	}
	c := &Constant{shape, p.Broadcast(shape), p.Whole || q.Whole}
	for i, y := range q.Broadcast(shape) {
		x := c.Values[i]
		c.Values[i] = op.of(x, y, c.Whole)
		if IsBatch(c.Values[i]) && !op.keeps(x, y) {
			b.Fail("its result is not a number, or is derived from the size of the batch")
			break
		}
	}
	return Value{Constant: c}
}

func (op Binary) of(x, y float32, whole bool) float32 {
	switch {
	case op == Add:
		return x + y
	case op == Sub:
		return x - y
	case op == Mul:
		return x * y
	case op == Maximum:
		return max(x, y)
	case op == Minimum:
		return min(x, y)
	case whole:
		return float32(math.Trunc(float64(x) / float64(y)))
	}
	return x / y
}

// keeps reports whether the operation leaves one of two numbers as it is.
func (op Binary) keeps(x, y float32) bool {
	switch op {
	case Add:
		return x == 0 || y == 0
	case Sub:
		return y == 0
	case Mul:
		return x == 1 || y == 1
	}
	return op == Div && y == 1
}
