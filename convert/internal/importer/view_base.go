package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// The functions in this file work on the base of a view, so that its transpose can wait, and may cancel.

// sliceBase slices the base of a transposed x, if the axis is one run of it.
func (b *Builder) sliceBase(x Value, axis int, r Range) (y Value, ok bool) {
	v := b.viewOf(x)
	axes, at := v.byAxis(x.storedShape()), x.stored(axis)-1
	if v.inOrder() || axes == nil || len(axes[at]) != 1 {
		return y, false
	}
	shape := v.around(axes[at][0])
	part := b.getItem(Value{tensor: b.reshaped(v.base, v.shape, shape), shape: shape}, 1, r)
	y = x.shaped(slices.Clone(x.shape))
	y.shape[axis] = r.N
	y = y.heldBy(b.show(view{part.tensor, part.shape, resized(axes, at, r.N)}, y.storedShape()))
	y.positive = x.positive
	return b.cheapest(y), true
}

// concatBases joins the bases of parts that are transposed alike, if the axis is one run of each.
func (b *Builder) concatBases(parts []Value, axis int, shape []int) (y Value, ok bool) {
	at := parts[0].stored(axis) - 1
	var whole view
	for i, x := range parts {
		v := b.viewOf(x)
		axes := v.byAxis(x.storedShape())
		if v.inOrder() || axes == nil || len(axes[at]) != 1 {
			return y, false
		}
		own := view{shape: v.around(axes[at][0]), runs: resized(axes, at, shape[axis])}
		own.shape[1] = shape[axis]
		alike := slices.Equal(own.runs, whole.runs) && slices.Equal(own.shape, whole.shape)
		if i > 0 && !alike {
			return y, false
		}
		whole = own
	}
	var bases []layers.Tensor
	for _, x := range parts {
		v, own := b.viewOf(x), slices.Clone(whole.shape)
		own[1] = x.shape[axis]
		bases = append(bases, b.reshaped(v.base, v.shape, own))
	}
	whole.base, y = b.call(&layers.Concatenate{Axis: 2}, b.title, bases...), parts[0].shaped(shape)
	return y.heldBy(b.show(whole, y.storedShape())), true
}

// around returns a shape for the base whose second axis is a run.
func (v view) around(r run) []int {
	shape := []int{shapes.Size(v.shape) / (r.n * r.stride), r.n, r.stride}
	if r.stride == 1 {
		return shape[:2]
	}
	return shape
}

// resized returns the runs of a view, once an axis of one run has the length n, in the base too.
func resized(axes [][]run, axis, n int) []run {
	old := axes[axis][0]
	runs := slices.Concat(axes...)
	for i, r := range runs {
		if r == old {
			runs[i].n = n
		} else if r.stride > old.stride {
			runs[i].stride = r.stride / old.n * n
		}
	}
	return joined(runs)
}

// period returns after how many elements of the base a constant repeats, which broadcasts
// to the view in some shape. If that does not divide the view into runs, it is vast.
func (v view) period(shape []int, c *Constant) int {
	axes, period := v.byAxis(shape), 1
	if axes == nil {
		return math.MaxInt
	}
	for axis, runs := range axes {
		for _, r := range runs {
			if c.Shape[axis] > 1 {
				period = max(period, r.n*r.stride)
			}
		}
	}
	return period
}

// inBase returns one period of such a constant, in the order of the base.
func (v view) inBase(shape []int, c *Constant, period int) *Constant {
	axes, values := v.byAxis(shape), make([]float32, period)
	for i := range values {
		at := 0
		for axis, runs := range axes {
			for _, r := range runs {
				if c.Shape[axis] > 1 {
					at = at*r.n + i/r.stride%r.n
				}
			}
		}
		values[i] = c.Values[at]
	}
	return &Constant{Shape: []int{period}, Values: values}
}
