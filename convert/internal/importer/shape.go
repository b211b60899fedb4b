package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// Reshape returns x, which may be a constant, with another shape of the same size.
func (b *Builder) Reshape(x Value, shape []int) Value {
	c := x.Constant
	if c != nil {
		if shapes.Check(shape) != nil || shapes.Size(shape) != len(c.Values) {
			b.Fail("cannot reshape a constant of shape %v to %s", c.Shape, Text(shape))
			return x
		}
		return Value{Constant: &Constant{shape, c.Values, c.Whole}}
	}
	sample, unbatched := shape, true
	if len(shape) > 0 && shape[0] == b.Batch {
		sample, unbatched = shape[1:], false
	}
	switch {
	case unbatched && b.Batch != 1 || slices.Contains(sample, OpenBatch):
		b.Fail("want the batch to stay the first axis, unless it is fixed at 1, got shape %s from %s",
			Text(shape), b.shapeText(x))
	case shapes.Check(sample) != nil || shapes.Size(sample) != shapes.Size(x.shape):
		b.Fail("cannot reshape %s to %s", b.shapeText(x), Text(shape))
	default:
		return b.view(x, sample, unbatched)
	}
	return x
}

// raised returns x with axes of length 1 in front, up to a rank.
func (b *Builder) raised(x Value, rank int) Value { return b.Reshape(x, Raise(b.Shape(x), rank)) }

// view gives the samples of x another shape of the same size.
func (b *Builder) view(x Value, shape []int, unbatched bool) Value {
	y := x
	if !slices.Equal(shape, x.shape) {
		y = b.first(x)
		if !slices.Equal(kerasShape(shape), kerasShape(x.shape)) {
			y = b.arrange(&layers.Reshape{TargetShape: kerasShape(shape)}, y)
		}
		y.formula = formula{}
		if x.last && len(shape) == 1 {
			y.flattens = &x
		}
	}
	y.shape, y.unbatched = shape, unbatched
	return y
}

// Transpose returns the value whose axis i is axis order[i] of x, which may be a constant.
// It adds no layer if x is already stored in a way that suits the result.
func (b *Builder) Transpose(x Value, order []int) Value {
	rank := b.Rank(x)
	switch {
	case !slices.Equal(slices.Sorted(slices.Values(order)), Ramp(rank)):
		b.Fail("want an order of %d axes, got %s", rank, Text(order))
		return x
	case slices.IsSorted(order):
		return x
	case x.Constant != nil:
		return Value{Constant: b.move(x.Constant, shapes.Transpose{Order: order})}
	case order[0] == 0 && !x.unbatched:
		order = order[1:]
	}
	x, order = b.along(x, order...)
	x.flattens, x.formula = nil, formula{}
	return b.permute(x, order, x.stored(order[0]) == len(order))
}

// permute returns the value whose axis i is x's order[i], with its first axis stored last if asked.
func (b *Builder) permute(x Value, order []int, last bool) Value {
	y := x
	y.shape, y.last = make([]int, len(order)), last && len(order) > 0
	dims := make([]int, len(order))
	for i, axis := range order {
		y.shape[i], dims[y.stored(i)-1] = x.shape[axis], x.stored(axis)
	}
	if slices.IsSorted(dims) {
		return y
	}
	return b.arrange(&layers.Permute{Dims: dims}, y)
}

// layout returns x with its first axis stored last, or else first.
func (b *Builder) layout(x Value, last bool) Value { return b.permute(x, Ramp(len(x.shape)), last) }

func (b *Builder) first(x Value) Value { return b.layout(x, false) }

// Concat joins values along an axis. They are all computed, or all the constant parts of a shape.
func (b *Builder) Concat(axis int, values ...Value) Value {
	if len(values) == 0 || slices.ContainsFunc(values, func(x Value) bool { return x.Computed() != values[0].Computed() }) {
		b.Fail("want operands that each depends on the model's inputs, or none")
		return Placeholder()
	}
	if !values[0].Computed() {
		return b.concatConstants(axis, values)
	}
	parts, index := make([]Value, len(values)), 0
	last, positive := false, true
	var operands [][]int
	for i, x := range values {
		x, index = b.alongOne(x, axis)
		parts[i], operands = x, append(operands, x.shape)
		last, positive = last || x.last, positive && x.positive
		if x.unbatched != parts[0].unbatched {
			b.Fail("cannot join shapes %s and %s", b.shapeText(parts[0]), b.shapeText(x))
		}
	}
	shape, err := shapes.Concat(index, operands)
	if !b.OK(err) {
		return Placeholder()
	}
	for i, x := range parts {
		parts[i] = b.layout(x, last)
	}
	y := b.apply(&layers.Concatenate{Axis: parts[0].stored(index)}, parts[0], parts[1:]...).shaped(shape)
	y.positive = positive
	return y
}
