package floatmodel

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/go-qat/qat/internal/shapes"
)

// These operators work out constants as the file is read, such as the shapes that
// PyTorch derives from tensors.

// A constant is a tensor that does not depend on the inputs. NaN stands for the
// size of an open batch.
type constant struct {
	shape  []int
	values []float32
	whole  bool // its type is an integer
}

func isBatch(v float32) bool { return math.IsNaN(float64(v)) }

// farthest stands for any larger whole number, such as the open end of a slice.
const farthest = 1 << 30

func (c *constant) ints() []int {
	all := make([]int, len(c.values))
	for i, v := range c.values {
		if all[i] = openBatch; !isBatch(v) {
			all[i] = int(min(max(v, -farthest), farthest))
		}
	}
	return all
}

func integers(shape, values []int) *constant {
	c := &constant{shape: shape, values: make([]float32, len(values)), whole: true}
	for i, v := range values {
		if c.values[i] = float32(v); v == openBatch {
			c.values[i] = float32(math.NaN())
		}
	}
	return c
}

func (r *reader) defineConstant(c *constant) { r.constants[r.output()] = c }

func (r *reader) constantNode() {
	switch has := func(name string) bool { return r.attributes[name] != nil }; {
	case has("value"):
		r.defineConstant(r.tensorAttribute("value"))
	case has("value_float"):
		r.defineConstant(&constant{values: []float32{r.float("value_float", 0)}})
	case has("value_floats"):
		c := new(constant)
		for raw := r.attribute("value_floats", floats).packed(7); len(raw) >= 4; raw = raw[4:] {
			c.values = append(c.values, encodings[typeFloat].decode(raw))
		}
		c.shape = []int{len(c.values)}
		r.defineConstant(c)
	case has("value_int"):
		r.defineConstant(integers(nil, []int{max(r.int("value_int", 0), -farthest)}))
	case has("value_ints"):
		values := r.ints("value_ints")
		for i, v := range values {
			values[i] = max(v, -farthest)
		}
		r.defineConstant(integers([]int{len(values)}, values))
	}
}

func (r *reader) tensorAttribute(name string) *constant {
	c, err := decodeTensor(r.attribute(name, aTensor).at(5), r.dir)
	if err != nil {
		r.fail("%w", err)
		return new(constant)
	}
	return c
}

// shapeOf returns the shape of the first operand, whether it is constant or not.
func (r *reader) shapeOf() []int {
	if r.isTensor(0) {
		return r.full(r.tensor(0))
	}
	return slices.Clone(r.constant(0).shape)
}

func (r *reader) shape() {
	shape := r.shapeOf()
	span := newCut(r.int("start", 0), r.int("end", len(shape)), 1, len(shape))
	r.defineConstant(integers([]int{span.n}, shape[span.start:][:span.n]))
}

// filled reads a constant of one number, such as the zeros among the sizes of a padding.
func (r *reader) filled() {
	shape, fill := r.constant(0).ints(), &constant{values: []float32{0}}
	if r.attributes["value"] != nil {
		fill = r.tensorAttribute("value")
	}
	if !slices.Equal(shape, []int{0}) && shapes.Check(shape) != nil || len(shape) > maxRank || len(fill.values) != 1 {
		r.fail("want one number and a fixed shape, got %d and %s", len(fill.values), shapeText(shape[:min(len(shape), 2*maxRank)]))
	}
	if r.err == nil && r.spend(shapes.Size(shape)) {
		r.defineConstant(&constant{shape, slices.Repeat(fill.values, shapes.Size(shape)), fill.whole})
	}
}

