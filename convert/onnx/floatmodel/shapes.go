package floatmodel

import (
	"math"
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
	shape := append([]int{-1}, r.tensors[r.name(0)].shape...)
	if !r.isTensor(0) {
		shape = r.constant(0).shape
	}
	limit := func(i int) int { return min(max(i+len(shape)*min(max(-i, 0), 1), 0), len(shape)) }
	start := limit(r.int("start", 0))
	shape = shape[start:max(limit(r.int("end", len(shape))), start)]
	c := numbers([]int{len(shape)}, shape)
	c.whole, r.constants[r.output()] = true, c
}

func (r *reader) gather() {
	list, indices := r.constant(0), r.constant(1)
	c := &constant{shape: indices.shape, whole: list.whole}
	for _, i := range indices.ints() {
		if n := len(list.values); len(list.shape) != 1 || i < -n || i >= n {
			r.fail("cannot take element %d of shape %v", i, list.shape)
			return
		}
		c.values = append(c.values, list.values[(i+len(list.values))%len(list.values)])
	}
	r.constants[r.output()] = c
}

// calculate does arithmetic on two constants, of which one may be a single number.
func (r *reader) calculate(op string) {
	a, b := r.constant(0), r.constant(1)
	c := &constant{shape: a.shape, values: make([]float32, max(len(a.values), len(b.values))), whole: a.whole || b.whole}
	if len(b.values) > len(a.values) || len(b.values) == len(a.values) && len(b.shape) > len(a.shape) {
		c.shape = b.shape
	}
	if n := min(len(a.values), len(b.values)); n == 0 || n > 1 && !slices.Equal(a.shape, b.shape) {
		r.fail("cannot combine constants of shapes %v and %v", a.shape, b.shape)
		return
	}
	for i := range c.values {
		switch x, y := a.values[i%len(a.values)], b.values[i%len(b.values)]; {
		case op == "Add":
			c.values[i] = x + y
		case op == "Sub":
			c.values[i] = x - y
		case op == "Mul":
			c.values[i] = x * y
		case c.whole:
			c.values[i] = float32(math.Trunc(float64(x / y)))
		default:
			c.values[i] = x / y
		}
	}
	r.constants[r.output()] = c
}

// filled reads a short list of one number, such as the zeros among the sizes of a padding.
func (r *reader) filled() {
	shape, fill := r.constant(0).ints(), numbers(nil, []int{0})
	if t := r.attribute("value").at(5); t != nil {
		var err error
		if fill, err = decodeTensor(t, r.dir); err != nil {
			r.fail("%w", err)
			return
		}
	}
	if len(shape) != 1 || shape[0] < 0 || shape[0] > 2*maxRank || len(fill.values) != 1 {
		r.fail("want a list of up to %d numbers, got shape %v", 2*maxRank, shape)
		return
	}
	r.constants[r.output()] = &constant{shape, slices.Repeat(fill.values, shape[0]), fill.whole}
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
	if r.identity(); !r.isTensor(0) {
		c, to := *r.constant(0), r.int("to", 0)
		if c.whole = to == typeInt32 || to == typeInt64; c.whole {
			c.values = numbers(nil, c.ints()).values
		}
		r.constants[r.output()] = &c
	}
}

func (r *reader) concat() {
	if !r.isTensor(0) {
		var values []float32
		for i := range r.inputs {
			if values = append(values, r.constant(i).values...); len(values) > 2*maxRank {
				r.fail("want tensors, or the parts of a shape")
				return
			}
		}
		r.constants[r.output()] = &constant{shape: []int{len(values)}, values: values}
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
	perm := r.attribute("perm").ints(8)
	if !r.isTensor(0) {
		r.constants[r.output()] = r.move(r.constant(0), kernel.Transpose{Order: perm})
		return
	}
	x := r.tensor(0)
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
	x.image, x.form = nil, form{}
	r.define(r.permute(x, order, x.stored(order[0]) == len(order)))
}

// view gives the first operand another shape, in which one size may be −1.
func (r *reader) view(shape []int) {
	x := r.tensor(0)
	kernel.FillOpen(shape, kernel.Size(x.shape))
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
		kernel.FillOpen(shape, len(c.values))
		if kernel.CheckShape(shape) != nil || kernel.Size(shape) != len(c.values) {
			r.fail("cannot reshape a constant of shape %v to %v", c.shape, shape)
		}
		r.constants[r.output()] = &constant{shape: shape, values: c.values}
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
		r.constants[r.output()] = &constant{values: r.constant(0).values}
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
		r.constants[r.output()] = &constant{shape: insert(r.constant(0).shape), values: r.constant(0).values}
	}
}
