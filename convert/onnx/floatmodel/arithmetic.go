package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

func (r *reader) arithmetic() {
	r.irrelevant("broadcast") // without an axis, the first opsets' is NumPy's
	switch {
	case !r.isTensor(0) && !r.isTensor(1):
		r.calculate()
	case !r.isTensor(0):
		r.affine(1)
	case !r.isTensor(1):
		r.affine(0)
	default:
		r.combine(r.tensor(0), r.tensor(1))
	}
}

func (r *reader) combine(a, b tensor) {
	rank := max(len(r.full(a)), len(r.full(b)))
	if a, b = r.raised(a, rank), r.raised(b, rank); a.unbatched || b.unbatched {
		a, b = r.whole(a), r.whole(b)
	}
	if r.op == "Mul" && (r.gate(a, b) || r.gate(b, a)) {
		return
	}
	l := map[string]layers.Layer{"Add": &layers.Add{}, "Sub": &layers.Subtract{}, "Mul": &layers.Multiply{}}[r.op]
	shape, err := shapes.Broadcast(a.shape, b.shape)
	switch last := a.last || b.last; {
	case l == nil:
		r.fail("cannot divide by a tensor")
	case err != nil:
		r.fail("cannot combine tensors of shapes %s and %s", shapeText(r.full(a)), shapeText(r.full(b)))
	default:
		r.define(r.apply(l, r.layout(a, last), r.layout(b, last)).shaped(shape))
	}
}

// beside lays out x and a constant that broadcasts to it. The constant's axes are
// then the stored ones of a sample. If it varies along the first or the last alone,
// that is stored last.
func (r *reader) beside(x tensor, c *constant) (tensor, *constant) {
	x = r.raised(x, len(c.shape))
	shape := raise(c.shape, len(r.full(x)))
	if !x.unbatched && shape[0] == 1 {
		shape = shape[1:]
	}
	if both, err := shapes.Broadcast(shape, x.shape); err != nil || !slices.Equal(both, x.shape) || len(c.values) == 0 {
		r.fail("want a constant that is the same for each sample and broadcasts to shape %s, got shape %v", shapeText(r.full(x)), c.shape)
		return placeholder(1), &constant{shape: []int{1}, values: []float32{1}}
	}
	if n := len(c.values); n > 1 && (shape[0] == n || shape[len(shape)-1] == n) {
		x = r.layout(x, shape[0] == n)
	}
	c = &constant{shape: kerasShape(shape), values: c.values}
	if x.last {
		c = r.move(c, shapes.Transpose{Order: append(ramp(len(shape))[1:], 0)})
	}
	return x, c
}

// nested returns values of a shape as slices within slices, without leading axes of length 1.
func nested(values []float64, shape []int) layers.Constant {
	for len(shape) > 1 && shape[0] == 1 {
		shape = shape[1:]
	}
	return rows(values, shape)
}

func rows(values []float64, shape []int) any {
	if len(shape) == 1 {
		return values
	}
	var all []any
	for row := range slices.Chunk(values, len(values)/shape[0]) {
		all = append(all, rows(row, shape[1:]))
	}
	return all
}

// affine reads arithmetic between a constant and the operand at an index.
func (r *reader) affine(at int) {
	x, c := r.beside(r.tensor(at), r.numbers(1-at))
	scale, offset := make([]float64, len(c.values)), make([]float64, len(c.values))
	for i, v := range c.values {
		switch v := float64(v); {
		case r.op == "Add":
			scale[i], offset[i] = 1, v
		case r.op == "Sub":
			scale[i], offset[i] = float64(1-2*at), v*float64(2*at-1)
		case r.op == "Mul":
			scale[i] = v
		case at == 0:
			scale[i] = 1 / v
		default:
			r.fail("cannot divide by a tensor")
		}
	}
	if len(scale) == 1 {
		r.define(r.scaled(x, scale[0], offset[0]))
	} else {
		r.define(r.apply(&layers.Rescaling{Scale: nested(scale, c.shape), Offset: nested(offset, c.shape)}, x))
	}
}

