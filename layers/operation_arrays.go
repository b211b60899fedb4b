package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

func init() {
	registerOperators(map[string]operator{
		"Matmul": matmul, "Tile": tile, "DepthToSpace": depthToSpace, "Var": variance,
		"Std": func(o operation, x *Value) *Value { return o.curve("sqrt", power(0.5), variance(o, x)) },
		"Normalize": func(o operation, x *Value) *Value {
			o.setting("epsilon") // accepted, and unused
			if o.number("order", 2) != 2 {
				return o.Errorf("want the order 2")
			}
			return o.along(x, o.axes(x, o.numbers("axis")), o.unitLength)
		},
		"Flip": func(o operation, x *Value) *Value {
			for _, axis := range o.axes(x, o.numbers("axis")) {
				x = o.slice(x, axis, x.Shape[axis]-1, x.Shape[axis], -1)
			}
			return x
		},
		"Repeat": func(o operation, x *Value) *Value {
			axis, times := o.axis(x, int(o.number("axis", 0))), int(min(o.number("repeats", 0), maxExtent))
			return o.take(x, axis, x.Shape[axis]*times, func(i int) int { return i / times })
		},
		"Swapaxes": func(o operation, x *Value) *Value {
			order, a, b := count(len(x.Shape)), o.axis(x, int(o.number("axis1", 0))), o.axis(x, int(o.number("axis2", 0)))
			order[a], order[b] = b, a
			return o.transpose(x, order)
		},
		"Unstack": func(o operation, x *Value) *Value {
			o.setting("num")
			axis := o.axis(x, int(o.number("axis", 0)))
			var parts []*Value
			for i := 0; i == 0 || i < x.Shape[axis] && o.reserveConstants(1<<10); i++ {
				dims := slices.Delete(slices.Clone(x.Shape), axis, axis+1)
				parts = append(parts, o.withDims(o.slice(x, axis, i, 1, 1), dims))
			}
			return o.Outputs(parts...)
		},
		"Resize": func(o operation, x *Value) *Value {
			size, l := append(o.numbers("size"), 0), &Resizing{}
			if err := Configure(l, o.unread); err != nil {
				return o.Errorf("%w", err)
			}
			clear(o.unread)
			l.Height, l.Width = size[0], size[1]
			return o.Call("", l, x)
		},
	})
}

// matmul multiplies two matrices, or a tensor by a constant matrix.
func matmul(o operation, _ *Value) *Value {
	x, isTensor := o.Argument(0, "x1").(*Value)
	second := o.Argument(1, "x2")
	y, both := second.(*Value)
	shape, _, _ := flatten(second)
	if isTensor && !both && len(shape) == 2 {
		matrix := o.constant("matrix", second, []int{x.Channels(), shape[1]})
		return o.apply(graph.Dense{Units: shape[1], Kernel: matrix}, x)
	}
	if !isTensor || !both || len(x.Shape) != 2 || len(y.Shape) != 2 {
		return o.Errorf("want two matrices beside the batch, or a tensor and a constant matrix, got shapes %v",
			shapesOf(o.inputs))
	}
	return o.apply(graph.MatMul{}, x, o.transpose(y, []int{1, 0}))
}

func tile(o operation, x *Value) *Value {
	repeats := align(o.numbers("repeats"), len(x.Shape))
	if len(repeats) != len(x.Shape) || slices.Max(repeats) > maxExtent {
		return o.Errorf("want repeats for shape %v, and none for the batch, got %v", x.Shape, repeats)
	}
	for axis, n := range x.Shape {
		x = o.take(x, axis, n*repeats[axis], func(i int) int { return i % n })
	}
	return x
}

func depthToSpace(o operation, x *Value) *Value {
	n, format := int(min(o.number("block_size", 0), maxExtent)), o.setting("data_format")
	if len(x.Shape) != 3 || n < 1 || x.Channels()%(n*n) != 0 || format != nil && format != "channels_last" {
		return o.Errorf("want an image with channels last and a multiple of %d×%[1]d of them, got shape %v", n, x.Shape)
	}
	height, width, channels := x.Shape[0], x.Shape[1], x.Channels()/(n*n)
	blocks := o.transpose(o.reshape(x, height, width, n, n*channels), []int{0, 2, 1, 3})
	return o.reshape(blocks, height*n, width*n, channels)
}

func variance(o operation, x *Value) *Value {
	axes, _ := integers(o.unread["axis"]) // the reduction reports a fault
	centred := o.apply(graph.Add{Subtract: true}, x, o.reduce(x, o.axes(x, axes), mean, true))
	return reduction(mean, 1, false)(o, o.curve("square", power(2), centred))
}
