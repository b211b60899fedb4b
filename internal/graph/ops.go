package graph

import (
	"fmt"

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
	Sweep *Sweep // the same on slices, or nil
}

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

// identity heads a block that has only a normalization, a clamp or a quantizer.
type identity struct{}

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

func (identity) Role() Role { return Rescaling }

func (c Conv) shape(in [][]int) ([]int, error) {
	out, err := slide(c.Window, in)
	if err != nil {
		return nil, err
	}
	channels := out[2]
	if c.Groups < 1 || channels%c.Groups != 0 || c.Filters%c.Groups != 0 {
		return nil, fmt.Errorf("%d groups do not divide %d input channels and %d filters", c.Groups, channels, c.Filters)
	}
	out[2] = c.Filters
	if err := expect(c.Taps()*channels/c.Groups*c.Filters, c.Kernel); err != nil {
		return nil, err
	}
	return out, expect(c.Filters, c.Bias)
}

func (d Dense) shape(in [][]int) ([]int, error) {
	x, err := only(in)
	if err != nil {
		return nil, err
	}
	last := len(x) - 1
	if err := expect(x[last]*d.Units, d.Kernel); err != nil {
		return nil, err
	}
	return append(x[:last:last], d.Units), expect(d.Units, d.Bias)
}

func (n Norm) shape(in [][]int) ([]int, error) {
	x, err := only(in)
	if err != nil {
		return nil, err
	}
	return x, expect(x[len(x)-1], n.Gamma, n.Beta, n.Mean, n.Variance)
}

func (d Dropout) shape(in [][]int) ([]int, error) {
	x, err := only(in)
	switch {
	case err != nil:
		return nil, err
	case !(d.Rate >= 0 && d.Rate < 1):
		return nil, fmt.Errorf("want a rate from 0 to below 1, got %v", d.Rate)
	case d.Mask != nil:
		if both, err := shapes.Broadcast(x, d.Mask); err != nil || shapes.Size(both) != shapes.Size(x) {
			return nil, fmt.Errorf("a mask of shape %v does not fit shape %v", d.Mask, x)
		}
	}
	return x, nil
}

func (r Reshape) shape(in [][]int) ([]int, error) {
	x, err := only(in)
	if err == nil && shapes.Size(x) != shapes.Size(r.Shape) {
		err = fmt.Errorf("cannot reshape %v to %v", x, r.Shape)
	}
	return r.Shape, err
}

func (m Move) shape(in [][]int) ([]int, error) {
	x, err := only(in)
	if err != nil {
		return nil, err
	}
	return m.Shape(x)
}

func (Clamp) shape(in [][]int) ([]int, error)         { return only(in) }
func (Function) shape(in [][]int) ([]int, error)      { return only(in) }
func (Softmax) shape(in [][]int) ([]int, error)       { return only(in) }
func (identity) shape(in [][]int) ([]int, error)      { return only(in) }
func (Add) shape(in [][]int) ([]int, error)           { return pair(in) }
func (Mul) shape(in [][]int) ([]int, error)           { return pair(in) }
func (Extremum) shape(in [][]int) ([]int, error)      { return pair(in) }
func (p MaxPool) shape(in [][]int) ([]int, error)     { return slide(p.Window, in) }
func (p AveragePool) shape(in [][]int) ([]int, error) { return slide(p.Window, in) }
func (c Concat) shape(in [][]int) ([]int, error)      { return shapes.Concat(c.Axis, in) }

func pair(in [][]int) ([]int, error) {
	if len(in) != 2 {
		return nil, fmt.Errorf("want 2 inputs, got %d", len(in))
	}
	return shapes.Broadcast(in[0], in[1])
}

func slide(w Window, in [][]int) ([]int, error) {
	x, err := only(in)
	if err != nil {
		return nil, err
	}
	if len(x) != 3 {
		return nil, fmt.Errorf("want an input of height, width and channels, got shape %v", x)
	}
	out, err := w.Output(x[0], x[1])
	return []int{out[0], out[1], x[2]}, err
}
