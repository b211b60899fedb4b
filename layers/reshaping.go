package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&Flatten{}, &Reshape{}, &Permute{}, &RepeatVector{}, &Identity{}) }

// Identity passes its input on.
type Identity struct{ Base }

// Emit implements [Layer].
func (*Identity) Emit(_ *Builder, x *Value) *Value { return x }

// Flatten makes each sample a vector, in the order of channels last.
type Flatten struct {
	Base
	DataFormat string `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *Flatten) Emit(b *Builder, x *Value) *Value {
	if l.DataFormat == "channels_first" {
		x, _ = b.moveLast(x, []int{0})
	}
	return b.withDims(x, []int{x.Size()})
}

// Reshape gives each sample another shape, in which one size may be −1.
type Reshape struct {
	Base
	TargetShape []int `keras:"target_shape"`
}

// Emit implements [Layer].
func (l *Reshape) Emit(b *Builder, x *Value) *Value {
	shape := slices.Clone(l.TargetShape)
	shapes.FillOpen(shape, x.Size())
	if shapes.Check(shape) != nil || shapes.Size(shape) != x.Size() {
		return b.Errorf("cannot reshape %v to %v", x.Shape, l.TargetShape)
	}
	return b.withDims(x, shape)
}

// Permute reorders the axes, which count from 1.
type Permute struct {
	Base
	Dims []int `keras:"dims"`
}

// Emit implements [Layer].
func (l *Permute) Emit(b *Builder, x *Value) *Value {
	order := make([]int, len(l.Dims))
	for i, axis := range l.Dims {
		order[i] = b.axis(x, axis)
	}
	return b.transpose(x, order)
}

// RepeatVector makes a sequence of N copies of a vector.
type RepeatVector struct {
	Base
	N int `keras:"n"`
}

// Emit implements [Layer].
func (l *RepeatVector) Emit(b *Builder, x *Value) *Value {
	if len(x.Shape) != 1 {
		return b.Errorf("want a vector, got shape %v", x.Shape)
	}
	return b.take(b.reshape(x, 1, x.Size()), 0, l.N, func(int) int { return 0 })
}

// take gives an axis n positions, of which the i-th is x's at source(i).
func (b *Builder) take(x *Value, axis, n int, source func(i int) int) *Value {
	if n < 1 {
		return b.Errorf("want at least 1 position on axis %d of shape %v, got %d", axis+1, x.Shape, n)
	}
	if !b.reserveConstants(n) {
		return x
	}
	indices := make([]int, n)
	for i := range indices {
		indices[i] = source(i)
	}
	if n == x.Shape[axis] && slices.Equal(indices, count(n)) {
		return x
	}
	return b.move(shapes.Take{Axis: axis, Indices: indices}, x)
}

// slice takes n positions of an axis, step apart.
func (b *Builder) slice(x *Value, axis, start, n, step int) *Value {
	return b.take(x, axis, n, func(i int) int { return start + i*step })
}
