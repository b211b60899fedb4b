package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&Parameter{}) }

// Parameter is a learned tensor, such as a class token or a position embedding,
// that any layer can take as an input. A Frozen one is a constant.
//
// Its own input only tells the size of the batch. It is best the tensor that the
// result will be joined with, and may not be the indices of an [Embedding].
type Parameter struct {
	Base
	Shape       []int       `keras:"shape"`
	Initializer Initializer `keras:"initializer,default=Zeros"`
}

// Emit implements [Layer].
func (l *Parameter) Emit(b *Builder, x *Value) *Value {
	if len(l.Shape) == 0 {
		return b.Errorf("want a shape, got none")
	}
	return b.Tensor(b.Weight(Weight{Name: "value", Shape: l.Shape, Initializer: l.Initializer}), x)
}

// Constant returns numbers as a weight that is neither trained nor saved.
func (b *Builder) Constant(name string, c Constant) *Param {
	shape, _, _ := flatten(c)
	return b.constant(name, c, align(shape, max(len(shape), 1)))
}

// Tensor returns a weight as a value that is the same in each sample, for use as an
// input of any layer. As for a [Parameter], beside is a value that it will be joined with.
func (b *Builder) Tensor(p *Param, beside *Value) *Value {
	if b.Failed() {
		return beside
	}
	// Every op has an input, so the weight is the offset of one that is scaled by zero.
	n := len(p.Data)
	x := b.slice(b.reshape(beside, beside.Size()), 0, 0, 1, 1)
	if n > 1 {
		x = b.move(shapes.Pad{Amounts: [][2]int{{0, n - 1}}}, x)
	}
	y := b.apply(graph.Norm{Gamma: b.constant("zero", 0, []int{n}), Beta: p}, x)
	return b.reshape(y, align(p.Shape, max(len(p.Shape), 1))...)
}

// Rescale returns x × scale + offset, where either weight may be nil. They have the
// shape of the last axes of x. Along the last alone, they fold into a layer before.
func (b *Builder) Rescale(x *Value, scale, offset *Param) *Value {
	if b.Failed() || scale == nil && offset == nil {
		return x
	}
	first := len(x.Shape)
	for _, p := range []*Param{scale, offset} {
		if p == nil {
			continue
		}
		shape := align(p.Shape, 1)
		first = max(len(x.Shape)-len(shape), 0)
		if !slices.Equal(shape, x.Shape[first:]) {
			return b.Errorf("weight %q: want the last axes of shape %v, got shape %v", p.Name, x.Shape, p.Shape)
		}
	}
	op := graph.Norm{Gamma: scale, Beta: offset}
	return b.along(x, count(len(x.Shape))[first:], func(x *Value) *Value { return b.apply(op, x) })
}

// operand returns a constant as a value of the rank of x, for an op that broadcasts.
func (b *Builder) operand(c Constant, x *Value) *Value {
	shape, _, _ := flatten(c)
	return b.Tensor(b.constant("operand", c, align(shape, len(x.Shape))), x)
}

// stretch repeats x along each axis of length 1 on which a constant is longer.
func (b *Builder) stretch(x *Value, c Constant) *Value {
	shape, _, _ := flatten(c)
	shape = align(shape, len(x.Shape))
	if len(shape) > len(x.Shape) {
		return b.Errorf("a constant of shape %v does not fit shape %v", shape, x.Shape)
	}
	for axis, n := range shape {
		if !b.Failed() && x.Shape[axis] == 1 && n > 1 {
			x = b.take(x, axis, n, func(int) int { return 0 })
		}
	}
	return x
}
