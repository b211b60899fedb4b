package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

func (r *reader) identity() {
	if r.isTensor(0) {
		r.define(r.tensor(0))
	} else {
		r.defineConstant(r.constant(0))
	}
}

func (r *reader) dropout() {
	r.irrelevant("seed", "is_test")
	if ratio := r.number("ratio", 1, 0.5); slices.Contains(r.numbers(2).values, 1) && ratio != 0 {
		r.fail("want it in inference, got training_mode")
	}
	r.identity()
}

func (r *reader) cast() {
	r.irrelevant("saturate", "round_mode") // which are for floats of 8 bits
	switch to := r.int("to", 0); {
	case !r.isTensor(0):
		r.castConstant(to)
	case to != typeFloat:
		r.fail("want a cast to float32, got one to type %d", to)
	default:
		r.identity()
	}
}

func (r *reader) concat() {
	given := r.int("axis", 1)
	if !r.isTensor(0) {
		r.concatConstants(given)
		return
	}
	parts, axis := make([]tensor, len(r.inputs)), 0
	last, positive := false, true
	for i := range parts {
		parts[i], axis = r.alongOne(r.tensor(i), given)
		last, positive = last || parts[i].last, positive && parts[i].positive
	}
	var operands [][]int
	for _, x := range parts {
		if x.unbatched != parts[0].unbatched {
			r.fail("cannot join shapes %s and %s", shapeText(r.full(parts[0])), shapeText(r.full(x)))
		}
		operands = append(operands, x.shape)
	}
	shape, err := shapes.Concat(axis, operands)
	if err != nil {
		r.fail("%w", err)
		return
	}
	for i, x := range parts {
		parts[i] = r.layout(x, last)
	}
	y := r.apply(&layers.Concatenate{Axis: parts[0].stored(axis)}, parts[0], parts[1:]...).shaped(shape)
	y.positive = positive
	r.define(y)
}

func (r *reader) transpose() {
	order, rank := r.ints("perm"), len(r.shapeOf())
	if order == nil {
		order = ramp(rank)
		slices.Reverse(order)
	}
	switch {
	case !slices.Equal(slices.Sorted(slices.Values(order)), ramp(rank)):
		r.fail("want an order of %d axes, got %v", rank, order[:min(len(order), 2*maxRank)])
	case slices.IsSorted(order):
		r.identity()
	case !r.isTensor(0):
		r.defineConstant(r.move(r.constant(0), shapes.Transpose{Order: order}))
	default:
		x := r.tensor(0)
		if order[0] == 0 && !x.unbatched {
			order = order[1:]
		}
		x, order = r.along(x, order...)
		x.image, x.form = nil, form{}
		r.define(r.permute(x, order, x.stored(order[0]) == len(order)))
	}
}

// defineView defines the first operand, whether it is constant or not, with another shape.
func (r *reader) defineView(shape []int) {
	if r.err != nil {
		return
	}
	if r.isTensor(0) {
		r.define(r.reshaped(r.tensor(0), shape))
		return
	}
	c := r.constant(0)
	if shapes.Check(shape) != nil || shapes.Size(shape) != len(c.values) {
		r.fail("cannot reshape a constant of shape %v to %s", c.shape, shapeText(shape))
	}
	r.defineConstant(&constant{shape, c.values, c.whole})
}

func (r *reader) flatten() {
	old, axis := r.shapeOf(), r.int("axis", 1)
	if axis < -len(old) || axis > len(old) {
		r.fail("want an axis of shape %s, got %d", shapeText(old), axis)
		return
	}
	if axis < 0 {
		axis += len(old)
	}
	size := func(shape []int) int {
		if len(shape) == 0 || shape[0] != openBatch {
			return shapes.Size(shape)
		}
		if shapes.Size(shape[1:]) > 1 {
			r.fail("want each sample of shape %s flattened alone, got the axis %d", shapeText(old), axis)
		}
		return openBatch
	}
	r.defineView([]int{size(old[:axis]), size(old[axis:])})
}

func (r *reader) reshape() {
	old, shape, copies := r.shapeOf(), r.list("shape", 1), !r.flag("allowzero", 0)
	if len(shape) > maxRank+1 {
		r.fail("want at most %d axes, got %d", maxRank+1, len(shape))
		return
	}
	for i, n := range shape[:min(len(shape), len(old))] {
		if n == 0 && copies {
			shape[i] = old[i]
		}
	}
	if !r.isTensor(0) || r.batch == 1 || len(shape) == 0 {
		shapes.FillOpen(shape, shapes.Size(old))
		r.defineView(shape)
		return
	}
	// If the other sizes make a sample, the first can only be that of the batch. A
	// matrix that multiplies the rows says how long they are.
	size, rest := shapes.Size(old[1:]), shape[1:]
	stated := shape[0] > 0 && r.batch == openBatch
	if stated && len(rest) == 1 && r.multiplied[r.output()] {
		shapes.FillOpen(rest, size)
	}
	if shapes.Check(rest) == nil && shapes.Size(rest) == size && (shape[0] == -1 || stated) {
		shape[0] = r.batch
	}
	if shape[0] == r.batch {
		shapes.FillOpen(rest, size)
	}
	r.defineView(shape)
}

// squeeze without axes also drops a batch that is fixed at 1. An open one stays.
func (r *reader) squeeze() {
	old := r.shapeOf()
	axes := r.resolve(r.list("axes", 1), len(old))
	var shape []int
	for i, n := range old {
		switch listed := slices.Contains(axes, i); {
		case listed && n != 1:
			r.fail("cannot drop axis %d of shape %s", i, shapeText(old))
		case !listed && (len(axes) > 0 || n != 1):
			shape = append(shape, n)
		}
	}
	r.defineView(shape)
}

func (r *reader) unsqueeze() {
	shape, axes := r.shapeOf(), r.list("axes", 1)
	if len(shape)+len(axes) > maxRank+1 {
		r.fail("want at most %d axes, got %d", maxRank+1, len(shape)+len(axes))
		return
	}
	for _, axis := range slices.Sorted(slices.Values(r.resolve(axes, len(shape)+len(axes)))) {
		shape = slices.Insert(shape, axis, 1)
	}
	r.defineView(shape)
}
