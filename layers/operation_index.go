package layers

import (
	"slices"
)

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
	step = 1
	if bounds[2] != nil {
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
			ends[i] = *bound
			if *bound < 0 {
				ends[i] += size
			}
			ends[i] = min(max(ends[i], lo), hi)
		}
	}
	return ends[0], (ends[1] - ends[0] + step - max(min(step, 1), -1)) / step, step
}
