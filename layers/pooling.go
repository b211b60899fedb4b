package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() {
	register(&MaxPooling1D{}, &MaxPooling2D{}, &AveragePooling1D{}, &AveragePooling2D{},
		&GlobalMaxPooling1D{}, &GlobalMaxPooling2D{}, &GlobalAveragePooling1D{}, &GlobalAveragePooling2D{})
}

// A reducer returns the op that makes one value of each window.
type reducer func(graph.Window) graph.Op

func largest(w graph.Window) graph.Op { return graph.MaxPool{Window: w} }
func mean(w graph.Window) graph.Op    { return graph.AveragePool{Window: w} }

// MaxPooling2D takes the largest value in each window of an image. PoolSize is
// 2 by default, and Strides the same as PoolSize.
type MaxPooling2D struct {
	Base
	PoolSize   []int  `keras:"pool_size,default=2"`
	Strides    []int  `keras:"strides"`
	Padding    string `keras:"padding,default=valid"`
	DataFormat string `keras:"data_format,default=channels_last"`
}

type (
	// MaxPooling1D takes the largest value in each window of a sequence.
	MaxPooling1D MaxPooling2D
	// AveragePooling2D takes the mean of each window of an image.
	AveragePooling2D MaxPooling2D
	// AveragePooling1D takes the mean of each window of a sequence.
	AveragePooling1D MaxPooling2D
)

// Emit implements [Layer].
func (l *MaxPooling2D) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, 2, largest) }

// Emit implements [Layer].
func (l *MaxPooling1D) Emit(b *Builder, x *Value) *Value {
	return (*MaxPooling2D)(l).emit(b, x, 1, largest)
}

// Emit implements [Layer].
func (l *AveragePooling2D) Emit(b *Builder, x *Value) *Value {
	return (*MaxPooling2D)(l).emit(b, x, 2, mean)
}

// Emit implements [Layer].
func (l *AveragePooling1D) Emit(b *Builder, x *Value) *Value {
	return (*MaxPooling2D)(l).emit(b, x, 1, mean)
}

func (l *MaxPooling2D) emit(b *Builder, x *Value, rank int, r reducer) *Value {
	if l.Strides == nil {
		l.Strides = l.PoolSize
	}
	if l.Padding == "causal" {
		return b.Errorf(`want the padding "valid" or "same", got "causal"`)
	}
	return b.spatial(x, rank, l.DataFormat, func(x *Value) *Value {
		s := slide{rank, &l.PoolSize, &l.Strides, &[]int{1}, l.Padding}
		if rank == 3 {
			return b.poolVolume(x, b.sweeps(s, x), r)
		}
		return b.apply(r(b.window(s, x)), x)
	})
}

// GlobalMaxPooling2D takes the largest value of each channel of an image.
type GlobalMaxPooling2D struct {
	Base
	DataFormat string `keras:"data_format,default=channels_last"`
	KeepDims   bool   `keras:"keepdims"`
}

type (
	// GlobalMaxPooling1D takes the largest value of each channel of a sequence.
	GlobalMaxPooling1D GlobalMaxPooling2D
	// GlobalAveragePooling2D takes the mean of each channel of an image.
	GlobalAveragePooling2D GlobalMaxPooling2D
	// GlobalAveragePooling1D takes the mean of each channel of a sequence.
	GlobalAveragePooling1D GlobalMaxPooling2D
)

// Emit implements [Layer].
func (l *GlobalMaxPooling2D) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, 2, largest) }

// Emit implements [Layer].
func (l *GlobalMaxPooling1D) Emit(b *Builder, x *Value) *Value {
	return (*GlobalMaxPooling2D)(l).emit(b, x, 1, largest)
}

// Emit implements [Layer].
func (l *GlobalAveragePooling2D) Emit(b *Builder, x *Value) *Value {
	return (*GlobalMaxPooling2D)(l).emit(b, x, 2, mean)
}

// Emit implements [Layer].
func (l *GlobalAveragePooling1D) Emit(b *Builder, x *Value) *Value {
	mask := b.masks[x]
	switch {
	case mask == nil || len(x.Shape) != 2:
		return (*GlobalMaxPooling2D)(l).emit(b, x, 1, mean)
	case l.DataFormat != "channels_last":
		return b.Errorf(`a mask needs the data_format "channels_last", got %q`, l.DataFormat)
	case l.KeepDims:
		return b.maskedMean(x, mask)
	}
	return b.reshape(b.maskedMean(x, mask), x.Channels())
}

func (l *GlobalMaxPooling2D) emit(b *Builder, x *Value, rank int, r reducer) *Value {
	return b.spatial(x, rank, l.DataFormat, func(x *Value) *Value {
		return b.reduce(x, count(len(x.Shape)-1), r, l.KeepDims)
	})
}

// reduce makes one value of all along some axes, which are sorted. If they are
// all the axes and are not kept, the shape is (1).
func (b *Builder) reduce(x *Value, axes []int, r reducer, keep bool) *Value {
	if b.Failed() || len(axes) == 0 {
		return x
	}
	var shape []int
	for axis, n := range x.Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, n)
		} else if keep {
			shape = append(shape, 1)
		}
	}
	if shape == nil {
		shape = []int{1}
	}
	w := shapes.Point
	if len(x.Shape) == 3 && slices.Equal(axes, []int{0, 1}) {
		w.Size = [2]int(x.Shape)
		return b.reshape(b.apply(r(w), x), shape...)
	}
	first, end := axes[0], axes[len(axes)-1]+1
	if end-first != len(axes) {
		x, _ = b.moveLast(x, axes)
		first, end = len(x.Shape)-len(axes), len(x.Shape)
	}
	w.Size[1] = shapes.Size(x.Shape[first:end])
	x = b.reshape(x, shapes.Size(x.Shape[:first]), w.Size[1], shapes.Size(x.Shape[end:]))
	return b.reshape(b.apply(r(w), x), shape...)
}
