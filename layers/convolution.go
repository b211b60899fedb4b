package layers

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() {
	register(&Conv1D{}, &Conv2D{}, &DepthwiseConv1D{}, &DepthwiseConv2D{}, &SeparableConv1D{}, &SeparableConv2D{})
}

// Conv2D convolves an image. In KernelSize, Strides and DilationRate one number
// stands for all axes.
type Conv2D struct {
	Base
	Filters             int          `keras:"filters"`
	KernelSize          []int        `keras:"kernel_size"`
	Strides             []int        `keras:"strides,default=1"`
	Padding             string       `keras:"padding,default=valid"`
	DataFormat          string       `keras:"data_format,default=channels_last"`
	DilationRate        []int        `keras:"dilation_rate,default=1"`
	Groups              int          `keras:"groups,default=1"`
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

// Conv1D convolves a sequence. Its Padding may also be "causal".
type Conv1D Conv2D

// Emit implements [Layer].
func (l *Conv2D) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, 2) }

// Emit implements [Layer].
func (l *Conv1D) Emit(b *Builder, x *Value) *Value { return (*Conv2D)(l).emit(b, x, 1) }

func (l *Conv2D) emit(b *Builder, x *Value, rank int) *Value {
	s := slide{rank, &l.KernelSize, &l.Strides, &l.DilationRate, l.Padding}
	return b.finish(b.spatial(x, rank, l.DataFormat, func(x *Value) *Value {
		window, op := b.window(s, x), l.weights(b, s, x)
		op.Window = window
		return b.apply(op, x)
	}), l.Activation, l.ActivityRegularizer)
}

// weights returns the layer's op without its window.
func (l *Conv2D) weights(b *Builder, s slide, x *Value) graph.Conv {
	if l.Groups < 1 || x.Channels()%l.Groups != 0 {
		b.Errorf("%d groups do not divide %d input channels", l.Groups, x.Channels())
		return graph.Conv{}
	}
	shape := s.kernelShape(x.Channels()/l.Groups, l.Filters)
	kernel := b.Weight(learned("kernel", shape, l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint))
	bias := b.bias(l.NoBias, l.Filters, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint)
	return graph.Conv{Groups: l.Groups, Filters: l.Filters, Kernel: kernel, Bias: bias}
}

func (b *Builder) bias(absent bool, n int, in Initializer, r Regularizer, c Constraint) *graph.Param {
	return b.weightUnless(absent, learned("bias", []int{n}, in, r, c))
}

// DepthwiseConv2D convolves each channel of an image with DepthMultiplier
// kernels of its own.
type DepthwiseConv2D struct {
	Base
	KernelSize           []int        `keras:"kernel_size"`
	Strides              []int        `keras:"strides,default=1"`
	Padding              string       `keras:"padding,default=valid"`
	DepthMultiplier      int          `keras:"depth_multiplier,default=1"`
	DataFormat           string       `keras:"data_format,default=channels_last"`
	DilationRate         []int        `keras:"dilation_rate,default=1"`
	Activation           Nonlinearity `keras:"activation,default=linear"`
	NoBias               bool         `keras:"use_bias,not"`
	DepthwiseInitializer Initializer  `keras:"depthwise_initializer,default=GlorotUniform"`
	BiasInitializer      Initializer  `keras:"bias_initializer,default=Zeros"`
	DepthwiseRegularizer Regularizer  `keras:"depthwise_regularizer"`
	BiasRegularizer      Regularizer  `keras:"bias_regularizer"`
	ActivityRegularizer  Regularizer  `keras:"activity_regularizer"`
	DepthwiseConstraint  Constraint   `keras:"depthwise_constraint"`
	BiasConstraint       Constraint   `keras:"bias_constraint"`
	inheritedFromConv                 //nolint:unused // its tags are read
}

// inheritedFromConv is the keys that Keras 2 writes for these layers and never uses.
type inheritedFromConv struct { //nolint:unused // its tags are read
	_ struct{} `keras:"groups"`
	_ struct{} `keras:"kernel_initializer"`
	_ struct{} `keras:"kernel_regularizer"`
	_ struct{} `keras:"kernel_constraint"`
}

// DepthwiseConv1D is [DepthwiseConv2D] for a sequence.
type DepthwiseConv1D DepthwiseConv2D

