package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Range is N positions from Start, each Step after the one before.
type Range struct{ Start, N, Step int }

func (r Range) positions() []int {
	all := make([]int, r.N)
	for i := range all {
		all[i] = r.Start + i*r.Step
	}
	return all
}

// Slice returns a range of positions, which must exist, on an axis of x. That may be a constant.
func (b *Builder) Slice(x Value, axis int, r Range) Value {
	c := x.Constant
	switch {
	case c == nil:
		x, axis = b.alongOne(x, axis)
		return b.slice(x, axis, r)
	case r.N == 0 && len(c.Shape) == 1:
		return Value{Constant: &Constant{Shape: []int{0}, Whole: c.Whole}}
	}
	return Value{Constant: b.move(c, shapes.Take{Axis: axis, Indices: r.positions()})}
}

// slice is Slice on an index of x's shape.
func (b *Builder) slice(x Value, axis int, r Range) Value {
	if r.N < 1 {
		b.Fail("the slice leaves nothing of shape %s", b.shapeText(x))
	}
	if r == (Range{0, x.shape[axis], 1}) || b.err != nil {
		return x
	}
	if y, ok := b.sliceBase(x, axis, r); ok {
		return y
	}
	return b.getItem(x, axis, r)
}

func (b *Builder) getItem(x Value, axis int, r Range) Value {
	pythonSlice := func(bounds map[string]any) any { return map[string]any{"class_name": "__slice__", "config": bounds} }
	bounds := map[string]any{"start": float64(r.Start), "step": float64(r.Step)}
	stop := r.Start + r.N*r.Step
	if stop >= 0 {
		bounds["stop"] = float64(stop)
	}
	key := append(slices.Repeat([]any{pythonSlice(map[string]any{})}, x.stored(axis)), pythonSlice(bounds))
	y := b.arrange(operation("GetItem", nil), x).shaped(slices.Clone(x.shape))
	call, _ := y.tensor.Source()
	call.Args, y.shape[axis] = []any{layers.InputIndex(0), key}, r.N
	return y
}

// Split cuts an axis of x, which may be a constant, into parts, whose lengths sizes gives for that of the axis.
func (b *Builder) Split(x Value, axis int, sizes func(length int) []int) (parts []Value) {
	shape := b.Shape(x)
	axes := b.Axes([]int{axis}, len(shape))
	if x.Computed() {
		b.along(x, axis) // which refuses the batch
	}
	if b.err != nil {
		return nil
	}
	start, length := 0, shape[axes[0]]
	all := sizes(length)
	for _, n := range all {
		if n < 1 || n > length-start {
			break
		}
		parts = append(parts, b.Slice(x, axes[0], Range{start, n, 1}))
		start += n
	}
	if start != length || len(parts) != len(all) {
		b.Fail("cannot split a size of %d into parts of %s", length, Text(all))
	}
	return parts
}

// Take returns the given positions on an axis of x, which may be a constant.
func (b *Builder) Take(x Value, axis int, positions []int) Value {
	shape := b.Shape(x)
	axes := b.Axes([]int{axis}, len(shape))
	if b.err != nil {
		return x
	}
	axis = axes[0]
	for _, at := range positions {
		if at < 0 || at >= shape[axis] {
			b.Fail("cannot take position %d on axis %d of shape %s", at, axis, Text(shape))
			return x
		}
	}
	switch {
	case x.Constant != nil:
		return Value{Constant: b.move(x.Constant, shapes.Take{Axis: axis, Indices: positions})}
	case len(positions) == shape[axis] && slices.Equal(positions, Ramp(len(positions))):
		return x
	}
	x, axis = b.alongOne(x, axis)
	return b.take(x, axis, positions)
}

// take is Take on an index of x's shape. Evenly spaced positions are a slice.
func (b *Builder) take(x Value, axis int, positions []int) Value {
	if len(positions) == 0 || !b.Spend(len(positions)) {
		b.Fail("want a position on each axis")
		return x
	}
	even := Range{positions[0], len(positions), 1}
	if even.N > 1 {
		even.Step = positions[1] - positions[0]
	}
	if even.Step != 0 && slices.Equal(positions, even.positions()) {
		return b.slice(x, axis, even)
	}
	indices := make([]any, len(positions))
	for i, at := range positions {
		indices[i] = float64(at)
	}
	y := b.arrange(operation("Take", map[string]any{"axis": float64(x.stored(axis))}), x).shaped(slices.Clone(x.shape))
	call, _ := y.tensor.Source()
	call.Args, y.shape[axis] = []any{layers.InputIndex(0), indices}, len(positions)
	return y
}
