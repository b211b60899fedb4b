package layers

import (
	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&BatchNormalization{}, &Normalization{}) }

// BatchNormalization normalizes each position on Axis, by default the last, over
// the batch and the other axes. Momentum is 0.99 by default and Epsilon 0.001.
type BatchNormalization struct {
	Base
	Axis                      int         `keras:"axis,default=-1"`
	Momentum                  Number      `keras:"momentum,default=0.99"`
	Epsilon                   Number      `keras:"epsilon,default=0.001"`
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
	momentum, epsilon := b.float(l.Momentum), b.float(l.Epsilon)
	if epsilon < 0 || momentum < 0 || momentum > 1 {
		return b.Errorf("want a momentum from 0 to 1 and an epsilon of at least 0, got %v and %v", momentum, epsilon)
	}
	return b.along(x, []int{b.axis(x, l.Axis)}, func(x *Value) *Value {
		shape := []int{x.Channels()}
		gamma := learned("gamma", shape, l.GammaInitializer, l.GammaRegularizer, l.GammaConstraint)
		beta := learned("beta", shape, l.BetaInitializer, l.BetaRegularizer, l.BetaConstraint)
		op := graph.Norm{
			Gamma:    b.weightUnless(l.NoScale, gamma),
			Beta:     b.weightUnless(l.NoCenter, beta),
			Mean:     b.Weight(statistic("moving_mean", shape, l.MovingMeanInitializer)),
			Variance: b.Weight(statistic("moving_variance", shape, l.MovingVarianceInitializer)),
			Momentum: float32(momentum), Epsilon: float32(epsilon),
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
			op.Mean = b.Weight(statistic("mean", shape, Initializer{}))
			op.Variance = b.Weight(statistic("variance", shape, ones))
			b.Weight(statistic("count", nil, Initializer{}))
			op.Mean.Frozen, op.Variance.Frozen = true, true
		}
		if l.Invert { // x × variance ÷ √variance + mean
			op.Gamma, op.Beta, op.Mean = op.Variance, op.Mean, b.constant("zero", 0, shape)
		}
		return b.apply(op, x)
	})
}
