package nettest

import (
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

func (b *builder) concat(x *integer.Tensor) *integer.Tensor {
	last := len(x.Shape) - 1
	axis := min(b.IntN(last+2), last)
	parts, shape := []*integer.Tensor{x}, slices.Clone(x.Shape)
	for range b.between(1, 2) {
		part, own := x, slices.Clone(x.Shape)
		own[axis] = b.between(1, 5)
		switch b.IntN(6) {
		case 0:
			part = b.constant(own, x.Format)
		case 1:
			part = b.input(own, x.Format)
		case 2, 3, 4:
			part = b.project(x, own[last], x.Format)
		}
		if part == nil {
			return nil
		}
		parts = slices.Insert(parts, b.IntN(len(parts)+1), part)
		shape[axis] += part.Shape[axis]
	}
	return b.try(&integer.Concat{Axis: axis}, shape, x.Format, parts...)
}

// reshape factors the size of x into one to three axes.
func (b *builder) reshape(x *integer.Tensor) *integer.Tensor {
	var shape []int
	rest := x.Size()
	for range min(b.IntN(4), 2) {
		n := b.between(1, 12)
		for rest%n != 0 {
			n--
		}
		shape, rest = append(shape, n), rest/n
	}
	return b.try(&integer.Reshape{}, append(shape, rest), x.Format, x)
}

func (b *builder) move(op integer.Op, layout shapes.Layout, x *integer.Tensor) *integer.Tensor {
	return b.try(op, must(layout.Shape(x.Shape)), x.Format, x)
}

func (b *builder) pad(x *integer.Tensor) *integer.Tensor {
	op := &integer.Pad{Amounts: make([][2]int, len(x.Shape))}
	for range 2 {
		op.Amounts[b.IntN(len(x.Shape))] = [2]int{b.IntN(3), b.IntN(3)}
	}
	return b.move(op, shapes.Pad(*op), x)
}

func (b *builder) transpose(x *integer.Tensor) *integer.Tensor {
	op := &integer.Transpose{Order: b.Perm(len(x.Shape))}
	return b.move(op, shapes.Transpose(*op), x)
}

// take crops, strides, reverses, repeats or shuffles an axis.
func (b *builder) take(x *integer.Tensor) *integer.Tensor {
	op := &integer.Take{Axis: b.IntN(len(x.Shape))}
	n := x.Shape[op.Axis]
	stride, repeats := b.between(1, 2), b.between(1, 2)
	for i := b.IntN(min(n, 3)); i < n; i += stride {
		op.Indices = append(op.Indices, slices.Repeat([]int{i}, repeats)...)
	}
	switch b.IntN(4) {
	case 0:
		slices.Reverse(op.Indices)
	case 1:
		op.Indices = b.Perm(n)
	}
	return b.move(op, shapes.Take(*op), x)
}
