package floatmodel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/internal/shapes"
)

// These operators give constants, such as the shapes that PyTorch derives from tensors.

func (r *reader) constantNode() value {
	c := new(importer.Constant)
	switch {
	case r.has("value"):
		c = r.tensorAttribute("value")
		return value{Constant: c}
	case r.has("value_float"):
		c.Values = []float32{r.float("value_float", 0)}
	case r.has("value_floats"):
		c.Values = r.floats("value_floats")
		c.Shape = []int{len(c.Values)}
	case r.has("value_int"):
		c = importer.Integers(nil, []int{max(r.int("value_int", 0), -importer.Farthest)})
	case r.has("value_ints"):
		values := r.ints("value_ints")
		for i, v := range values {
			values[i] = max(v, -importer.Farthest)
		}
		c = importer.Integers([]int{len(values)}, values)
	case len(r.attributes) == 0:
		return r.refused("want a value")
	}
	r.setType(wire.Float)
	if c.Whole {
		r.setType(wire.Int64)
	}
	return value{Constant: c}
}

func (r *reader) shape() value {
	shape := r.Shape(r.operand(0))
	part := newRange(r.int("start", 0), r.int("end", len(shape)), 1, len(shape))
	return r.measure(shape[part.Start:][:part.N])
}

// constantOfShape reads a constant of one number, such as the zeros among the sizes of a padding.
func (r *reader) constantOfShape() value {
	shape, fill := r.constant(0).Ints(), &importer.Constant{Values: []float32{0}}
	r.setType(wire.Float)
	if r.has("value") {
		fill = r.tensorAttribute("value")
	}
	fixed := slices.Equal(shape, []int{0}) || shapes.Check(shape) == nil
	if !fixed || len(shape) > importer.MaxRank || len(fill.Values) != 1 {
		return r.refused("want one number and a fixed shape, got %d and %s", len(fill.Values), importer.Text(shape))
	}
	if !r.Spend(shapes.Size(shape)) {
		return importer.Placeholder()
	}
	return value{Constant: &importer.Constant{Shape: shape, Values: fill.Broadcast(shape), Whole: fill.Whole}}
}

func (r *reader) size() value {
	return r.Reduce(importer.Product, r.measure(r.Shape(r.operand(0))), []int{0}, false)
}

func (r *reader) measure(shape []int) value {
	r.setType(wire.Int64)
	return value{Constant: importer.Integers([]int{len(shape)}, shape)}
}

// folded returns the operator that applies a function to two constants.
func folded(f func(x, y float64) float64) operator {
	return func(r *reader) value { return r.FoldPair(f, r.constant(0), r.constant(1)) }
}

func (r *reader) mod() value {
	if r.flag("fmod", 0) {
		return folded(math.Mod)(r)
	}
	return folded(func(x, y float64) float64 { return x - y*math.Floor(x/y) })(r)
}

// triangle keeps the part of constant matrices above or below a diagonal.
func (r *reader) triangle() value {
	c, upper, diagonal := r.numbers(0), r.flag("upper", 1), int(r.number("k", 1, 0))
	if len(c.Shape) < 2 {
		return r.refused("want matrices, got shape %v", c.Shape)
	}
	rows, columns := c.Shape[len(c.Shape)-2], c.Shape[len(c.Shape)-1]
	kept := c.Map(unchanged)
	for i := range kept.Values {
		above := i%columns - i/columns%rows
		if upper && above < diagonal || !upper && above > diagonal {
			kept.Values[i] = 0
		}
	}
	return value{Constant: kept}
}

// scatter replaces parts of a constant, as an assignment to a slice does in PyTorch.
func (r *reader) scatter() value {
	r.choice("reduction", "none")
	c, indices, updates := r.numbers(0).Map(unchanged), r.numbers(1), r.numbers(2)
	depth := append([]int{0}, indices.Shape...)[len(indices.Shape)]
	if depth < 1 || depth > len(c.Shape) ||
		len(indices.Values)/depth*shapes.Size(c.Shape[depth:]) != len(updates.Values) {
		return r.refused("indices of shape %v do not put shape %v into %v", indices.Shape, updates.Shape, c.Shape)
	}
	rest, size := updates.Values, shapes.Size(c.Shape[depth:])
	for index := range slices.Chunk(indices.Ints(), depth) {
		at := 0
		for axis, i := range index {
			n := c.Shape[axis]
			if i < -n || i >= n {
				return r.refused("the index %v is outside shape %v", index, c.Shape)
			}
			at = at*n + (i+n)%n
		}
		rest = rest[copy(c.Values[at*size:][:size], rest):]
	}
	return value{Constant: c}
}
