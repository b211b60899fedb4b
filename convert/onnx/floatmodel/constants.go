package floatmodel

import (
	"math"
	"slices"

	"github.com/x448/float16"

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
	case r.has("value_float"):
		c.Values = []float32{r.float("value_float", 0)}
	case r.has("value_floats"):
		raw := r.attribute("value_floats", wire.KindFloats).Packed(wire.AttributeFloats)
		c.Values = encodings[wire.Float].decodeAll(raw)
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
	return value{Constant: c}
}

func (r *reader) shape() value {
	shape := r.Shape(r.operand(0))
	part := newRange(r.int("start", 0), r.int("end", len(shape)), 1, len(shape))
	return value{Constant: importer.Integers([]int{part.N}, shape[part.Start:][:part.N])}
}

// constantOfShape reads a constant of one number, such as the zeros among the sizes of a padding.
func (r *reader) constantOfShape() value {
	shape, fill := r.constant(0).Ints(), &importer.Constant{Values: []float32{0}}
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

func unchanged(v float32) float32 { return v }
func truncated(v float32) float32 { return float32(math.Trunc(float64(v))) }

var casts = map[wire.DataType]func(float32) float32{
	wire.Float:   unchanged,
	wire.Double:  unchanged,
	wire.Float16: func(v float32) float32 { return float16.Fromfloat32(v).Float32() },
	wire.Int32:   truncated,
	wire.Int64:   truncated,
	wire.Bool:    func(v float32) float32 { return min(float32(math.Ceil(math.Abs(float64(v)))), 1) },
}

func (r *reader) cast() value {
	r.irrelevant("saturate", "round_mode") // which are for floats of 8 bits
	x, to := r.operand(0), wire.DataType(r.int("to", 0))
	switch {
	case x.Computed() && to == wire.Float:
		return x
	case x.Computed():
		return r.refused("want a cast to float32, got one to type %d", to)
	case casts[to] == nil:
		return r.refused("cannot cast a constant to type %d", to)
	}
	c := x.Constant.Map(casts[to])
	c.Whole = isInteger(to)
	return value{Constant: c}
}
