package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
)

func init() {
	register(&LayerNormalization{}, &UnitNormalization{}, &GroupNormalization{}, &RMSNormalization{})
}

// LayerNormalization normalizes each sample along Axis, by default the last.
// Epsilon is 0.001 by default.
type LayerNormalization struct {
	Base
	Axis             Axes        `keras:"axis,default=-1"`
	Epsilon          Number      `keras:"epsilon,default=0.001"`
	NoCenter         bool        `keras:"center,not"`
	NoScale          bool        `keras:"scale,not"`
	BetaInitializer  Initializer `keras:"beta_initializer,default=Zeros"`
	GammaInitializer Initializer `keras:"gamma_initializer,default=Ones"`
	BetaRegularizer  Regularizer `keras:"beta_regularizer"`
	GammaRegularizer Regularizer `keras:"gamma_regularizer"`
	BetaConstraint   Constraint  `keras:"beta_constraint"`
	GammaConstraint  Constraint  `keras:"gamma_constraint"`
	_                struct{}    `keras:"rms_scaling,only=false"`
}

// Emit implements [Layer].
func (l *LayerNormalization) Emit(b *Builder, x *Value) *Value {
	epsilon := b.epsilon(l.Epsilon)
	axes := b.axes(x, l.Axis)
	shape := sizes(x, axes)
	gamma := learned("gamma", shape, l.GammaInitializer, l.GammaRegularizer, l.GammaConstraint)
	beta := learned("beta", shape, l.BetaInitializer, l.BetaRegularizer, l.BetaConstraint)
	op := graph.Norm{Gamma: b.weightUnless(l.NoScale, gamma), Beta: b.weightUnless(l.NoCenter, beta)}
	return b.along(x, axes, func(x *Value) *Value {
		return b.affine(b.apply(graph.Standardize{Epsilon: epsilon, Gain: 1}, x), op)
	})
}

// GroupNormalization normalizes each sample over all positions and a group of its
// channels. Groups is 32 by default, and −1 for one each. Epsilon is 0.001.
type GroupNormalization struct {
	Base
	Groups           int         `keras:"groups,default=32"`
	Axis             int         `keras:"axis,default=-1"`
	Epsilon          Number      `keras:"epsilon,default=0.001"`
	NoCenter         bool        `keras:"center,not"`
	NoScale          bool        `keras:"scale,not"`
	BetaInitializer  Initializer `keras:"beta_initializer,default=Zeros"`
	GammaInitializer Initializer `keras:"gamma_initializer,default=Ones"`
	BetaRegularizer  Regularizer `keras:"beta_regularizer"`
	GammaRegularizer Regularizer `keras:"gamma_regularizer"`
	BetaConstraint   Constraint  `keras:"beta_constraint"`
	GammaConstraint  Constraint  `keras:"gamma_constraint"`
}

// Emit implements [Layer].
func (l *GroupNormalization) Emit(b *Builder, x *Value) *Value {
	channels, groups := x.Channels(), l.Groups
	if groups == -1 {
		groups = channels
	}
	divides := groups >= 1 && channels%groups == 0
	if !divides || b.axis(x, l.Axis) != len(x.Shape)-1 || b.masks[x] != nil && b.kerasBefore(3, 0) {
		return b.Errorf("want groups that divide the last axis of shape %v, and no mask, got %d on axis %d",
			x.Shape, l.Groups, l.Axis)
	}
	y := b.along(b.reshape(x, x.Size()/channels, groups, channels/groups), []int{0, 2}, func(x *Value) *Value {
		return b.apply(graph.Standardize{Epsilon: b.epsilon(l.Epsilon), Gain: 1}, x)
	})
	gamma := learned("gamma", []int{channels}, l.GammaInitializer, l.GammaRegularizer, l.GammaConstraint)
	beta := learned("beta", []int{channels}, l.BetaInitializer, l.BetaRegularizer, l.BetaConstraint)
	op := graph.Norm{Gamma: b.weightUnless(l.NoScale, gamma), Beta: b.weightUnless(l.NoCenter, beta)}
	return b.affine(b.reshape(y, x.Shape...), op)
}

// RMSNormalization divides each sample by its root mean square along Axis, by
// default the last, and scales it. Epsilon is 1e-6 by default.
type RMSNormalization struct {
	Base
	Axis    Axes   `keras:"axis,default=-1"`
	Epsilon Number `keras:"epsilon,default=1e-6"`
}

// Emit implements [Layer].
func (l *RMSNormalization) Emit(b *Builder, x *Value) *Value {
	axes := b.axes(x, l.Axis)
	op := graph.Norm{Gamma: b.Weight(Weight{Name: "scale", Shape: sizes(x, axes), Initializer: ones})}
	return b.along(x, axes, func(x *Value) *Value {
		return b.apply(op, b.apply(graph.Standardize{Epsilon: b.epsilon(l.Epsilon), Gain: 1, Uncentred: true}, x))
	})
}

// affine applies a norm without statistics, unless it has no weight either.
func (b *Builder) affine(x *Value, op graph.Norm) *Value {
	if op.Gamma == nil && op.Beta == nil {
		return x
	}
	return b.apply(op, x)
}

// leastEpsilon keeps a vector of zeros from being divided by 0.
const leastEpsilon = 1e-24

// epsilon checks the setting of that name, and returns at least leastEpsilon.
func (b *Builder) epsilon(setting Number) float64 {
	epsilon := b.float(setting)
	if epsilon < 0 {
		b.Errorf("want an epsilon of at least 0, got %v", epsilon)
	}
	return max(epsilon, leastEpsilon)
}

// UnitNormalization gives each sample a length of 1 along Axis, by default the last.
type UnitNormalization struct {
	Base
	Axis Axes `keras:"axis,default=-1"`
}

// Emit implements [Layer].
func (l *UnitNormalization) Emit(b *Builder, x *Value) *Value {
	return b.along(x, b.axes(x, l.Axis), b.unitLength)
}

func (b *Builder) unitLength(x *Value) *Value {
	gain := 1 / math.Sqrt(float64(x.Channels()))
	return b.apply(graph.Standardize{Epsilon: leastEpsilon, Gain: gain, Uncentred: true}, x)
}