func (r *reader) matMul() {
	x, w := r.tensor(0), r.numbers(1)
	switch rank := len(w.shape); {
	case rank == 1:
		y := r.dense(x, &constant{shape: []int{w.shape[0], 1}, values: w.values}, nil)
		full := r.full(y)
		r.define(r.reshaped(y, full[:len(full)-1]))
	case rank == 2:
		r.define(r.dense(x, w, nil))
	case rank > 2 && shapes.Size(w.shape[:rank-2]) == 1 && len(r.full(x)) > 1:
		r.define(r.raised(r.dense(x, &constant{shape: w.shape[rank-2:], values: w.values}, nil), rank))
	default:
		r.fail("want a product with one matrix, got shape %v", w.shape)
	}
}

func (r *reader) gemm() {
	r.irrelevant("broadcast")
	x, w, c := r.tensor(0), r.numbers(1), r.numbers(2)
	turned := r.flag("transA", 0)
	if turned && len(r.full(x)) != 2 || len(w.shape) != 2 || len(c.shape) > 2 {
		r.fail("want matrices, got shapes %s, %v and %v", shapeText(r.full(x)), w.shape, c.shape)
		return
	}
	if turned {
		x = r.permute(r.whole(x), []int{1, 0}, false)
	}
	w = &constant{shape: w.shape, values: slices.Clone(w.values)}
	if r.flag("transB", 0) {
		w = r.move(w, shapes.Transpose{Order: []int{1, 0}})
	}
	kernel.Scale(w.values, r.float("alpha", 1), w.values)
	beta, units := r.float("beta", 1), w.shape[1]
	if c.values == nil {
		r.define(r.dense(x, w, nil))
		return
	}
	if shape := raise(c.shape, 2); shape[0] != 1 || shape[1] != 1 && shape[1] != units {
		r.fail("want the same %d biases for each row, got shape %v", units, c.shape)
		return
	}
	r.spend(units)
	bias := c.stretched([]int{1, units})
	kernel.Scale(bias, beta, bias)
	r.define(r.dense(x, w, bias))
}

// dense multiplies the last axis of x by a matrix. The bias may be nil.
func (r *reader) dense(x tensor, w *constant, bias []float32) tensor {
	x, last := r.alongOne(x, -1)
	values := w.values
	if w.shape[0] != x.shape[last] {
		r.fail("a matrix of shape %v does not fit shape %s", w.shape, shapeText(r.full(x)))
		return x
	}
	if x.image != nil {
		channels := x.image.shape[0]
		values = transposed(values, []int{channels, w.shape[0] / channels, w.shape[1]}, 1, 0, 2)
		x.Tensor = r.arrange(&layers.Flatten{}, *x.image).Tensor
	}
	l := &layers.Dense{Units: w.shape[1], NoBias: bias == nil}
	r.weights[l] = [][]float32{values, bias}
	return r.apply(l, r.first(x)).shaped(append(x.shape[:last:last], l.Units))
}

func (r *reader) batchNorm() {
	r.irrelevant("is_test") // as the outputs tell
	statistics := slices.ContainsFunc(r.outputs[min(1, len(r.outputs)):], func(name string) bool { return name != "" })
	if r.flag("training_mode", 0) || statistics || !r.flag("spatial", 1) {
		r.fail("want it in inference, with statistics for each channel")
	}
	x, axis := r.alongOne(r.tensor(0), 1)
	if axis == 0 {
		x = r.layout(x, true)
	}
	l := &layers.BatchNormalization{Epsilon: r.float("epsilon", 1e-5), Momentum: r.float("momentum", 0.9)}
	if x.stored(axis) != len(x.shape) {
		l.Axis = x.stored(axis)
	}
	for i := range 4 {
		r.weights[l] = append(r.weights[l], r.numbers(1+i).values)
	}
	r.define(r.apply(l, x))
}