// Emit implements [Layer].
func (l *DepthwiseConv2D) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, 2) }

// Emit implements [Layer].
func (l *DepthwiseConv1D) Emit(b *Builder, x *Value) *Value {
	return (*DepthwiseConv2D)(l).emit(b, x, 1)
}

func (l *DepthwiseConv2D) emit(b *Builder, x *Value, rank int) *Value {
	s := slide{rank, &l.KernelSize, &l.Strides, &l.DilationRate, l.Padding}
	return b.finish(b.spatial(x, rank, l.DataFormat, func(x *Value) *Value {
		kernel := learned("kernel", nil, l.DepthwiseInitializer, l.DepthwiseRegularizer, l.DepthwiseConstraint)
		op := b.depthwise(s, x, l.DepthMultiplier, kernel)
		op.Bias = b.bias(l.NoBias, op.Filters, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint)
		return b.apply(op, x)
	}), l.Activation, l.ActivityRegularizer)
}

func (b *Builder) depthwise(s slide, x *Value, multiplier int, kernel Weight) graph.Conv {
	w := b.window(s, x)
	kernel.Shape = s.kernelShape(x.Channels(), multiplier)
	return graph.Conv{Window: w, Groups: x.Channels(), Filters: x.Channels() * multiplier, Kernel: b.Weight(kernel)}
}

// SeparableConv2D is a depthwise convolution and then a pointwise one.
type SeparableConv2D struct {
	Base
	Filters              int          `keras:"filters"`
	KernelSize           []int        `keras:"kernel_size"`
	Strides              []int        `keras:"strides,default=1"`
	Padding              string       `keras:"padding,default=valid"`
	DataFormat           string       `keras:"data_format,default=channels_last"`
	DilationRate         []int        `keras:"dilation_rate,default=1"`
	DepthMultiplier      int          `keras:"depth_multiplier,default=1"`
	Activation           Nonlinearity `keras:"activation,default=linear"`
	NoBias               bool         `keras:"use_bias,not"`
	DepthwiseInitializer Initializer  `keras:"depthwise_initializer,default=GlorotUniform"`
	PointwiseInitializer Initializer  `keras:"pointwise_initializer,default=GlorotUniform"`
	BiasInitializer      Initializer  `keras:"bias_initializer,default=Zeros"`
	DepthwiseRegularizer Regularizer  `keras:"depthwise_regularizer"`
	PointwiseRegularizer Regularizer  `keras:"pointwise_regularizer"`
	BiasRegularizer      Regularizer  `keras:"bias_regularizer"`
	ActivityRegularizer  Regularizer  `keras:"activity_regularizer"`
	DepthwiseConstraint  Constraint   `keras:"depthwise_constraint"`
	PointwiseConstraint  Constraint   `keras:"pointwise_constraint"`
	BiasConstraint       Constraint   `keras:"bias_constraint"`
	inheritedFromConv                 //nolint:unused // its tags are read
}

// SeparableConv1D is [SeparableConv2D] for a sequence.
type SeparableConv1D SeparableConv2D

// Emit implements [Layer].
func (l *SeparableConv2D) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, 2) }

// Emit implements [Layer].
func (l *SeparableConv1D) Emit(b *Builder, x *Value) *Value {
	return (*SeparableConv2D)(l).emit(b, x, 1)
}

func (l *SeparableConv2D) emit(b *Builder, x *Value, rank int) *Value {
	s := slide{rank, &l.KernelSize, &l.Strides, &l.DilationRate, l.Padding}
	return b.finish(b.spatial(x, rank, l.DataFormat, func(x *Value) *Value {
		depthwise := learned("depthwise_kernel", nil,
			l.DepthwiseInitializer, l.DepthwiseRegularizer, l.DepthwiseConstraint)
		x = b.apply(b.depthwise(s, x, l.DepthMultiplier, depthwise), x)
		pointwise := learned("pointwise_kernel", align([]int{x.Channels(), l.Filters}, rank+2),
			l.PointwiseInitializer, l.PointwiseRegularizer, l.PointwiseConstraint)
		return b.apply(graph.Conv{
			Window: shapes.Point, Groups: 1, Filters: l.Filters,
			Kernel: b.Weight(pointwise),
			Bias:   b.bias(l.NoBias, l.Filters, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint),
		}, x)
	}), l.Activation, l.ActivityRegularizer)
}
