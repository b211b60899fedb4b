package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&LayerNormalization{}, &UnitNormalization{}) }

// LayerNormalization normalizes each sample along Axis, by default the last.
// Epsilon is 0.001 by default.
type LayerNormalization struct {
	Base
	Axis             Axes        `keras:"axis,default=-1"`
	Epsilon          float64     `keras:"epsilon,default=0.001"`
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
	if l.Epsilon < 0 {
		return b.Errorf("want an epsilon of at least 0, got %v", l.Epsilon)
	}
	var shape []int
	axes := b.axes(x, l.Axis)
	for _, axis := range axes {
		shape = append(shape, x.Shape[axis])
	}
	op := graph.Norm{
		Gamma: b.weightUnless(l.NoScale, Weight{"gamma", shape, l.GammaInitializer, l.GammaRegularizer, l.GammaConstraint, false}),
		Beta:  b.weightUnless(l.NoCenter, Weight{"beta", shape, l.BetaInitializer, l.BetaRegularizer, l.BetaConstraint, false}),
	}
	return b.along(x, axes, func(x *Value) *Value {
		if x = b.apply(graph.Standardize{Epsilon: max(l.Epsilon, leastEpsilon), Gain: 1}, x); l.NoScale && l.NoCenter {
			return x
		}
		return b.apply(op, x)
	})
}

// leastEpsilon keeps a vector of zeros as it is.
const leastEpsilon = 1e-24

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
	return b.apply(graph.Standardize{Epsilon: leastEpsilon, Gain: 1 / math.Sqrt(float64(x.Channels())), Uncentred: true}, x)
}
