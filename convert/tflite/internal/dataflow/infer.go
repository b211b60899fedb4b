package dataflow

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/shapes"
)

// Loose reports whether the file leaves some size of v to run time, so that its stored shape may be a placeholder.
func (v *Value) Loose() bool { return slices.Contains(v.signature, -1) }

// OpenSample returns the shape of v after its first axis, with 0 for each size that is left to run time.
func (v *Value) OpenSample() []int {
	shape := slices.Clone(v.Shape)
	for axis := range min(len(shape), len(v.signature)) {
		if v.signature[axis] == -1 {
			shape[axis] = 0
		}
	}
	return shape[min(len(shape), 1):]
}

// Settle gives v the shape that it has at run time.
func (v *Value) Settle(shape []int) error {
	fits := func(stated int32, n int) bool { return stated == -1 || int(stated) == n }
	if shapes.Check(shape) != nil || shapes.Size(shape) > maxElements || slices.Max(append(shape, 0)) > maxLength ||
		v.Loose() && !slices.EqualFunc(v.signature, shape, fits) {
		return fmt.Errorf("tensor %q: want a shape that fits %v, got %v", v.Name, v.signature, shape)
	}
	v.Shape, v.open, v.signature = shape, false, nil
	return nil
}

// Infer settles the loose outputs of a node whose reader goes by their shapes. Its
// inputs are settled, and those that depend only on shapes have their data.
func (n *Node) Infer() error {
	if !n.Outputs[0].Loose() {
		return nil
	}
	if n.Op == schema.Split || n.Op == schema.SplitV || n.Op == schema.Unpack {
		return n.inferCuts()
	}
	shape, err := n.outputShape()
	if err != nil || shape == nil {
		return err
	}
	return n.Outputs[0].Settle(shape)
}

// sizes returns the operand that states the output's shape, or nil if its data is not known.
func (n *Node) sizes() (all []int) {
	for _, size := range n.stated.Integers() {
		all = append(all, int(min(max(size, -maxElements), maxElements+1)))
	}
	return all
}

// outputShape returns nil for a node whose shape follows from reading it, or cannot be known.
func (n *Node) outputShape() (y []int, err error) {
	sizes := n.sizes()
	if n.Op == schema.Fill || n.Op == schema.TransposeConv {
		return sizes, nil
	}
	x := n.Inputs[0].Shape
	y = slices.Clone(x)
	switch n.Op {
	case schema.Reshape:
		if n.stated == nil {
			sizes = convert(n.Shape)
		}
		shapes.FillOpen(sizes, shapes.Size(x))
		return sizes, nil
	case schema.ExpandDims:
		if len(sizes) != 1 {
			return nil, nil
		}
		axis, err := Axis(sizes[0], len(x)+1)
		return slices.Insert(y, axis, 1), err
	case schema.Squeeze:
		return n.squeezed(x), nil
	case schema.ResizeBilinear, schema.ResizeNearestNeighbor:
		if len(sizes) != 2 || len(x) != 4 {
			return nil, nil
		}
		return []int{x[0], sizes[0], sizes[1], x[3]}, nil
	case schema.Tile:
		for axis := range min(len(x), len(sizes)) {
			sizes[axis] *= x[axis]
		}
		return sizes, nil
	case schema.Pad, schema.PadV2, schema.MirrorPad:
		margins, err := n.Arguments(1, 2*len(x))
		for i, margin := range margins {
			y[i/2] += margin
		}
		return y, err
	case schema.Slice:
		return n.sliced(x)
	case schema.StridedSlice:
		positions, err := n.stridedSlice(x)
		y = []int{}
		for axis, taken := range positions {
			if n.ShrinkMask>>axis&1 == 0 {
				y = append(y, len(taken))
			}
		}
		return y, err
	}
	return nil, nil
}

func convert(list []int32) (all []int) {
	for _, v := range list {
		all = append(all, int(v))
	}
	return all
}

func (n *Node) squeezed(x []int) []int {
	y := []int{}
	for axis, length := range x {
		listed := slices.Contains(n.Shape, int32(axis)) || slices.Contains(n.Shape, int32(axis-len(x)))
		if length != 1 || len(n.Shape) > 0 && !listed {
			y = append(y, length)
		}
	}
	return y
}

func (n *Node) sliced(x []int) ([]int, error) {
	begin, errBegin := n.Arguments(1, len(x))
	y, errSizes := n.Arguments(2, len(x))
	if err := errors.Join(errBegin, errSizes); err != nil {
		return nil, err
	}
	for axis := range min(len(x), len(y)) {
		if y[axis] == -1 {
			y[axis] = x[axis] - begin[axis]
		}
	}
	return y, nil
}

func (n *Node) inferCuts() error {
	in, axis, err := n.cutAxis()
	if err != nil {
		return err
	}
	lengths := slices.Repeat([]int{in.Shape[axis] / len(n.Outputs)}, len(n.Outputs))
	if n.Op == schema.SplitV && len(n.sizes()) == len(lengths) {
		lengths = n.sizes()
		rest := in.Shape[axis] - 1
		for _, length := range lengths {
			rest -= length
		}
		if open := slices.Index(lengths, -1); open >= 0 {
			lengths[open] = rest
		}
	}
	for i, out := range n.Outputs {
		shape := slices.Clone(in.Shape)
		shape[axis] = lengths[i]
		if n.Op == schema.Unpack {
			shape = slices.Delete(shape, axis, axis+1)
		}
		if err := out.Settle(shape); err != nil {
			return err
		}
	}
	return nil
}
