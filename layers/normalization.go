package layers

import (
	"encoding/json"
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&BatchNormalization{}, &Rescaling{}) }

// Axes is one or more of Keras's axes.
type Axes []int

// MarshalJSON implements [json.Marshaler]. One axis is written as a number.
func (a Axes) MarshalJSON() ([]byte, error) {
	if len(a) == 1 {
		return json.Marshal(a[0])
	}
	return json.Marshal([]int(a))
}

// axes turns Keras's axes into sorted indices of x.Shape.
func (b *Builder) axes(x *Value, axes []int) []int {
	indices := make([]int, len(axes))
	for i, axis := range axes {
		indices[i] = b.axis(x, axis)
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// BatchNormalization normalizes each position on Axis, by default the last, over
// the batch and the other axes. Momentum is 0.99 by default and Epsilon 0.001.
type BatchNormalization struct {
	Base
	Axis                      int         `keras:"axis,default=-1"`
	Momentum                  float64     `keras:"momentum,default=0.99"`
	Epsilon                   float64     `keras:"epsilon,default=0.001"`
	NoCenter                  bool        `keras:"center,not"`
	NoScale                   bool        `keras:"scale,not"`
	BetaInitializer           Initializer `keras:"beta_initializer,default=Zeros"`
	GammaInitializer          Initializer `keras:"gamma_initializer,default=Ones"`
	MovingMeanInitializer     Initializer `keras:"moving_mean_initializer,default=Zeros"`
	MovingVarianceInitializer Initializer `keras:"moving_variance_initializer,default=Ones"`
	BetaRegularizer           Regularizer `keras:"beta_regularizer"`
	GammaRegularizer          Regularizer `keras:"gamma_regularizer"`
	BetaConstraint            Constraint  `keras:"beta_constraint"`
	GammaConstraint           Constraint  `keras:"gamma_constraint"`
	_                         struct{}    `keras:"synchronized"`
	_                         struct{}    `keras:"fused"`
	_                         struct{}    `keras:"renorm,only=false"`
	_                         struct{}    `keras:"renorm_momentum"`
}

// Emit implements [Layer].
func (l *BatchNormalization) Emit(b *Builder, x *Value) *Value {
	if l.Epsilon < 0 || l.Momentum < 0 || l.Momentum > 1 {
		return b.Errorf("want a momentum from 0 to 1 and an epsilon of at least 0, got %v and %v", l.Momentum, l.Epsilon)
	}
	return b.along(x, []int{b.axis(x, l.Axis)}, func(x *Value) *Value {
		shape := []int{x.Channels()}
		op := graph.Norm{
			Gamma:    b.weightUnless(l.NoScale, Weight{"gamma", shape, l.GammaInitializer, l.GammaRegularizer, l.GammaConstraint, false}),
			Beta:     b.weightUnless(l.NoCenter, Weight{"beta", shape, l.BetaInitializer, l.BetaRegularizer, l.BetaConstraint, false}),
			Mean:     b.Weight(Weight{Name: "moving_mean", Shape: shape, Initializer: l.MovingMeanInitializer, Statistic: true}),
			Variance: b.Weight(Weight{Name: "moving_variance", Shape: shape, Initializer: l.MovingVarianceInitializer, Statistic: true}),
			Momentum: float32(l.Momentum), Epsilon: float32(l.Epsilon),
		}
		if b.inference {
			op.Mean.Frozen, op.Variance.Frozen = true, true
		}
		return b.apply(op, x)
	})
}

// Numbers is one number, or one for each channel.
type Numbers []float64

// MarshalJSON implements [json.Marshaler]. One number is written without a list.
func (n Numbers) MarshalJSON() ([]byte, error) {
	if len(n) == 1 {
		return json.Marshal(n[0])
	}
	return json.Marshal([]float64(n))
}

// Rescaling computes x × Scale + Offset.
type Rescaling struct {
	Base
	Scale  Numbers `keras:"scale,default=1"`
	Offset Numbers `keras:"offset,default=0"`
}

// Emit implements [Layer].
func (l *Rescaling) Emit(b *Builder, x *Value) *Value { return b.rescale(x, l.Scale, l.Offset) }

func (b *Builder) rescale(x *Value, scale, offset Numbers) *Value {
	perChannel := func(name string, numbers Numbers) *graph.Param {
		if len(numbers) != 1 && len(numbers) != x.Channels() {
			b.Errorf("want 1 or %d numbers as the %s, got %d", x.Channels(), name, len(numbers))
		}
		if b.constants += x.Channels(); b.constants > maxConstants {
			b.Errorf("the model is past the limit of %d constants", maxConstants)
		}
		if b.Failed() {
			return nil
		}
		values := make([]float32, x.Channels())
		for i := range values {
			values[i] = float32(numbers[i%len(numbers)])
		}
		return b.constant(name, values)
	}
	return b.apply(graph.Norm{Gamma: perChannel("scale", scale), Beta: perChannel("offset", offset)}, x)
}
