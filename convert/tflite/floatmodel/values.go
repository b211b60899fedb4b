package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/x448/float16"
)

// define makes y, in the shape that the file stores, the value of v.
func (r *reader) define(v *dataflow.Value, y value) {
	if r.Err() != nil {
		return
	}
	if r.dealt[v] != nil {
		v.Shape = r.Shape(y)
	} else if v.Loose() {
		r.OK(v.Settle(r.Shape(y)))
	}
	y = r.Reshape(r.Evaluate(y), v.Shape)
	switch {
	case r.Err() != nil:
	case y.Constant != nil:
		share(v, y.Constant)
	case slices.Contains(r.graph.Outputs, v):
		y = r.Named(v.Name, y)
	default:
		r.Rename(v.Name, y)
	}
	r.values[v] = y
}

// share gives v the data of a constant of integers, for the nodes that take it as a setting.
func share(v *dataflow.Value, c *importer.Constant) {
	if v.Type != schema.Int32 && v.Type != schema.Int64 {
		return
	}
	var integers []int32
	for _, i := range c.Ints() {
		integers = append(integers, int32(i))
	}
	v.Type, v.Data = schema.Int32, schema.Bytes(integers)
}

// operand returns the value of v, whether it is constant or not.
func (r *reader) operand(v *dataflow.Value) value {
	x, ok := r.values[v]
	if !ok {
		x = r.decode(v)
	}
	if x.Constant != nil && !r.Spend(len(x.Constant.Values)) {
		return importer.Placeholder()
	}
	return x
}

func (r *reader) decode(v *dataflow.Value) value {
	if v == nil || v.Data == nil {
		r.Fail("want an operand that depends on the model's inputs, or a constant")
	}
	if r.Err() != nil {
		return importer.Placeholder()
	}
	c := &importer.Constant{Shape: v.Shape}
	switch v.Type {
	case schema.Float32:
		c.Values = schema.Numbers[float32](v.Data)
	case schema.Float16:
		for _, bits := range schema.Numbers[uint16](v.Data) {
			c.Values = append(c.Values, float16.Frombits(bits).Float32())
		}
	case schema.Bool:
		for _, truth := range v.Data {
			c.Values = append(c.Values, float32(min(truth, 1)))
		}
	default:
		for _, i := range v.Integers() {
			c.Values, c.Whole = append(c.Values, float32(i)), true
		}
	}
	return value{Constant: c}
}

// tensor returns the value of v, which must depend on the model's inputs unless no operand of the node does.
func (r *reader) tensor(v *dataflow.Value) value { return r.computed(r.operand(v)) }

func (r *reader) computed(x value) value {
	switch {
	case x.Computed():
		return x
	case r.ofConstants:
		return r.StandIn(x.Constant)
	}
	r.Fail("want an operand that depends on the model's inputs")
	return importer.Placeholder()
}

// constant returns the value of v, which has no elements if v is nil.
func (r *reader) constant(v *dataflow.Value) *importer.Constant {
	if v == nil {
		return new(importer.Constant)
	}
	c := r.operand(v).Constant
	if c == nil {
		r.Fail("want %q to be a constant", v.Name)
		return new(importer.Constant)
	}
	return c
}
