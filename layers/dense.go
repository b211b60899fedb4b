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
	shape := []int{x.Channels(), l.Units}
	kernel := b.Weight(learned("kernel", shape, l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint))
	bias := b.bias(l.NoBias, l.Units, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint)
	y := b.apply(graph.Dense{Units: l.Units, Kernel: kernel, Bias: bias}, x)
	return b.finish(y, l.Activation, l.ActivityRegularizer)
}
