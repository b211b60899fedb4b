package dataflow

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// Integers returns the elements of a constant, or nil if v is none or holds
// something else.
func (v *Value) Integers() []int64 {
	switch {
	case v == nil || v.Data == nil:
		return nil
	case v.Type == schema.Int8:
		return widen[int8](v.Data)
	case v.Type == schema.Int16:
		return widen[int16](v.Data)
	case v.Type == schema.Int32:
		return widen[int32](v.Data)
	case v.Type == schema.Int64:
		return schema.Numbers[int64](v.Data)
	}
	return nil
}

func widen[T int8 | int16 | int32](data []byte) []int64 {
	narrow := schema.Numbers[T](data)
	wide := make([]int64, len(narrow))
	for i, v := range narrow {
		wide[i] = int64(v)
	}
	return wide
}

// Arguments returns the integers of input i, of which there must be want, or
// if that is zero, any number that an axis can have.
func (n *Node) Arguments(i, want int) ([]int, error) {
	v := n.Input(i)
	if v == nil || v.Size() > maxLength || want > 0 && v.Size() != want || v.Integers() == nil {
		return nil, fmt.Errorf("want operand %d to be a constant list of integers that suits the input", i)
	}
	var arguments []int
	for _, a := range v.Integers() {
		arguments = append(arguments, int(min(max(a, math.MinInt32), math.MaxInt32)))
	}
	return arguments, nil
}

// Axis returns an axis counted from the front.
func Axis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("want one of %d axes, got %d", rank, axis)
	}
	return (axis + rank) % rank, nil
}

// Axes returns which of rank axes input i lists.
func (n *Node) Axes(i, rank int) ([]bool, error) {
	axes, err := n.Arguments(i, 0)
	listed := make([]bool, rank)
	for _, a := range axes {
		if a, err = Axis(a, rank); err != nil {
			break
		}
		listed[a] = true
	}
	return listed, err
}

// Padding returns the amounts before and after each axis of a node that pads.
func (n *Node) Padding() ([][2]int, error) {
	x, y := n.Inputs[0].Shape, n.Outputs[0].Shape
	flat, err := n.Arguments(1, 2*len(x))
	if err != nil {
		return nil, err
	}
	amounts := make([][2]int, len(x))
	for axis := range amounts {
		a := [2]int(flat[2*axis:])
		amounts[axis] = a
		if min(a[0], a[1]) < 0 || len(y) != len(x) || x[axis]+a[0]+a[1] != y[axis] {
			return nil, fmt.Errorf("padding %v does not take shape %v to %v", flat, x, y)
		}
	}
	return amounts, nil
}

// Selection returns, for each axis of its first input, the positions that a
// node picks. It serves the operators that slice, reverse, mirror and repeat.
func (n *Node) Selection() ([][]int, error) {
	x, y := n.Inputs[0].Shape, n.Outputs[0].Shape
	if n.Op == schema.StridedSlice {
		return n.stridedSlice(x)
	}
	if len(x) != len(y) {
		return nil, fmt.Errorf("want an output of the rank of %v, got %v", x, y)
	}
	source, err := n.source(x, y)
	if err != nil {
		return nil, err
	}
	positions := make([][]int, len(x))
	for axis := range x {
		for i := range y[axis] {
			positions[axis] = append(positions[axis], source(axis, i))
		}
	}
	return positions, nil
}

// source returns where position i on an axis of the output lies in the input.
func (n *Node) source(x, y []int) (func(axis, i int) int, error) {
	switch n.Op {
	case schema.Slice:
		begin, err := n.Arguments(1, len(x))
		return func(axis, i int) int { return begin[axis] + i }, err
	case schema.Tile:
		return func(axis, i int) int { return i % x[axis] }, nil
	case schema.ReverseV2:
		reversed, err := n.Axes(1, len(x))
		return func(axis, i int) int {
			if reversed[axis] {
				return x[axis] - 1 - i
			}
			return i
		}, err
	case schema.MirrorPad:
		amounts, err := n.Padding()
		edge := 0
		if n.Symmetric {
			edge = 1
		}
		return func(axis, i int) int {
			i -= amounts[axis][0]
			return min(max(i, -i-edge), 2*(x[axis]-1)+edge-i)
		}, err
	}
	return func(axis, i int) int { return n.nearest(i, x[axis], y[axis]) }, nil
}

