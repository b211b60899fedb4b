package layers

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
)

func init() { register(&Dense{}, &EinsumDense{}) }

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

// EinsumDense is a dense layer over several axes. Its Equation must contract
// the last axes of the input, and put the kernel's other axes last.
type EinsumDense struct {
	Base
	Equation string `keras:"equation"`
	// OutputShape has nil, or any size, for an axis that comes from the input.
	OutputShape         []*int       `keras:"output_shape"`
	Activation          Nonlinearity `keras:"activation,default=linear"`
	BiasAxes            string       `keras:"bias_axes,omitzero"`
	KernelInitializer   Initializer  `keras:"kernel_initializer,default=GlorotUniform"`
	BiasInitializer     Initializer  `keras:"bias_initializer,default=Zeros"`
	KernelRegularizer   Regularizer  `keras:"kernel_regularizer"`
	BiasRegularizer     Regularizer  `keras:"bias_regularizer"`
	ActivityRegularizer Regularizer  `keras:"activity_regularizer"`
	KernelConstraint    Constraint   `keras:"kernel_constraint"`
	BiasConstraint      Constraint   `keras:"bias_constraint"`
}

var einsum = regexp.MustCompile(`^((?:\.\.\.)?[a-zA-Z]+),([a-zA-Z]+)->((?:\.\.\.)?[a-zA-Z]+)$`)

// Emit implements [Layer].
func (l *EinsumDense) Emit(b *Builder, x *Value) *Value {
	terms := append(einsum.FindStringSubmatch(l.Equation), "", "", "", "")
	input, weights, output := terms[1], terms[2], terms[3]
	free := strings.TrimLeft(weights, input)
	summed := len(weights) - len(free)
	kept, ok := strings.CutSuffix(input, weights[:summed])
	sameAxes := len(l.BiasAxes) == len(free) && strings.Trim(free, l.BiasAxes) == ""
	if !ok || summed == 0 || free == "" || kept == "" || output != kept+free || l.BiasAxes != "" && !sameAxes {
		return b.Errorf(`want an equation such as "abc,cde->abde" with a bias on all new axes or none, got %q with bias axes %q`, l.Equation, l.BiasAxes)
	}
	outer := len(x.Shape) - summed
	if outer < 0 || !strings.HasPrefix(kept, ".") && len(kept) != outer+1 || len(l.OutputShape) < len(free) {
		return b.Errorf("the equation %q does not fit shape %v and an output_shape of %d axes", l.Equation, x.Shape, len(l.OutputShape))
	}
	units := make([]int, len(free))
	for i, n := range l.OutputShape[len(l.OutputShape)-len(free):] {
		if n != nil {
			units[i] = *n
		}
	}
	y := b.apply(graph.Dense{
		Units:  kernel.Size(units),
		Kernel: b.Weight(Weight{"kernel", slices.Concat(x.Shape[outer:], units), l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint, false}),
		Bias:   b.weightUnless(l.BiasAxes == "", Weight{"bias", units, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint, false}),
	}, b.reshape(x, append(x.Shape[:outer:outer], kernel.Size(x.Shape[outer:]))...))
	return b.finish(b.reshape(y, slices.Concat(x.Shape[:outer], units)...), l.Activation, l.ActivityRegularizer)
}
