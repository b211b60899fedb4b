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
	if r == (Range{0, x.shape[axis], 1}) {
		return x
	}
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

// Split cuts an axis of x into parts, whose lengths sizes gives for that of the axis.
func (b *Builder) Split(x Value, axis int, sizes func(length int) []int) (parts []Value) {
	x, axis = b.alongOne(x, axis)
	start, length := 0, x.shape[axis]
	all := sizes(length)
	for _, n := range all {
		if n < 1 || n > length-start {
			break
		}
		parts = append(parts, b.slice(x, axis, Range{start, n, 1}))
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

// runCost is what each slice of a take counts as, in weights. The file has no node for it.
const runCost = 512

// take is Take on an index of x's shape. It joins a slice for each evenly spaced run of positions.
func (b *Builder) take(x Value, axis int, positions []int) Value {
	var parts []Value
	for rest := positions; len(rest) > 0 && b.Spend(runCost); {
		run := Range{rest[0], 1, 1}
		if len(rest) > 1 && rest[1] != rest[0] {
			run.Step = rest[1] - rest[0]
		}
		for run.N < len(rest) && rest[run.N] == run.Start+run.N*run.Step {
			run.N++
		}
		parts, rest = append(parts, b.slice(x, axis, run)), rest[run.N:]
	}
	switch len(parts) {
	case 0:
		b.Fail("want a position on each axis")
		return x
	case 1:
		return parts[0]
	}
	y := b.apply(&layers.Concatenate{Axis: x.stored(axis)}, parts[0], parts[1:]...).shaped(slices.Clone(x.shape))
	y.shape[axis], y.positive = len(positions), x.positive
	return y
}