// nearest is the rule of RESIZE_NEAREST_NEIGHBOR, which works in float32.
func (n *Node) nearest(i, from, to int) int {
	at, scale, round := float32(i), float32(from)/float32(to), math.Floor
	switch {
	case from == to && (!n.HalfPixel || !n.AlignCorners):
		return i
	case n.AlignCorners && to > 1:
		scale = float32(from-1) / float32(to-1)
	}
	if n.AlignCorners {
		round = math.Round
	}
	if n.HalfPixel {
		at += 0.5
	}
	return min(int(round(float64(float32(at*scale)))), from-1)
}

func (n *Node) stridedSlice(x []int) ([][]int, error) {
	begin, errBegin := n.Arguments(1, len(x))
	end, errEnd := n.Arguments(2, len(x))
	strides, errStrides := n.Arguments(3, len(x))
	if err := errors.Join(errBegin, errEnd, errStrides); err != nil {
		return nil, err
	}
	if n.EllipsisMask != 0 || n.NewAxisMask != 0 || n.Offset || slices.Contains(strides, 0) {
		return nil, errors.New("want a slice with no ellipsis, new axis, relative end or stride of 0")
	}
	positions := make([][]int, len(x))
	for axis, length := range x {
		stride, first, last := strides[axis], 0, length
		if stride < 0 {
			first, last = length-1, -1
		}
		bound := func(given int, mask int32, open int) int {
			switch {
			case mask>>axis&1 == 1:
				return open
			case given < 0:
				given += length
			}
			return min(max(given, min(first, last)), max(first, last))
		}
		from, to := bound(begin[axis], n.BeginMask, first), bound(end[axis], n.EndMask, last)
		if n.ShrinkMask>>axis&1 == 1 {
			to, stride = from+1, 1
		}
		for i := from; (to-i)*stride > 0; i += stride {
			positions[axis] = append(positions[axis], i)
		}
	}
	return positions, nil
}

// Cuts returns the input of a SPLIT, SPLIT_V or UNPACK, the axis that it cuts,
// and the positions that go to each output.
func (n *Node) Cuts() (in *Value, axis int, cuts [][]int, err error) {
	in, axis, err = n.cutAxis()
	if err != nil {
		return nil, 0, nil, err
	}
	first := 0
	for _, out := range n.Outputs {
		length := out.Size() * in.Shape[axis] / in.Size()
		if length < 1 || first+length > in.Shape[axis] {
			return nil, 0, nil, fmt.Errorf("cannot cut shape %v from %v", out.Shape, in.Shape)
		}
		cuts, first = append(cuts, Ramp(first, length)), first+length
	}
	return in, axis, cuts, nil
}

func (n *Node) cutAxis() (in *Value, axis int, err error) {
	in, given := n.Inputs[0], []int{int(n.Axis)}
	switch n.Op {
	case schema.Split:
		in = n.Inputs[1]
		given, err = n.Arguments(0, 1)
	case schema.SplitV:
		given, err = n.Arguments(1, 1)
	}
	if err == nil {
		axis, err = Axis(given[0], len(in.Shape))
	}
	return in, axis, err
}

// Ramp returns n positions in a row.
func Ramp(first, n int) []int {
	positions := make([]int, n)
	for i := range positions {
		positions[i] = first + i
	}
	return positions
}

// Gathered returns the axis and the constant positions of a GATHER.
func (n *Node) Gathered() (axis int, positions []int, err error) {
	if axis, err = Axis(int(n.Axis), len(n.Inputs[0].Shape)); err == nil {
		positions, err = n.Arguments(1, 0)
	}
	return axis, positions, err
}
