package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
)

// newRange resolves ONNX's bounds on an axis of some size. The step is not 0.
func newRange(start, end, step, size int) importer.Range {
	step = min(max(step, -importer.Farthest), importer.Farthest)
	back := min(max(-step, 0), 1) // 1 if it runs backwards
	resolve := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, -back), size-back)
	}
	start, end = max(resolve(start), 0), resolve(end)
	return importer.Range{Start: start, N: max((end-start+step-1+2*back)/step, 0), Step: step}
}

func (r *reader) slice() value {
	const open = importer.OpenBatch
	x, starts, ends := r.operand(0), r.list("starts", 1), r.list("ends", 2)
	axes, steps := r.list("axes", 3), r.constant(4).Ints()
	n := len(starts)
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, n)
	}
	if len(axes) == 0 {
		axes = importer.Ramp(n)
	}
	if len(ends) != n || len(steps) != n || len(axes) != n || slices.Contains(steps, 0) {
		return r.refused("want as many ends, axes and steps as starts, and no step of 0")
	}
	shape := r.Shape(x)
	ranges := map[int]importer.Range{}
	for i, axis := range r.Axes(axes, len(shape)) {
		size := shape[axis]
		if size == open && starts[i] == 0 && steps[i] == 1 && (ends[i] >= importer.Farthest || ends[i] == open) {
			continue
		}
		if size == open || r.Batch == open && slices.Contains([]int{starts[i], ends[i], steps[i]}, open) {
			return r.refused("cannot slice shape %s along the batch, or by its size", importer.Text(shape))
		}
		part := newRange(starts[i], ends[i], steps[i], size)
		if part.N != size || part.Step < 0 && size > 1 {
			ranges[axis] = part
		}
	}
	for axis := range shape {
		if part, ok := ranges[axis]; ok {
			x = r.Slice(x, axis, part)
		}
	}
	return x
}

func (r *reader) split() value {
	n, sizes := len(r.outputs), r.list("split", 1)
	if n > 1 && len(sizes) == n && sizes[n-1] == 0 { // as in a GRU of Keras 2
		n, sizes = n-1, sizes[:n-1]
	}
	parts := r.Split(r.operand(0), r.int("axis", 0), func(length int) []int {
		if len(sizes) > 0 || n == 0 {
			return sizes
		}
		size := (length + n - 1) / n
		return append(slices.Repeat([]int{size}, n-1), length-size*(n-1))
	})
	if r.int("num_outputs", n) != n || len(parts) != n || n == 0 {
		return r.refused("want a part for each of its %d outputs", n)
	}
	for i, y := range parts[1:] {
		r.define(r.outputs[1+i], y)
	}
	return parts[0]
}

// gather takes constant positions from a tensor or a constant, or the rows of a table.
func (r *reader) gather() value {
	if r.values[r.name(1)].Computed() {
		table := r.operand(0).Constant
		if table == nil || r.int("axis", 0) != 0 {
			return r.refused("want constant positions, or the rows of a constant table")
		}
		r.setType(r.types[r.name(0)])
		return r.Embedding(r.tensor(1), table)
	}
	x, indices := r.operand(0), r.constant(1)
	shape, positions := r.Shape(x), indices.Ints()
	axes := r.Axes([]int{r.int("axis", 0)}, len(shape))
	if r.Err() != nil {
		return x
	}
	axis := axes[0]
	for i, at := range positions {
		if at < 0 && at >= -shape[axis] {
			positions[i] += shape[axis]
		}
	}
	return r.Reshape(r.Take(x, axis, positions), slices.Concat(shape[:axis], indices.Shape, shape[axis+1:]))
}

var borders = map[string]importer.Border{"edge": importer.Edge, "wrap": importer.Wrap, "reflect": importer.Reflect}

func (r *reader) pad() value {
	x, pads, axes := r.tensor(0), r.list("pads", 1), r.constant(3).Ints()
	mode, fill := r.choice("mode", "constant", "reflect", "edge", "wrap"), r.number("value", 2, 0)
	margins := make([][2]int, r.Rank(x))
	if len(axes) == 0 {
		axes = importer.Ramp(len(margins))
	}
	if len(pads) != 2*len(axes) {
		return r.refused("want two margins for each of %d axes, got %s", len(axes), importer.Text(pads))
	}
	for i, axis := range r.Axes(axes, len(margins)) {
		margins[axis] = [2]int{pads[i], pads[len(axes)+i]}
		if mode == "reflect" && r.Shape(x)[axis] == 1 && margins[axis] != [2]int{} {
			r.Fail("cannot reflect a size of 1")
		}
	}
	if mode == "constant" {
		return r.PadWith(x, margins, fill)
	}
	return r.Pad(x, margins, borders[mode])
}
