package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
)

// A Nonlinearity is the name of a Keras activation, or a [Layer] such as a
// LeakyReLU. Nil is "linear".
type Nonlinearity any

// HardSigmoidKeras2 names what Keras 2 calls "hard_sigmoid": 0.2x + 0.5,
// clipped to [0, 1]. That of Keras 3 is x/6 + 0.5.
const HardSigmoidKeras2 = "hard_sigmoid_keras2"

func init() {
	register(&Activation{}, &ReLU{}, &LeakyReLU{}, &ELU{}, &ThresholdedReLU{}, &PReLU{}, &Softmax{})
}

var infinity = float32(math.Inf(1))

func (b *Builder) activate(activation Nonlinearity, x *Value) *Value {
	switch activation {
	case nil, "", "linear":
		return x
	case "relu":
		return b.apply(graph.Clamp{Max: infinity}, x)
	case "relu6":
		return b.apply(graph.Clamp{Max: 6}, x)
	case "hard_tanh":
		return b.apply(graph.Clamp{Min: -1, Max: 1}, x)
	case "softmax":
		return b.apply(graph.Softmax{}, x)
	case "log_softmax":
		return b.logSoftmax(x)
	case "glu":
		if x.Channels()%2 != 0 {
			return b.Errorf("glu wants an even number of channels, got shape %v", x.Shape)
		}
		last, half := len(x.Shape)-1, x.Channels()/2
		return b.apply(graph.Mul{}, b.slice(x, last, 0, half, 1), b.activate("sigmoid", b.slice(x, last, half, half, 1)))
	case "swish":
		activation = "silu"
	case "hard_swish":
		activation = "hard_silu"
	}
	if l, ok := activation.(Layer); ok {
		return b.Call("activation", l, x)
	}
	name, _ := activation.(string)
	if f, ok := activationFunction(name); ok {
		return b.apply(f, x)
	}
	return b.Errorf("the activation %s is not supported", brief(activation))
}

// logSoftmax subtracts the largest element first, as no exponential then overflows.
func (b *Builder) logSoftmax(x *Value) *Value {
	last := []int{len(x.Shape) - 1}
	x = b.apply(graph.Add{Subtract: true}, x, b.reduce(x, last, largest, true))
	return b.apply(graph.Add{Subtract: true}, x, b.logSum(x, last))
}

// logSum returns log Σ eˣ along some axes, on which the largest element is 0.
func (b *Builder) logSum(x *Value, axes []int) *Value {
	share := b.reduce(b.activate("exponential", x), axes, mean, true)
	n := float64(x.Size() / share.Size())
	// The mean is at least 1/n, though its quantizer's range reaches down to 0.
	logSum := curve{
		func(x float64) float64 { return math.Log(max(n*x, 1)) },
		func(x, _ float64) float64 { return 1 / max(x, 1/n) },
	}
	return b.curve("log_sum", logSum, share)
}

// Activation applies an activation.
type Activation struct {
	Base
	Activation Nonlinearity `keras:"activation,default=linear"`
}

// Emit implements [Layer].
func (l *Activation) Emit(b *Builder, x *Value) *Value { return b.activate(l.Activation, x) }

// ReLU gives x, up to MaxValue, above Threshold, and NegativeSlope × (x −
// Threshold) below it.
type ReLU struct {
	Base
	// MaxValue is no limit if nil.
	MaxValue      Number  `keras:"max_value,omitzero"`
	NegativeSlope float64 `keras:"negative_slope"`
	Threshold     float64 `keras:"threshold"`
}

// Emit implements [Layer].
func (l *ReLU) Emit(b *Builder, x *Value) *Value {
	top := math.Inf(1)
	if l.MaxValue != nil {
		top = b.float(l.MaxValue)
	}
	switch {
	case top < 0:
		return b.Errorf("want a max_value of at least 0, got %v", top)
	case l.NegativeSlope == 0 && l.Threshold == 0:
		return b.apply(graph.Clamp{Max: float32(top)}, x)
	case l.MaxValue == nil && l.Threshold == 0:
		return b.apply(leaky("rectifier", l.NegativeSlope), x)
	}
	return b.curve("rectifier", rectifier(l.NegativeSlope, l.Threshold, top), x)
}

// LeakyReLU multiplies negative values by NegativeSlope, by default 0.3.
type LeakyReLU struct {
	Base
	NegativeSlope Number `keras:"negative_slope,default=0.3"`
}

// Emit implements [Layer].
func (l *LeakyReLU) Emit(b *Builder, x *Value) *Value {
	return b.apply(leaky("leaky_relu", b.float(l.NegativeSlope)), x)
}

// ThresholdedReLU zeroes values up to Theta, by default 1.
type ThresholdedReLU struct {
	Base
	Theta Number `keras:"theta,default=1"`
}

// Emit implements [Layer].
func (l *ThresholdedReLU) Emit(b *Builder, x *Value) *Value {
	return (&ReLU{Threshold: float64(float32(b.float(l.Theta)))}).Emit(b, x)
}

// ELU gives Alpha × (eˣ − 1) for negative x. Alpha is 1 by default.
type ELU struct {
	Base
	Alpha Number `keras:"alpha,default=1"`
}

// Emit implements [Layer].
func (l *ELU) Emit(b *Builder, x *Value) *Value {
	return b.apply(exponentialUnit("elu", b.float(l.Alpha), 1), x)
}

// PReLU multiplies negative values by learned slopes, one for each element of a
// sample except along SharedAxes.
type PReLU struct {
	Base
	AlphaInitializer Initializer `keras:"alpha_initializer,default=Zeros"`
	AlphaRegularizer Regularizer `keras:"alpha_regularizer"`
	AlphaConstraint  Constraint  `keras:"alpha_constraint"`
	SharedAxes       []int       `keras:"shared_axes"`
}

// Emit implements [Layer].
func (l *PReLU) Emit(b *Builder, x *Value) *Value {
	shape := append([]int(nil), x.Shape...)
	for _, axis := range l.SharedAxes {
		shape[b.axis(x, axis)] = 1
	}
	alpha := b.Weight(learned("alpha", shape, l.AlphaInitializer, l.AlphaRegularizer, l.AlphaConstraint))
	negative := b.along(b.apply(graph.Clamp{Min: -infinity}, x), varying(shape, x.Shape), func(x *Value) *Value {
		return b.apply(graph.Norm{Gamma: alpha}, x)
	})
	return b.apply(graph.Add{}, b.activate("relu", x), negative)
}

// varying returns the axes of shape along which a weight is not broadcast.
func varying(weight, shape []int) []int {
	var axes []int
	for axis, n := range weight {
		if n > 1 || axis == len(shape)-1 && shape[axis] == 1 {
			axes = append(axes, axis)
		}
	}
	return axes
}

// Softmax normalizes along Axis, by default the last.
type Softmax struct {
	Base
	Axis Axes `keras:"axis,default=-1"`
}

// Emit implements [Layer].
func (l *Softmax) Emit(b *Builder, x *Value) *Value {
	return b.along(x, b.axes(x, l.Axis), func(x *Value) *Value { return b.apply(graph.Softmax{}, x) })
}
