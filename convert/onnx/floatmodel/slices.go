package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
)

// A cut is the positions from start, a step apart, of which there are n.
type cut struct{ start, n, step int }

// newCut resolves ONNX's bounds on an axis of some size.
func newCut(start, end, step, size int) cut {
	back := min(max(-step, 0), 1)
	resolve := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, -back), size-back)
	}
	if start, end = max(resolve(start), 0), resolve(end); step == 0 {
		return cut{}
	}
	return cut{start, max((end-start+step-1+2*back)/step, 0), step}
}

// pick returns x, cut on an index of its shape.
func (r *reader) pick(x tensor, axis int, c cut) tensor {
	key := slices.Repeat([]any{map[string]any{"class_name": "__slice__", "config": map[string]any{}}}, x.stored(axis)+1)
	bounds := map[string]any{"start": float64(c.start), "step": float64(c.step)}
	if stop := c.start + c.n*c.step; stop >= 0 {
		bounds["stop"] = float64(stop)
	}
	key[x.stored(axis)] = map[string]any{"class_name": "__slice__", "config": bounds}
	y := r.arrange(layers.New("ops.GetItem"), x).shaped(slices.Clone(x.shape))
	call, _ := y.Source()
	call.Args, y.shape[axis] = []any{layers.InputIndex(0), key}, c.n
	return y
}

func (r *reader) slice() {
	starts, ends, axes, steps := r.list("starts", 1), r.list("ends", 2), r.list("axes", 3), r.constant(4).ints()
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	for i := len(axes); i < len(starts); i++ {
		axes = append(axes, i)
	}
	if len(ends) != len(starts) || len(steps) != len(starts) || len(starts) > maxRank {
		r.fail("want as many ends and steps as starts")
		return
	}
	if !r.isTensor(0) {
		c := r.constant(0)
		for i, start := range starts {
			if axes[i] < 0 || axes[i] >= len(c.shape) {
				r.fail("cannot slice axis %d of shape %v", axes[i], c.shape)
				return
			}
			span, take := newCut(start, ends[i], steps[i], c.shape[axes[i]]), kernel.Take{Axis: axes[i]}
			for j := range span.n {
				take.Indices = append(take.Indices, span.start+j*span.step)
			}
			c = r.move(c, take)
		}
		r.constants[r.output()] = c
		return
	}
	x := r.tensor(0)
	for i, start := range starts {
		if axes[i] != 0 || start != 0 || steps[i] != 1 || ends[i] < 1<<30 { // which keeps the whole batch
			axis := r.axis(axes[i], len(x.shape))
			x = r.pick(x, axis, newCut(start, ends[i], steps[i], x.shape[axis]))
		}
	}
	r.define(x)
}

func (r *reader) split() {
	x, names, sizes := r.tensor(0), r.node.texts(2), r.list("split", 1)
	axis, start := r.axis(r.int("axis", 0), len(x.shape)), 0
	for i, name := range names {
		n := min((x.shape[axis]+len(names)-1)/len(names), x.shape[axis]-start)
		if i < len(sizes) {
			n = sizes[i]
		}
		if n < 1 || start+n > x.shape[axis] {
			r.fail("cannot split a size of %d into %d parts %v", x.shape[axis], len(names), sizes)
			return
		}
		r.tensors[name], start = r.pick(x, axis, cut{start, n, 1}), start+n
	}
}

// move rearranges a constant.
func (r *reader) move(c *constant, layout kernel.Layout) *constant {
	shape, err := layout.Shape(c.shape)
	if err != nil || kernel.Size(c.shape) != len(c.values) {
		r.fail("cannot rearrange a constant of shape %v", c.shape)
		return c
	}
	moved := &constant{shape: shape, values: make([]float32, kernel.Size(shape)), whole: c.whole}
	kernel.Move(moved.values, c.values, layout.Moves(c.shape), 0)
	return moved
}
