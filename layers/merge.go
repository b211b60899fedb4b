package layers

import "github.com/go-qat/qat/internal/graph"

func init() {
	register(&Add{}, &Subtract{}, &Multiply{}, &Average{}, &Maximum{}, &Minimum{}, &Concatenate{})
}

// Add sums its inputs. Like the other merging layers, it broadcasts them.
type Add struct {
	Base
	// Average halves the sum, which must then be of exactly two inputs.
	Average bool `keras:"average,omitzero"`
}

type (
	// Subtract takes its second input from its first.
	Subtract struct{ Base }
	// Multiply multiplies its inputs.
	Multiply struct{ Base }
	// Average takes the mean of its inputs.
	Average struct{ Base }
	// Maximum takes the largest of its inputs.
	Maximum struct{ Base }
	// Minimum takes the smallest of its inputs.
	Minimum struct{ Base }
)

// Emit implements [Layer].
func (l *Add) Emit(b *Builder, _ *Value) *Value {
	if l.Average {
		return b.mergeTwo(graph.Add{Average: true})
	}
	return b.merge(graph.Add{}, b.Inputs())
}

// Emit implements [Layer].
func (*Subtract) Emit(b *Builder, _ *Value) *Value { return b.mergeTwo(graph.Add{Subtract: true}) }

// Emit implements [Layer].
func (*Multiply) Emit(b *Builder, _ *Value) *Value { return b.merge(graph.Mul{}, b.Inputs()) }

// Emit implements [Layer].
func (*Average) Emit(b *Builder, _ *Value) *Value {
	n := len(b.Inputs())
	if n == 2 {
		return b.mergeTwo(graph.Add{Average: true})
	}
	return b.rescale(b.merge(graph.Add{}, b.inputs), 1/float64(n), 0)
}

// Emit implements [Layer].
func (*Maximum) Emit(b *Builder, _ *Value) *Value { return b.merge(graph.Extremum{}, b.Inputs()) }

// Emit implements [Layer].
func (*Minimum) Emit(b *Builder, _ *Value) *Value {
	return b.merge(graph.Extremum{Minimum: true}, b.Inputs())
}

func (b *Builder) mergeTwo(op graph.Op) *Value {
	n := len(b.Inputs())
	if n != 2 {
		return b.Errorf("want 2 inputs, got %d", n)
	}
	return b.merge(op, b.inputs)
}

// merge folds op over the inputs. One of lower rank gains axes after the batch.
func (b *Builder) merge(op graph.Op, inputs []*Value) *Value {
	raise := func(x *Value, rank int) *Value {
		return b.reshape(x, align(x.Shape, max(rank, len(x.Shape)))...)
	}
	y := inputs[0]
	for _, x := range inputs[1:] {
		y = b.apply(op, raise(y, len(x.Shape)), raise(x, len(y.Shape)))
	}
	return y
}

// Concatenate joins its inputs along Axis, by default the last.
type Concatenate struct {
	Base
	Axis int `keras:"axis,default=-1"`
}

// Emit implements [Layer].
func (l *Concatenate) Emit(b *Builder, x *Value) *Value {
	return b.concat(b.axis(x, l.Axis), b.Inputs())
}

func (b *Builder) concat(axis int, inputs []*Value) *Value {
	if len(inputs) == 1 {
		return inputs[0]
	}
	return b.apply(graph.Concat{Axis: axis}, inputs...)
}
