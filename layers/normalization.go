package layers

import (
	"encoding/json"
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&BatchNormalization{}, &Normalization{}) }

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

// sizes returns the lengths of some axes of x.
func sizes(x *Value, axes []int) (shape []int) {
	for _, axis := range axes {
		shape = append(shape, x.Shape[axis])
	}
	return shape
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

// Normalization subtracts a mean and divides by a standard deviation, one for
// each position on Axis, by default the last. With an empty Axis that is not
// nil, there is one for all. Unless given, they are weights that do not train.
type Normalization struct {
	Base
	Axis     []int    `keras:"axis,default=-1"`
	Mean     Constant `keras:"mean"`
	Variance Constant `keras:"variance"`
	// Invert undoes the normalization instead.
	Invert bool `keras:"invert"`
}

// Emit implements [Layer].
func (l *Normalization) Emit(b *Builder, x *Value) *Value {
	axes := b.axes(x, l.Axis)
	shape := sizes(x, axes)
	return b.along(x, axes, func(x *Value) *Value {
		// Keras divides by at least 1e-7.
		op := graph.Norm{Epsilon: 1e-14}
		if l.Mean != nil || l.Variance != nil {
			op.Mean, op.Variance = b.constant("mean", l.Mean, shape), b.constant("variance", l.Variance, shape)
		} else {
			op.Mean = b.Weight(Weight{Name: "mean", Shape: shape, Statistic: true})
			op.Variance = b.Weight(Weight{Name: "variance", Shape: shape, Initializer: Initializer{Class: "Ones"}, Statistic: true})
			b.Weight(Weight{Name: "count", Statistic: true})
			op.Mean.Frozen, op.Variance.Frozen = true, true
		}
		if l.Invert { // the variance over its root is the deviation
			op.Gamma, op.Beta, op.Mean = op.Variance, op.Mean, b.constant("zero", 0, shape)
		}
		return b.apply(op, x)
	})
}
