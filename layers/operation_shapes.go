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
			if l := o.layer.(*Operation); slices.Contains(shape[1:], -1) && !o.Failed() { // Keras takes only one
				l.Settings = map[string]any{"newshape": append([]int{-1}, y.Shape...)}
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

// reduction makes an operator that reduces sign × x, and if total undoes a mean's division.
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
	if parts := cuts[0]; !listed {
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

func padOperation(o operation, x *Value) *Value {
	shape, widths, _ := flatten(o.setting("pad_width"))
	mode := o.setting("mode")
	if _, fill, _ := flatten(o.Argument(1, "constant_values")); len(fill) > 1 || len(fill) == 1 && fill[0] != 0 {
		return o.Errorf("want padding with zeros, got %v", fill)
	}
	if !slices.Equal(shape, []int{len(x.Shape) + 1, 2}) || widths[0]+widths[1] != 0 || slices.Min(widths) < 0 || slices.Max(widths) > maxExtent {
		return o.Errorf("want two margins for each axis of shape %v, and none for the batch, got %v", x.Shape, widths)
	}
	var amounts [][2]int
	for pair := range slices.Chunk(widths[2:], 2) {
		amounts = append(amounts, [2]int{int(pair[0]), int(pair[1])})
	}
	if mode == nil || mode == "constant" {
		return o.move(shapes.Pad{Amounts: amounts}, x)
	}
	if mode != "reflect" && mode != "symmetric" {
		return o.Errorf("the mode %s is not supported", brief(mode))
	}
	for axis, n := range x.Shape {
		x = o.take(x, axis, n+amounts[axis][0]+amounts[axis][1], func(i int) int {
			if i -= amounts[axis][0]; mode == "symmetric" {
				return edges["reflect"](i, n)
			}
			i = edges["wrap"](i, max(2*n-2, 1))
			return min(i, 2*n-2-i)
		})
	}
	return x
}

// getItem indexes as NumPy does, by whole numbers, slices, None and an ellipsis.
func getItem(o operation, x *Value) *Value {
	key := o.Argument(1, "key")
	items, ok := key.([]any)
	if !ok {
		items = []any{key}
	}
	is := func(item any, class string) bool {
		object, _ := item.(map[string]any)
		return object["class_name"] == class
	}
	missing := len(o.dims(x)) + 1
	for _, item := range items {
		if item != nil && !is(item, "__ellipsis__") {
			missing--
		}
	}
	ellipsis := slices.IndexFunc(items, func(item any) bool { return is(item, "__ellipsis__") })
	if ellipsis < 0 {
		items, ellipsis = append(slices.Clone(items), nil), len(items)
	}
	whole := any(map[string]any{"class_name": "__slice__"})
	items = slices.Concat(items[:ellipsis], slices.Repeat([]any{whole}, max(missing, 0)), items[ellipsis+1:])
	if missing < 0 || !is(items[0], "__slice__") || bounds(items[0]) != [3]*int{} {
		return o.Errorf("want an index of shape %v that keeps the whole batch, got %s", x.Shape, brief(key))
	}

	var shape []int
	sizes, axis := x.Shape, 0
	for _, item := range items[1:] {
		switch index, isNumber := integers(item); {
		case item == nil:
			shape = append(shape, 1)
			continue
		case is(item, "__slice__"):
			start, n, step := span(bounds(item), sizes[axis])
			x, shape = o.slice(x, axis, start, n, step), append(shape, n)
		case isNumber && len(index) == 1 && !isList(item) && index[0] >= -sizes[axis] && index[0] < sizes[axis]:
			x = o.slice(x, axis, (index[0]+sizes[axis])%sizes[axis], 1, 1)
		default:
			return o.Errorf("the index %s is not supported on a size of %d", brief(item), sizes[axis])
		}
		axis++
	}
	return o.withDims(x, shape)
}

func isList(value any) bool {
	_, ok := value.([]any)
	return ok
}

// bounds returns the start, stop and step of a serialized slice. One that is no
// whole number gives a step of 0.
func bounds(slice any) (all [3]*int) {
	config, _ := slice.(map[string]any)["config"].(map[string]any)
	for i, key := range []string{"start", "stop", "step"} {
		if n, ok := integers(config[key]); ok && len(n) == 1 {
			all[i] = &n[0]
		} else if config[key] != nil {
			return [3]*int{2: new(0)}
		}
	}
	return all
}

// span resolves a Python slice over an axis.
func span(bounds [3]*int, size int) (start, n, step int) {
	if step = 1; bounds[2] != nil {
		step = *bounds[2]
	}
	lo, hi, ends := 0, size, [2]int{0, size}
	switch {
	case step == 0:
		return 0, 0, 0
	case step < 0:
		lo, hi, ends = -1, size-1, [2]int{size - 1, -1}
	}
	for i, bound := range bounds[:2] {
		if bound != nil {
			if ends[i] = *bound; *bound < 0 {
				ends[i] += size
			}
			ends[i] = min(max(ends[i], lo), hi)
		}
	}
	return ends[0], (ends[1] - ends[0] + step - max(min(step, 1), -1)) / step, step
}
