package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Binary is an operation on the elements of two tensors.
type Binary string

// The operations, by the classes of Keras's layers for them.
const (
	Add     Binary = "Add"
	Sub     Binary = "Subtract"
	Mul     Binary = "Multiply"
	Div     Binary = "Divide" // which has none, and needs a constant divisor
	Maximum Binary = "Maximum"
	Minimum Binary = "Minimum"
)

// Combine applies an operation, and broadcasts as NumPy does. Either operand may be a constant, or both.
func (b *Builder) Combine(op Binary, p, q Value) Value {
	switch {
	case !p.Computed() && !q.Computed():
		return b.fold(op, p.Constant, q.Constant)
	case op == Div && q.Computed():
		b.Fail("cannot divide by a tensor")
		return Placeholder()
	case !p.Computed():
		return b.withConstant(op, q, p.Constant, true)
	case !q.Computed():
		return b.withConstant(op, p, q.Constant, false)
	}
	rank := max(b.Rank(p), b.Rank(q))
	p, q = b.raised(p, rank), b.raised(q, rank)
	if p.unbatched || q.unbatched {
		p, q = b.unbatch(p), b.unbatch(q)
	}
	if op == Mul {
		if y, ok := b.gated(p, q); ok {
			return y
		}
		if y, ok := b.gated(q, p); ok {
			return y
		}
	}
	shape, err := shapes.Broadcast(p.shape, q.shape)
	if err != nil {
		b.Fail("cannot combine tensors of shapes %s and %s", b.shapeText(p), b.shapeText(q))
		return p
	}
	last := p.last || q.last
	return b.apply(layers.New(string(op)), b.layout(p, last), b.layout(q, last)).shaped(shape)
}

// withConstant applies an operation to x and c, or if reversed to c and x.
func (b *Builder) withConstant(op Binary, x Value, c *Constant, reversed bool) Value {
	if op == Maximum || op == Minimum {
		b.Fail("cannot compare shape %s with a constant of shape %v", b.shapeText(x), c.Shape)
	}
	x, c = b.beside(x, c)
	scale, offset := make([]float64, len(c.Values)), make([]float64, len(c.Values))
	for i, value := range c.Values {
		v := float64(value)
		switch {
		case op == Add:
			scale[i], offset[i] = 1, v
		case op == Sub && reversed:
			scale[i], offset[i] = -1, v
		case op == Sub:
			scale[i], offset[i] = 1, -v
		case op == Mul:
			scale[i] = v
		default:
			scale[i] = 1 / v
		}
	}
	if len(scale) == 1 {
		return b.Scale(x, scale[0], offset[0])
	}
	return b.apply(&layers.Rescaling{Scale: nested(scale, c.Shape), Offset: nested(offset, c.Shape)}, x)
}

// beside lays out x and a constant that broadcasts to it. The constant's axes are
// then the stored ones of a sample. If it varies along the first or the last alone,
// that is stored last.
func (b *Builder) beside(x Value, c *Constant) (Value, *Constant) {
	if slices.ContainsFunc(c.Values, IsBatch) {
		b.Fail("its constant is not a number or depends on the size of the batch")
	}
	x = b.raised(x, len(c.Shape))
	shape := Raise(c.Shape, b.Rank(x))
	if !x.unbatched && shape[0] == 1 {
		shape = shape[1:]
	}
	both, err := shapes.Broadcast(shape, x.shape)
	if err != nil || !slices.Equal(both, x.shape) || len(c.Values) == 0 {
		b.Fail("want a constant that is the same for each sample and broadcasts to shape %s, got shape %v",
			b.shapeText(x), c.Shape)
	}
	if b.err != nil {
		return Placeholder(), &Constant{Shape: []int{1}, Values: []float32{1}}
	}
	n := len(c.Values)
	if n > 1 && (shape[0] == n || shape[len(shape)-1] == n) {
		x = b.layout(x, shape[0] == n)
	}
	c = &Constant{Shape: kerasShape(shape), Values: c.Values}
	if x.last {
		c = b.Reorder(c, append(Ramp(len(shape))[1:], 0)...)
	}
	return x, c
}

// nested returns values of a shape as slices within slices, without leading axes of length 1.
func nested(values []float64, shape []int) layers.Constant {
	for len(shape) > 1 && shape[0] == 1 {
		shape = shape[1:]
	}
	return rows(values, shape)
}

func rows(values []float64, shape []int) any {
	if len(shape) == 1 {
		return values
	}
	var all []any
	for row := range slices.Chunk(values, len(values)/shape[0]) {
		all = append(all, rows(row, shape[1:]))
	}
	return all
}
