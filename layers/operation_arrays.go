package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

func init() {
	registerOperators(map[string]operator{
		"Take": take, "Tile": tile, "DepthToSpace": depthToSpace, "SpaceToDepth": spaceToDepth, "Var": variance,
		"Logsumexp": logSumExp, "Prod": product,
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

// take picks positions of an axis by a constant list, or by one index, which drops the axis.
func take(o operation, x *Value) *Value {
	axis, given := o.axis(x, int(o.number("axis", 0))), o.Argument(1, "indices")
	shape, indices, ok := flatten(given)
	n := float32(x.Shape[axis])
	if !ok || slices.Min(indices) < -n || slices.Max(indices) >= n {
		return o.Errorf("want constant indices of a size of %v, got %s", n, brief(given))
	}
	dims := slices.Concat(x.Shape[:axis], shape, x.Shape[axis+1:])
	return o.withDims(o.take(x, axis, len(indices), func(i int) int { return int(indices[i]+n) % int(n) }), dims)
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

// blockSize returns the side of the blocks of an image with channels last, or else 0.
func (o operation) blockSize(x *Value) int {
	n, format := int(min(o.number("block_size", 0), maxExtent)), o.setting("data_format")
	if len(x.Shape) != 3 || format != nil && format != "channels_last" {
		return 0
	}
	return n
}

func spaceToDepth(o operation, x *Value) *Value {
	n := o.blockSize(x)
	if n < 1 || x.Shape[0]%n != 0 || x.Shape[1]%n != 0 {
		return o.Errorf("want an image with channels last whose sides are multiples of the block's, got shape %v", x.Shape)
	}
	height, width, channels := x.Shape[0]/n, x.Shape[1]/n, x.Channels()
	blocks := o.transpose(o.reshape(x, height, n, width, n*channels), []int{0, 2, 1, 3})
	return o.reshape(blocks, height, width, n*n*channels)
}

func depthToSpace(o operation, x *Value) *Value {
	n := o.blockSize(x)
	if n < 1 || x.Channels()%(n*n) != 0 {
		return o.Errorf("want an image with channels last and a multiple of %d×%[1]d of them, got shape %v", n, x.Shape)
	}
	height, width, channels := x.Shape[0], x.Shape[1], x.Channels()/(n*n)
	blocks := o.transpose(o.reshape(x, height, width, n, n*channels), []int{0, 2, 1, 3})
	return o.reshape(blocks, height*n, width*n, channels)
}

// logSumExp subtracts the largest element first, as no exponential then overflows.
func logSumExp(o operation, x *Value) *Value {
	axes, keep := o.axes(x, o.numbers("axis")), o.setting("keepdims") == true
	top := o.reduce(x, axes, largest, true)
	y := o.apply(graph.Add{}, top, o.logSum(o.apply(graph.Add{Subtract: true}, x, top), axes))
	if keep || o.Failed() {
		return y
	}
	return o.withDims(y, sizes(y, otherAxes(len(y.Shape), axes)))
}

// product multiplies the halves of each axis, until one position is left.
func product(o operation, x *Value) *Value {
	o.setting("dtype")
	axes, keep := o.axes(x, o.numbers("axis")), o.setting("keepdims") == true
	for _, axis := range axes {
		for !o.Failed() && x.Shape[axis] > 1 {
			n := x.Shape[axis]
			parts := []*Value{o.apply(graph.Mul{}, o.slice(x, axis, 0, n/2, 1), o.slice(x, axis, n/2, n/2, 1))}
			if n%2 == 1 {
				parts = append(parts, o.slice(x, axis, n-1, 1, 1))
			}
			x = o.concat(axis, parts)
		}
	}
	if keep || o.Failed() {
		return x
	}
	return o.withDims(x, sizes(x, otherAxes(len(x.Shape), axes)))
}

func variance(o operation, x *Value) *Value {
	axes, _ := integers(o.unread["axis"]) // the reduction reports a fault
	centred := o.apply(graph.Add{Subtract: true}, x, o.reduce(x, o.axes(x, axes), mean, true))
	return reduction(mean, 1, false)(o, o.curve("square", power(2), centred))
}
