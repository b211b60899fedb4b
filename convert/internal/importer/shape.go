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
		if len(c.Values) == 0 && slices.Equal(shape, c.Shape) {
			return x
		}
		if shapes.Check(shape) != nil || shapes.Size(shape) != len(c.Values) {
			b.Fail("cannot reshape a constant of shape %v to %s", c.Shape, Text(shape))
			return x
		}
		return Value{Constant: &Constant{shape, c.Values, c.Whole, c.Grid}}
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
		y = y.heldBy(b.show(b.viewOf(y), kerasShape(shape))).shaped(shape)
		y.positive = x.positive
		y = b.cheapest(y)
		if x.last && len(shape) == 1 {
			y.flattens = &x
		}
	} else if unbatched != x.unbatched {
		y.fact = nil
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
	if b.err != nil {
		return x
	}
	x.flattens, x.formula, x.fact = nil, formula{}, nil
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
	if !slices.IsSorted(dims) && b.OK(shapes.Check(x.shape)) {
		y.tensor, y.flattens, y.formula = b.show(b.transposed(x, dims), y.storedShape()), nil, formula{}
	}
	return y
}

// layout returns x with its first axis stored last, or else first.
func (b *Builder) layout(x Value, last bool) Value { return b.permute(x, Ramp(len(x.shape)), last) }

func (b *Builder) first(x Value) Value { return b.layout(x, false) }

// Concat joins values along an axis. Any of them may be a constant.
func (b *Builder) Concat(axis int, values ...Value) Value {
	switch {
	case len(values) == 0:
		b.Fail("want an operand")
		return Placeholder()
	case !slices.ContainsFunc(values, Value.Computed):
		return b.concatConstants(axis, values)
	case slices.ContainsFunc(values, func(x Value) bool { return !x.Computed() }):
		return b.concatMixed(axis, values)
	}
	if slices.ContainsFunc(values, func(x Value) bool { return x.unbatched }) {
		values = slices.Clone(values)
		for i, x := range values {
			values[i] = b.unbatch(x)
		}
	}
	parts, index := make([]Value, len(values)), 0
	last, positive := false, true
	var operands [][]int
	for i, x := range values {
		x, index = b.alongOne(x, axis)
		parts[i], operands = x, append(operands, x.shape)
		last, positive = last || x.last, positive && x.positive
	}
	shape, err := shapes.Concat(index, operands)
	if !b.OK(err) {
		return Placeholder()
	}
	for i, x := range parts {
		parts[i] = b.layout(x, last)
	}
	y, ok := b.concatBases(parts, index, shape)
	if !ok {
		y = b.apply(&layers.Concatenate{Axis: parts[0].stored(index)}, parts[0], parts[1:]...).shaped(shape)
	}
	y.positive = positive
	return y
}
