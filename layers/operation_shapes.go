package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

func init() {
	registerOperators(map[string]operator{
		"Mean": reduction(mean, 1, false), "Sum": reduction(mean, 1, true),
		"Max": reduction(largest, 1, false), "Min": reduction(largest, -1, false),
		"GetItem": getItem, "Split": split, "Pad": padOperation,
		"Reshape": func(o operation, x *Value) *Value {
			shape := o.numbers("newshape")
			if shape[0] != -1 {
				return o.Errorf("want a shape that starts with -1 for the batch, got %v", shape)
			}
			y := o.Call("", &Reshape{TargetShape: shape[1:]}, x)
			if slices.Contains(shape[1:], -1) && !o.Failed() {
				// Keras takes only one open size, which the batch has, so the layer is saved with the other filled in.
				o.layer.(*Operation).Settings = map[string]any{"newshape": append([]int{-1}, y.Shape...)}
			}
			return y
		},
		"Transpose": func(o operation, x *Value) *Value {
			axes := o.numbers("axes")
			if axes[0] != 0 {
				return o.Errorf("want the batch to stay first, got the axes %v", axes)
			}
			return o.Call("", &Permute{Dims: axes[1:]}, x)
		},
		"ExpandDims": func(o operation, x *Value) *Value { return o.expand(x, int(o.number("axis", 0))) },
		"Squeeze": func(o operation, x *Value) *Value {
			shape := slices.Clone(x.Shape)
			if o.unread["axis"] == nil {
				return o.withDims(x, slices.DeleteFunc(shape, func(n int) bool { return n == 1 }))
			}
			for _, axis := range slices.Backward(o.axes(x, o.numbers("axis"))) {
				shape = slices.Delete(shape, axis, axis+1)
			}
			return o.withDims(x, shape)
		},
		"Concatenate": func(o operation, x *Value) *Value {
			return o.concat(o.axis(x, int(o.number("axis", 0))), o.operands())
		},
		"Stack": func(o operation, _ *Value) *Value {
			axis, all := int(o.number("axis", 0)), o.operands()
			for i, x := range all {
				all[i] = o.expand(x, axis)
			}
			return o.concat(o.axis(all[0], axis), all)
		},
	})
}

// operands returns the first argument, which must be a list of all the inputs.
func (o operation) operands() []*Value {
	if list, ok := o.Argument(0, "xs").([]any); ok && len(list) != len(o.inputs) {
		o.Errorf("want only tensors as operands")
	}
	return slices.Clone(o.inputs)
}

// expand inserts an axis of length 1, which is the given axis of the result.
func (o operation) expand(x *Value, axis int) *Value {
	dims := o.dims(x)
	return o.withDims(x, slices.Insert(dims, o.axis(&Value{Shape: align(dims, len(dims)+1)}, axis), 1))
}

// reduction makes the operator sign × r(sign × x), so that a minimum is a maximum
// with a sign of −1. With total, a mean is multiplied by its count, which gives a sum.
func reduction(r reducer, sign float64, total bool) operator {
	return func(o operation, x *Value) *Value {
		axes, keep := o.axes(x, o.numbers("axis")), o.setting("keepdims") == true
		if sign != 1 {
			x = o.rescale(x, sign, 0)
		}
		y, scale := o.reduce(x, axes, r, keep), sign
		if total {
			scale *= float64(x.Size() / y.Size())
		}
		if scale != 1 {
			y = o.rescale(y, scale, 0)
		}
		if !keep && len(axes) == len(x.Shape) {
			return o.withDims(y, nil)
		}
		return y
	}
}

func split(o operation, x *Value) *Value {
	axis := o.axis(x, int(o.number("axis", 0)))
	_, listed := o.unread["indices_or_sections"].([]any)
	cuts, size := o.numbers("indices_or_sections"), x.Shape[axis]
	if !listed {
		parts := cuts[0]
		if parts < 1 || parts > maxCalls || size%parts != 0 {
			return o.Errorf("cannot split a size of %d into %d equal parts", size, parts)
		}
		cuts = nil
		for cut := size / parts; cut < size; cut += size / parts {
			cuts = append(cuts, cut)
		}
	}
	var parts []*Value
	start := 0
	for _, end := range append(slices.Clone(cuts), size) {
		parts, start = append(parts, o.slice(x, axis, start, end-start, 1)), end
	}
	return o.Outputs(parts...)
}

// padWith pads with zeros, and adds the fill to the margins alone.
func (b *Builder) padWith(x *Value, pad shapes.Pad, fill float32) *Value {
	y := b.move(pad, x)
	if fill == 0 || !b.reserveConstants(y.Size()) {
		return y
	}
	offsets := &Param{Name: b.prefix + "/margins", Shape: y.Shape, Data: make([]float32, y.Size()), Frozen: true}
	shapes.Move(offsets.Data, make([]float32, x.Size()), pad.Moves(x.Shape), fill)
	return b.Rescale(y, nil, offsets)
}

func padOperation(o operation, x *Value) *Value {
	shape, widths, _ := flatten(o.setting("pad_width"))
	mode := o.setting("mode")
	_, fill, _ := flatten(o.Argument(1, "constant_values"))
	if len(fill) > 1 || len(fill) == 1 && !(max(fill[0], -fill[0]) < infinity) {
		return o.Errorf("want padding with one finite number, got %v", fill)
	}
	if !slices.Equal(shape, []int{len(x.Shape) + 1, 2}) || widths[0]+widths[1] != 0 ||
		slices.Min(widths) < 0 || slices.Max(widths) > maxExtent {
		return o.Errorf("want two margins for each axis of shape %v, and none for the batch, got %v", x.Shape, widths)
	}
	var amounts [][2]int
	for pair := range slices.Chunk(widths[2:], 2) {
		amounts = append(amounts, [2]int{int(pair[0]), int(pair[1])})
	}
	if mode == nil || mode == "constant" {
		return o.padWith(x, shapes.Pad{Amounts: amounts}, append(fill, 0)[0])
	}
	if mode != "reflect" && mode != "symmetric" {
		return o.Errorf("the mode %s is not supported", brief(mode))
	}
	for axis, n := range x.Shape {
		x = o.take(x, axis, n+amounts[axis][0]+amounts[axis][1], func(i int) int {
			i -= amounts[axis][0]
			if mode == "symmetric" {
				return fillModes["reflect"](i, n)
			}
			i = fillModes["wrap"](i, max(2*n-2, 1))
			return min(i, 2*n-2-i)
		})
	}
	return x
}
