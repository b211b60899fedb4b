package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Reduction makes one number of many.
type Reduction string

// The reductions, by their classes in keras.ops.
const (
	Mean    Reduction = "Mean"
	Max     Reduction = "Max"
	Min     Reduction = "Min"
	Sum     Reduction = "Sum"
	Product Reduction = "Prod"
)

// Reduce reduces x, which may be a constant, along some axes. It keeps them with a length of 1 if asked.
func (b *Builder) Reduce(op Reduction, x Value, axes []int, keep bool) Value {
	switch {
	case x.Constant != nil:
		return b.foldReduction(op, x.Constant, axes, keep)
	case op == Sum: // as a mean, which a pool computes
		mean := b.Result(b.Reduce(Mean, x, axes, keep))
		return b.Scale(mean, float64(shapes.Size(x.shape)/shapes.Size(mean.shape)), 0)
	case op == Min:
		return b.Scale(b.Reduce(Max, b.Scale(x, -1, 0), axes, keep), -1, 0)
	}
	y := b.reduce(op, x, axes, keep)
	if op == Mean && keep && len(axes) > 0 {
		y.fact = factOfMean(x, slices.Sorted(slices.Values(b.Axes(axes, b.Rank(x)))))
	}
	return y
}

// reducedShapes returns a shape with some axes of length 1, and without them.
func reducedShapes(shape, axes []int) (kept, dropped []int) {
	for axis, n := range shape {
		if slices.Contains(axes, axis) {
			kept = append(kept, 1)
		} else {
			kept, dropped = append(kept, n), append(dropped, n)
		}
	}
	return kept, dropped
}

func (b *Builder) reduce(op Reduction, x Value, axes []int, keep bool) Value {
	x, axes = b.along(x, axes...)
	if len(axes) == 0 {
		return x
	}
	kept, dropped := reducedShapes(x.shape, axes)
	shape := dropped
	if keep {
		shape = kept
	}
	if shapes.Size(kept) == shapes.Size(x.shape) {
		return b.view(x, shape, x.unbatched)
	}
	// The last axis of a sequence is more often its features than its steps.
	if op != Product && b.arePixels(x, axes) && (len(axes) > 1 || x.last != b.ChannelsLast) {
		p := &layers.GlobalMaxPooling2D{KeepDims: keep}
		l := ofRank(x, (*layers.GlobalAveragePooling1D)(p), (*layers.GlobalAveragePooling2D)(p))
		if op == Max {
			l = ofRank(x, (*layers.GlobalMaxPooling1D)(p), p)
		}
		return b.apply(l, b.channelsLast(x)).shaped(shape)
	}
	var stored []any
	for _, axis := range axes {
		stored = append(stored, float64(x.stored(axis)))
	}
	y := b.apply(operation(string(op), map[string]any{"axis": stored, "keepdims": true}), x).shaped(kept)
	return b.view(y, shape, y.unbatched)
}

// arePixels reports whether x is an image, and the indices of its shape are all but that of its channels.
func (b *Builder) arePixels(x Value, axes []int) bool {
	if !x.isImage() {
		return false
	}
	_, pixels := splitChannels(b, Ramp(len(x.shape)))
	return slices.Equal(slices.Sorted(slices.Values(axes)), pixels)
}

// RunningSum adds to each element those before it along an axis, or those after it if reversed. With
// exclusive, the element itself is left out. Each step adds a copy that is moved twice as far.
func (b *Builder) RunningSum(x Value, axis int, exclusive, reversed bool) Value {
	axes := b.Axes([]int{axis}, b.Rank(x))
	if b.err != nil {
		return x
	}
	axis = axes[0]
	moved := func(by int) Value {
		if reversed {
			by = -by
		}
		margins := make([][2]int, b.Rank(x))
		margins[axis] = [2]int{by, -by}
		return b.Result(b.PadWith(x, margins, 0))
	}
	length := b.Shape(x)[axis]
	if exclusive && length == 1 {
		return b.Scale(x, 0, 0)
	}
	if exclusive || length == OpenBatch { // moving along that is refused
		x = moved(1)
	}
	for by := 1; by < length && b.err == nil; by *= 2 {
		x = b.Result(b.Combine(Add, x, moved(by)))
	}
	return x
}
