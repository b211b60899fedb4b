package layers

import "github.com/go-qat/qat/internal/graph"

func init() { register(&Dense{}) }

// Dense multiplies the last axis by a matrix.
type Dense struct {
	Base
	Units               int          `keras:"units"`
	Activation          Nonlinearity `keras:"activation,default=linear"`
	NoBias              bool         `keras:"use_bias,not"`
	KernelInitializer   Initializer  `keras:"kernel_initializer,default=GlorotUniform"`
	BiasInitializer     Initializer  `keras:"bias_initializer,default=Zeros"`
	KernelRegularizer   Regularizer  `keras:"kernel_regularizer"`
	BiasRegularizer     Regularizer  `keras:"bias_regularizer"`
	ActivityRegularizer Regularizer  `keras:"activity_regularizer"`
	KernelConstraint    Constraint   `keras:"kernel_constraint"`
	BiasConstraint      Constraint   `keras:"bias_constraint"`
}

// Emit implements [Layer].
func (l *Dense) Emit(b *Builder, x *Value) *Value {
	return b.finish(b.apply(graph.Dense{
		Units:  l.Units,
		Kernel: b.Weight(Weight{"kernel", []int{x.Channels(), l.Units}, l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint, false}),
		Bias:   b.bias(l.NoBias, l.Units, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint),
	}, x), l.Activation, l.ActivityRegularizer)
}
