package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A cut is the positions from start, a step apart, of which there are n.
type cut struct{ start, n, step int }

// newCut resolves ONNX's bounds on an axis of some size. The step is not 0.
func newCut(start, end, step, size int) cut {
	step = min(max(step, -farthest), farthest)
	back := min(max(-step, 0), 1)
	resolve := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, -back), size-back)
	}
	start, end = max(resolve(start), 0), resolve(end)
	return cut{start, max((end-start+step-1+2*back)/step, 0), step}
}

func (c cut) positions() []int {
	all := make([]int, c.n)
	for i := range all {
		all[i] = c.start + i*c.step
	}
	return all
}

// pick returns x, cut on an index of its shape.
func (r *reader) pick(x tensor, axis int, c cut) tensor {
	if c == (cut{0, x.shape[axis], 1}) {
		return x
	}
	key := slices.Repeat([]any{map[string]any{"class_name": "__slice__", "config": map[string]any{}}}, x.stored(axis)+1)
	bounds := map[string]any{"start": float64(c.start), "step": float64(c.step)}
	if stop := c.start + c.n*c.step; stop >= 0 {
		bounds["stop"] = float64(stop)
	}
	key[x.stored(axis)] = map[string]any{"class_name": "__slice__", "config": bounds}
	y := r.arrange(operation("GetItem", nil), x).shaped(slices.Clone(x.shape))
	call, _ := y.Source()
	call.Args, y.shape[axis] = []any{layers.InputIndex(0), key}, c.n
	return y
}

// layerCost is what a layer for which the file has no node counts as, in weights.
const layerCost = 2048

// take returns the given positions on an index of x's shape, by joining a cut for each run of them.
func (r *reader) take(x tensor, axis int, positions []int) tensor {
	var parts []tensor
	for rest := positions; len(rest) > 0 && r.spend(layerCost); {
		run := cut{rest[0], 1, 1}
		if len(rest) > 1 && rest[1] != rest[0] {
			run.step = rest[1] - rest[0]
		}
		for run.n < len(rest) && rest[run.n] == run.start+run.n*run.step {
			run.n++
		}
		parts, rest = append(parts, r.pick(x, axis, run)), rest[run.n:]
	}
	if len(parts) == 0 {
		r.fail("want a position on each axis")
		return x
	}
	if len(parts) == 1 {
		return parts[0]
	}
	y := r.apply(&layers.Concatenate{Axis: x.stored(axis)}, parts[0], parts[1:]...).shaped(slices.Clone(x.shape))
	y.shape[axis], y.positive = len(positions), x.positive
	return y
}

func (r *reader) slice() {
	shape, starts, ends, axes, steps := r.shapeOf(), r.list("starts", 1), r.list("ends", 2), r.list("axes", 3), r.constant(4).ints()
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	if len(axes) == 0 {
		axes = ramp(len(starts))
	}
	if len(ends) != len(starts) || len(steps) != len(starts) || len(axes) != len(starts) || slices.Contains(steps, 0) {
		r.fail("want as many ends, axes and steps as starts, and no step of 0")
		return
	}
	cuts := map[int]cut{}
	for i, axis := range r.resolve(axes, len(shape)) {
		switch size := shape[axis]; {
		case size == openBatch && starts[i] == 0 && steps[i] == 1 && (ends[i] >= farthest || ends[i] == openBatch):
		case size == openBatch, r.batch == openBatch && slices.Contains([]int{starts[i], ends[i], steps[i]}, openBatch):
			r.fail("cannot slice shape %s along the batch, or by its size", shapeText(shape))
		default:
			if c := newCut(starts[i], ends[i], steps[i], size); c.n != size || c.step < 0 && size > 1 {
				cuts[axis] = c
			}
		}
	}
	if !r.isTensor(0) {
		r.sliceConstant(cuts)
		return
	}
	x := r.tensor(0)
	for given := range shape {
		if c, ok := cuts[given]; ok {
			var axis int
			x, axis = r.alongOne(x, given)
			x = r.pick(x, axis, c)
		}
	}
	r.define(x)
}

func (r *reader) sliceConstant(cuts map[int]cut) {
	c := r.constant(0)
	for axis := range c.shape {
		switch span, ok := cuts[axis]; {
		case ok && span.n == 0 && len(c.shape) == 1:
			c = &constant{shape: []int{0}, whole: c.whole}
		case ok:
			c = r.move(c, shapes.Take{Axis: axis, Indices: span.positions()})
		}
	}
	r.defineConstant(c)
}

func (r *reader) split() {
	x, axis := r.alongOne(r.tensor(0), r.int("axis", 0))
	sizes, length, parts := r.list("split", 1), x.shape[axis], len(r.outputs)
	if len(sizes) == 0 && parts > 0 {
		size := (length + parts - 1) / parts
		sizes = append(slices.Repeat([]int{size}, parts-1), length-size*(parts-1))
	}
	start := 0
	for i, n := range sizes {
		if i >= parts || n < 1 || n > length-start {
			start = -1
			break
		}
		r.defineAs(r.outputs[i], r.pick(x, axis, cut{start, n, 1}))
		start += n
	}
	if wanted := r.int("num_outputs", parts); start != length || len(sizes) != parts || wanted != parts {
		r.fail("cannot split a size of %d into %d parts of %v, for %d outputs", length, wanted, sizes[:min(len(sizes), 16)], parts)
	}
}

// gather takes constant positions, from a tensor or a constant.
func (r *reader) gather() {
	shape, indices := r.shapeOf(), r.constant(1)
	axes, positions := r.resolve([]int{r.int("axis", 0)}, len(shape)), indices.ints()
	if r.err != nil {
		return
	}
	given, length := axes[0], shape[axes[0]]
	for i, at := range positions {
		if at < -length || at >= length {
			r.fail("cannot take position %d on axis %d of shape %s", at, given, shapeText(shape))
			return
		}
		positions[i] = (at + length) % length
	}
	shape = slices.Concat(shape[:given], indices.shape, shape[given+1:])
	if r.isTensor(0) {
		x, axis := r.alongOne(r.tensor(0), given)
		if x = r.take(x, axis, positions); r.err == nil {
			r.define(r.reshaped(x, shape))
		}
		return
	}
	c := r.move(r.constant(0), shapes.Take{Axis: given, Indices: positions})
	r.defineConstant(&constant{shape, c.values, c.whole})
}
