package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
)

// Besides moving tensors, these operators work out the constant shapes that
// PyTorch derives from them, in which the batch is −1.

func (r *reader) constantNode() {
	var c *constant
	switch a := r.node.at(5); a.text(1) {
	case "value":
		c, r.err = decodeTensor(a.at(5), r.dir)
	case "value_float":
		c = numbers(nil, []float32{r.float("value_float", 0)})
	case "value_int":
		c = numbers(nil, []int{a.int(3)})
	case "value_ints":
		c = numbers([]int{len(a.ints(8))}, a.ints(8))
	default:
		r.fail("its attribute %q is not supported", a.text(1))
	}
	r.constants[r.output()] = c
}

func (r *reader) shape() {
	shape := append([]int{-1}, r.tensor(0).shape...)
	limit := func(i int) int { return min(max(i+len(shape)*min(max(-i, 0), 1), 0), len(shape)) }
	start := limit(r.int("start", 0))
	shape = shape[start:max(limit(r.int("end", len(shape))), start)]
	r.constants[r.output()] = numbers([]int{len(shape)}, shape)
}

func (r *reader) gather() {
	list, indices := r.constant(0), r.constant(1)
	c := &constant{shape: indices.shape}
	for _, i := range indices.ints() {
		if n := len(list.values); len(list.shape) != 1 || i < -n || i >= n {
			r.fail("cannot take element %d of shape %v", i, list.shape)
			return
		}
		c.values = append(c.values, list.values[(i+len(list.values))%len(list.values)])
	}
	r.constants[r.output()] = c
}

func (r *reader) identity() {
	if r.isTensor(0) {
		r.define(r.tensor(0))
	} else {
		r.constants[r.output()] = r.constant(0)
	}
}

func (r *reader) cast() {
	if r.isTensor(0) && r.int("to", 0) != typeFloat {
		r.fail("want a cast to float32, got one to type %d", r.int("to", 0))
	}
	r.identity()
}

func (r *reader) concat() {
	if !r.isTensor(0) {
		var values []float32
		for i := range r.inputs {
			if values = append(values, r.constant(i).values...); len(values) > maxRank {
				r.fail("want tensors, or the parts of a shape")
				return
			}
		}
		r.constants[r.output()] = &constant{[]int{len(values)}, values}
		return
	}
	var parts []tensor
	var shapes [][]int
	last, positive := false, true
	for i := range r.inputs {
		x := r.tensor(i)
		parts, shapes, last, positive = append(parts, x), append(shapes, x.shape), last || x.last, positive && x.positive
	}
	for i, x := range parts {
		parts[i] = r.layout(x, last)
	}
	axis := r.axis(r.int("axis", 1), len(shapes[0]))
	shape, err := kernel.ConcatShape(axis, shapes)
	if err != nil {
		r.fail("%w", err)
	}
	y := r.apply(&layers.Concatenate{Axis: parts[0].stored(axis)}, parts[0], parts[1:]...).shaped(shape)
	y.positive = positive
	r.define(y)
}

func (r *reader) transpose() {
	x, perm := r.tensor(0), r.attribute("perm").ints(8)
	if len(perm) == 0 || perm[0] != 0 {
		r.fail("want the batch to stay first, got the order %v", perm)
		return
	}
	var order []int
	for _, axis := range perm[1:] {
		order = append(order, axis-1)
	}
	if _, err := (kernel.Transpose{Order: order}).Shape(x.shape); err != nil {
		r.fail("%w", err)
		return
	}
	x.image = nil
	r.define(r.permute(x, order, x.stored(order[0]) == len(order)))
}

// view gives the first operand another shape, in which one size may be −1.
func (r *reader) view(shape []int) {
	x := r.tensor(0)
	if open := slices.Index(shape, -1); open >= 0 {
		if shape[open] = 1; kernel.CheckShape(shape) == nil {
			shape[open] = kernel.Size(x.shape) / kernel.Size(shape)
		}
	}
	if kernel.CheckShape(shape) != nil || kernel.Size(shape) != kernel.Size(x.shape) {
		r.fail("cannot reshape samples of shape %v to %v", x.shape, shape)
		return
	}
	if slices.Equal(shape, x.shape) {
		r.define(x)
		return
	}
	y := r.arrange(&layers.Reshape{TargetShape: shape}, r.first(x)).shaped(shape)
	if x.last && len(shape) == 1 {
		y.image = &x
	}
	r.define(y)
}

func (r *reader) flatten() {
	if x := r.tensor(0); r.axis(r.int("axis", 1), len(x.shape)) != 0 {
		r.fail("want each sample flattened, got the axis %d", r.int("axis", 1))
	}
	r.view([]int{-1})
}

func (r *reader) reshape() {
	shape := r.constant(1).ints()
	if !r.isTensor(0) {
		c := r.constant(0)
		if open := slices.Index(shape, -1); open >= 0 && len(shape) == 1 {
			shape[open] = len(c.values)
		}
		if kernel.CheckShape(shape) != nil || kernel.Size(shape) != len(c.values) {
			r.fail("cannot reshape a constant of shape %v to %v", c.shape, shape)
		}
		r.constants[r.output()] = &constant{shape, c.values}
		return
	}
	shape, old := shape[min(1, len(shape)):], r.tensor(0).shape
	for i, n := range shape[:min(len(shape), len(old))] {
		if n == 0 {
			shape[i] = old[i]
		}
	}
	r.view(shape)
}

func (r *reader) squeeze() {
	if !r.isTensor(0) {
		r.constants[r.output()] = &constant{nil, r.constant(0).values}
		if len(r.constant(0).values) != 1 {
			r.fail("want a tensor or one number")
		}
		return
	}
	old, axes := r.tensor(0).shape, r.list("axes", 1)
	var shape []int
	for i, n := range old {
		if len(axes) == 0 && n != 1 || len(axes) > 0 && !slices.ContainsFunc(axes, func(axis int) bool { return r.axis(axis, len(old)) == i }) {
			shape = append(shape, n)
		}
	}
	if shape == nil {
		shape = []int{1}
	}
	r.view(shape)
}

func (r *reader) unsqueeze() {
	insert := func(shape []int) []int {
		axes := r.list("axes", 1)
		rank := len(shape) + len(axes)
		for i := range min(rank, maxRank) {
			if (slices.Contains(axes, i) || slices.Contains(axes, i-rank)) && i <= len(shape) {
				shape = slices.Insert(slices.Clone(shape), i, 1)
			}
		}
		return shape
	}
	if r.isTensor(0) {
		shape := insert(append([]int{0}, r.tensor(0).shape...))
		r.view(shape[1:])
	} else {
		r.constants[r.output()] = &constant{insert(r.constant(0).shape), r.constant(0).values}
	}
}
