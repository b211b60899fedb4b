package graph

import (
	"fmt"

	"github.com/go-qat/qat/internal/shapes"
)

func (c Conv) shape(in [][]int) ([]int, error) {
	out, err := slide(c.Window, in)
	if err != nil {
		return nil, err
	}
	channels := out[2]
	if c.Groups < 1 || channels%c.Groups != 0 || c.Filters%c.Groups != 0 {
		return nil, fmt.Errorf("%d groups do not divide %d input channels and %d filters",
			c.Groups, channels, c.Filters)
	}
	out[2] = c.Filters
	if err := expect(c.Taps()*channels/c.Groups*c.Filters, c.Kernel); err != nil {
		return nil, err
	}
	return out, expect(c.Filters, c.Bias)
}

func (d Dense) shape(in [][]int) ([]int, error) {
	x, err := single(in)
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
	x, err := single(in)
	if err != nil {
		return nil, err
	}
	return x, expect(x[len(x)-1], n.Gamma, n.Beta, n.Mean, n.Variance)
}

func (d Dropout) shape(in [][]int) ([]int, error) {
	x, err := single(in)
	switch {
	case err != nil:
		return nil, err
	case !(d.Rate >= 0 && d.Rate < 1):
		return nil, fmt.Errorf("want a rate from 0 to below 1, got %v", d.Rate)
	case d.Mask != nil && !stretchesTo(d.Mask, x):
		return nil, fmt.Errorf("a mask of shape %v does not fit shape %v", d.Mask, x)
	}
	return x, nil
}

// stretchesTo reports whether broadcasting makes a mask as large as a shape, and no larger.
func stretchesTo(mask, shape []int) bool {
	both, err := shapes.Broadcast(shape, mask)
	return err == nil && shapes.Size(both) == shapes.Size(shape)
}

func (r Reshape) shape(in [][]int) ([]int, error) {
	x, err := single(in)
	if err == nil && shapes.Size(x) != shapes.Size(r.Shape) {
		err = fmt.Errorf("cannot reshape %v to %v", x, r.Shape)
	}
	return r.Shape, err
}

func (m Move) shape(in [][]int) ([]int, error) {
	x, err := single(in)
	if err != nil {
		return nil, err
	}
	return m.Shape(x)
}

func (Clamp) shape(in [][]int) ([]int, error)         { return single(in) }
func (Function) shape(in [][]int) ([]int, error)      { return single(in) }
func (c Custom) shape(in [][]int) ([]int, error)      { return c.Definition.Shape(in) }
func (Softmax) shape(in [][]int) ([]int, error)       { return single(in) }
func (Identity) shape(in [][]int) ([]int, error)      { return single(in) }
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
	x, err := single(in)
	if err != nil {
		return nil, err
	}
	if len(x) != 3 {
		return nil, fmt.Errorf("want an input of height, width and channels, got shape %v", x)
	}
	out, err := w.Output(x[0], x[1])
	return []int{out[0], out[1], x[2]}, err
}

// single returns the shape of an op's one input.
func single(in [][]int) ([]int, error) {
	if len(in) != 1 {
		return nil, fmt.Errorf("want 1 input, got %d", len(in))
	}
	return in[0], nil
}

// expect checks that each weight that is present has n elements.
func expect(n int, params ...*Param) error {
	for _, p := range params {
		if p != nil && len(p.Data) != n {
			return fmt.Errorf("weight %q: want %d values, got %d", p.Name, n, len(p.Data))
		}
	}
	return nil
}