// calculate does arithmetic on two constants.
func (r *reader) calculate() {
	a, b := r.constant(0), r.constant(1)
	rank := max(len(a.shape), len(b.shape))
	shape, err := shapes.Broadcast(raise(a.shape, rank), raise(b.shape, rank))
	if err != nil || shapes.Check(shape) != nil || min(len(a.values), len(b.values)) == 0 {
		r.fail("cannot combine constants of shapes %v and %v", a.shape, b.shape)
	}
	if r.err != nil || !r.spend(2*shapes.Size(shape)) {
		return
	}
	c := &constant{shape, a.stretched(shape), a.whole || b.whole}
	for i, y := range b.stretched(shape) {
		x := c.values[i]
		switch {
		case r.op == "Add":
			c.values[i] = x + y
		case r.op == "Sub":
			c.values[i] = x - y
		case r.op == "Mul":
			c.values[i] = x * y
		case c.whole:
			c.values[i] = float32(math.Trunc(float64(x) / float64(y)))
		default:
			c.values[i] = x / y
		}
		if isBatch(c.values[i]) && !r.keeps(x, y) {
			r.fail("its result is not a number, or is derived from the size of the batch")
		}
	}
	r.defineConstant(c)
}

// keeps reports whether the node's arithmetic leaves one of two numbers as it is.
func (r *reader) keeps(x, y float32) bool {
	neutral := float32(0)
	if r.op == "Mul" || r.op == "Div" {
		neutral = 1
	}
	return y == neutral || x == neutral && (r.op == "Add" || r.op == "Mul")
}

// stretched returns the values, broadcast to a shape.
func (c *constant) stretched(shape []int) []float32 {
	values := make([]float32, shapes.Size(shape))
	if len(c.values) == 1 {
		shapes.Fill(values, c.values[0])
	} else {
		shapes.Move(values, c.values, shapes.Stretch(raise(c.shape, len(shape)), shape), 0)
	}
	return values
}

func (r *reader) castConstant(to int) {
	convert := map[int]func(float32) float32{
		typeFloat:   func(v float32) float32 { return v },
		typeDouble:  func(v float32) float32 { return v },
		typeFloat16: func(v float32) float32 { return float16.Fromfloat32(v).Float32() },
		typeInt32:   func(v float32) float32 { return float32(math.Trunc(float64(v))) },
		typeInt64:   func(v float32) float32 { return float32(math.Trunc(float64(v))) },
		typeBool:    func(v float32) float32 { return min(float32(math.Ceil(math.Abs(float64(v)))), 1) },
	}[to]
	if convert == nil {
		r.fail("cannot cast a constant to type %d", to)
		return
	}
	c := r.constant(0)
	values := make([]float32, len(c.values))
	for i, v := range c.values {
		values[i] = convert(v)
	}
	r.defineConstant(&constant{c.shape, values, to == typeInt32 || to == typeInt64})
}

func (r *reader) concatConstants(axis int) {
	joined := new(constant)
	for i := range r.inputs {
		c := r.constant(i)
		joined.values, joined.whole = append(joined.values, c.values...), c.whole
		if len(c.shape) != 1 || axis != 0 && axis != -1 || len(joined.values) > 2*maxRank {
			r.fail("want tensors, or the parts of a shape")
			return
		}
	}
	joined.shape = []int{len(joined.values)}
	r.defineConstant(joined)
}

// move rearranges a constant.
func (r *reader) move(c *constant, layout shapes.Layout) *constant {
	shape, err := layout.Shape(c.shape)
	if err != nil || shapes.Check(shape) != nil || shapes.Size(c.shape) != len(c.values) {
		r.fail("cannot rearrange a constant of shape %v", c.shape)
	}
	if r.err != nil || !r.spend(shapes.Size(shape)-len(c.values)) {
		return c
	}
	moved := &constant{shape: shape, values: make([]float32, shapes.Size(shape)), whole: c.whole}
	shapes.Move(moved.values, c.values, layout.Moves(c.shape), 0)
	return moved
}

// transposed returns values of a shape with their axes in the given order.
func transposed(values []float32, shape []int, order ...int) []float32 {
	moved := make([]float32, len(values))
	shapes.Move(moved, values, shapes.Transpose{Order: order}.Moves(shape), 0)
	return moved
}
