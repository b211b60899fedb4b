package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// MatMul multiplies x by a vector or one matrix, as NumPy's matmul does.
func (b *Builder) MatMul(x Value, w *Constant) Value {
	rank := len(w.Shape)
	switch {
	case rank == 1:
		y := b.Dense(x, &Constant{Shape: []int{w.Shape[0], 1}, Values: w.Values}, nil)
		shape := b.Shape(y)
		return b.Reshape(y, shape[:len(shape)-1])
	case rank == 2:
		return b.Dense(x, w, nil)
	case rank > 2 && shapes.Size(w.Shape[:rank-2]) == 1 && b.Rank(x) > 1:
		return b.raised(b.Dense(x, &Constant{Shape: w.Shape[rank-2:], Values: w.Values}, nil), rank)
	}
	b.Fail("want a product with one matrix, got shape %v", w.Shape)
	return x
}

// Dense multiplies the last axis of x by a matrix with a column for each unit. The bias may be nil.
func (b *Builder) Dense(x Value, w *Constant, bias []float32) Value {
	x, last := b.alongOne(x, -1)
	if len(w.Shape) != 2 || w.Shape[0] != x.shape[last] {
		b.Fail("a matrix of shape %v does not fit shape %s", w.Shape, b.shapeText(x))
		return x
	}
	depth, units := w.Shape[0], w.Shape[1]
	if x.flattens != nil {
		channels := x.flattens.shape[0]
		w = b.Reorder(&Constant{Shape: []int{channels, depth / channels, units}, Values: w.Values, Grid: w.Grid}, 1, 0, 2)
		x.tensor = b.arrange(&layers.Flatten{}, *x.flattens).tensor
	}
	return b.apply(b.denseLayer(units, w, bias), b.first(x)).shaped(append(x.shape[:last:last], units))
}

func (b *Builder) denseLayer(units int, w *Constant, bias []float32) layers.Layer {
	l := &layers.Dense{Units: units, NoBias: bias == nil}
	b.setKernel(l, w, bias)
	return l
}

func (b *Builder) setKernel(l layers.Layer, kernel *Constant, bias []float32) {
	l.Common().Trained, b.weights[l] = kernel.Grid, [][]float32{kernel.Values, bias}
}

// A Norm has the weights of a batch normalization, one of each for each channel.
type Norm struct {
	Scale, Offset, Mean, Variance []float32
	Epsilon, Momentum             float32
}

// BatchNorm normalizes x, whose channels lie along an axis.
func (b *Builder) BatchNorm(x Value, axis int, n Norm) Value {
	x, axis = b.alongOne(x, axis)
	if axis == 0 {
		x = b.layout(x, true)
	}
	l := &layers.BatchNormalization{Epsilon: n.Epsilon, Momentum: n.Momentum}
	if x.stored(axis) != len(x.shape) {
		l.Axis = x.stored(axis)
	}
	b.weights[l] = [][]float32{n.Scale, n.Offset, n.Mean, n.Variance}
	return b.apply(l, x)
}

// Embedding replaces each index, less any fraction, by that row of a table.
func (b *Builder) Embedding(indices Value, table *Constant) Value {
	if len(table.Shape) == 0 || len(table.Values) == 0 {
		b.Fail("want a table with rows, got shape %v", table.Shape)
		return indices
	}
	l := &layers.Embedding{InputDim: table.Shape[0], OutputDim: len(table.Values) / table.Shape[0]}
	b.weights[l] = [][]float32{table.Values}
	y := b.apply(l, b.first(indices)).shaped(append(slices.Clone(kerasShape(indices.shape)), l.OutputDim))
	return b.Reshape(y, slices.Concat(b.Shape(indices), table.Shape[1:]))
}
