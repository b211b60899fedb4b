package graph

import (
	"github.com/go-qat/qat/internal/shapes"
)

// A Window slides over the rows and columns of an image.
type Window = shapes.Window

// Conv convolves an image of height, width and channels. Kernel is laid out as
// height, width, input channel of the group, output channel, which is also how
// Keras keeps a depthwise kernel. Bias may be nil.
type Conv struct {
	Window
	Groups, Filters int
	Kernel, Bias    *Param
	// Spread, if set, says that only every so many rows and columns of the input,
	// from the first, are not zero. Only those get a gradient.
	Spread [2]int
}

// Dense multiplies the last axis by Kernel. Bias may be nil.
type Dense struct {
	Units        int
	Kernel, Bias *Param
}

// Norm computes Gamma × (x − Mean) / √(Variance + Epsilon) + Beta for each
// channel. Gamma and Beta may be nil. Without Mean and Variance it is a plain
// scale and offset. In training it takes them from the batch and moves the
// stored ones by 1 − Momentum, unless Mean is frozen.
type Norm struct {
	Gamma, Beta, Mean, Variance *Param
	Momentum, Epsilon           float32
}

// Clamp limits values to a range, whose ends may be infinite.
type Clamp struct{ Min, Max float32 }

// Function applies F to each element. Slope is its derivative at x, where y is F(x).
type Function struct {
	Name  string // as Keras calls it; "sigmoid" and "tanh" get their usual formats
	F     func(x float32) float32
	Slope func(x, y float32) float32
	// Formula, if not nil, says what F is, so that it can run on vector kernels.
	Formula Formula
}

// A Formula is a [Builtin], a [Leaky] or an [Exponential].
type Formula interface{ formula() }

// Builtin is the Keras activation of that name, with its default settings.
type Builtin string

// Leaky is x above zero, and Slope × x below.
type Leaky struct{ Slope float32 }

// Exponential is Scale × x above zero, and Depth × (eˣ − 1) below.
type Exponential struct{ Scale, Depth float32 }

func (Builtin) formula()     {}
func (Leaky) formula()       {}
func (Exponential) formula() {}

// Softmax normalizes the last axis.
type Softmax struct{}

// Dropout zeroes a share Rate of the elements in training, and scales up the
// rest. Mask, if not nil, is the shape of the random draw, with 1 on each axis
// that shares one. If Noise is set, that is applied instead.
type Dropout struct {
	Rate  float32
	Mask  []int
	Noise Noise
}

// Add sums two tensors. Like Mul and Extremum it takes operands of one rank,
// and broadcasts their axes of length 1.
type Add struct{ Subtract, Average bool }

// Mul multiplies two tensors element by element.
type Mul struct{}

// Extremum takes the larger of two tensors, or the smaller.
type Extremum struct{ Minimum bool }

// MaxPool takes the largest value in each window. Padding is left out.
type MaxPool struct{ Window }

// AveragePool takes the mean of each window. Padding is not counted.
type AveragePool struct{ Window }

// Reshape gives the elements another shape.
type Reshape struct{ Shape []int }

// Concat joins tensors along an axis.
type Concat struct{ Axis int }

// Move rearranges elements by a [shapes.Pad], [shapes.Transpose] or [shapes.Take].
type Move struct{ shapes.Layout }

// Custom is an op that a user has written in gorgonia's own. This package knows
// only its shape. It has no integer form.
type Custom struct {
	Definition interface {
		Shape(in [][]int) ([]int, error)
	}
}

// Identity is the op of a block that has only a normalization, a clamp or a quantizer.
type Identity struct{}

// Role implements [Op].
func (Conv) Role() Role { return Weighted }

// Role implements [Op].
func (Dense) Role() Role { return Weighted }

// Role implements [Op].
func (Norm) Role() Role { return Rescaling }

// Role implements [Op].
func (Clamp) Role() Role { return Rescaling }

// Role implements [Op].
func (Function) Role() Role { return Lookup }

// Role implements [Op].
func (Softmax) Role() Role { return Lookup }

// Role implements [Op].
func (Dropout) Role() Role { return Preserving }

// Role implements [Op].
func (Add) Role() Role { return Combining }

// Role implements [Op].
func (Mul) Role() Role { return Combining }

// Role implements [Op].
func (Extremum) Role() Role { return Preserving }

// Role implements [Op].
func (MaxPool) Role() Role { return Preserving }

// Role implements [Op]. Without padding the mean is a depthwise convolution.
func (p AveragePool) Role() Role {
	if p.Pad == [2][2]int{} {
		return Rescaling
	}
	return Preserving
}

// Role implements [Op].
func (Reshape) Role() Role { return Preserving }

// Role implements [Op].
func (Concat) Role() Role { return Preserving }

// Role implements [Op].
func (Move) Role() Role { return Preserving }

// Role implements [Op]. Nothing is fused with a custom op.
func (Custom) Role() Role { return Lookup }

// Role implements [Op].
func (Identity) Role() Role { return Rescaling }
