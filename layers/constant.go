package layers

import (
	"reflect"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&Rescaling{}) }

// A Constant is a number, or slices of numbers nested to any depth. It is
// broadcast as in NumPy.
type Constant any

// flatten returns the shape and the elements of a constant.
func flatten(c Constant) (shape []int, values []float32, ok bool) {
	switch v := reflect.ValueOf(c); {
	case v.CanFloat():
		return nil, []float32{float32(v.Float())}, true
	case v.CanInt():
		return nil, []float32{float32(v.Int())}, true
	case v.Kind() == reflect.Slice && v.Len() > 0:
		for i := range v.Len() {
			inner, some, ok := flatten(v.Index(i).Interface())
			if !ok || i > 0 && !slices.Equal(inner, shape) {
				return nil, nil, false
			}
			shape, values = inner, append(values, some...)
		}
		return append([]int{v.Len()}, shape...), values, true
	}
	return nil, nil, false
}

// align gives shape a rank, by adding or dropping leading axes of length 1.
func align(shape []int, rank int) []int {
	for len(shape) > rank && shape[0] == 1 {
		shape = shape[1:]
	}
	return append(slices.Repeat([]int{1}, max(rank-len(shape), 0)), shape...)
}

// constant returns c, broadcast to a shape, as a weight that is no variable.
func (b *Builder) constant(name string, c Constant, shape []int) *graph.Param {
	own, values, ok := flatten(c)
	own = align(own, len(shape))
	if len(values) == shapes.Size(shape) {
		own = shape
	}
	if both, err := shapes.Broadcast(own, shape); !ok || err != nil || !slices.Equal(both, shape) {
		b.Errorf("want numbers that fit shape %v as the %s, got %s", shape, name, brief(c))
	}
	if !b.reserveConstants(shapes.Size(shape)) {
		return nil
	}
	p := &graph.Param{Name: b.prefix + "/" + name, Shape: shape, Data: make([]float32, shapes.Size(shape)), Frozen: true}
	shapes.Move(p.Data, values, shapes.Stretch(own, shape), 0)
	return p
}

// reserveConstants counts n more constants against the limit, and reports whether building can go on.
func (b *Builder) reserveConstants(n int) bool {
	b.constants += min(n, maxConstants+1)
	if b.constants > maxConstants {
		b.Errorf("the model is past the limit of %d constant scales, offsets and positions", maxConstants)
	}
	return !b.Failed()
}

// Rescaling computes x × Scale + Offset.
type Rescaling struct {
	Base
	Scale  Constant `keras:"scale,default=1"`
	Offset Constant `keras:"offset,default=0"`
}

// Emit implements [Layer].
func (l *Rescaling) Emit(b *Builder, x *Value) *Value { return b.rescale(x, l.Scale, l.Offset) }

func (b *Builder) rescale(x *Value, scale, offset Constant) *Value {
	// The constants span the last axis and any other along which they vary.
	shape := align([]int{x.Channels()}, len(x.Shape))
	for _, c := range []Constant{scale, offset} {
		own, _, _ := flatten(c)
		both, err := shapes.Broadcast(align(own, len(shape)), x.Shape)
		if err != nil || !slices.Equal(both, x.Shape) {
			return b.Errorf("a constant of shape %v does not fit shape %v", own, x.Shape)
		}
		shape, _ = shapes.Broadcast(align(own, len(shape)), shape)
	}
	op := graph.Norm{Gamma: b.constant("scale", scale, shape), Beta: b.constant("offset", offset, shape)}
	return b.along(x, varying(shape, x.Shape), func(x *Value) *Value { return b.apply(op, x) })
}

// integers reads a whole number, or a list of them.
func integers(value any) (all []int, ok bool) {
	switch value := value.(type) {
	case int:
		return []int{value}, true
	case []int:
		return value, true
	case float64:
		return []int{int(value)}, value == float64(int32(value))
	case []any:
		for _, item := range value {
			one, ok := integers(item)
			if !ok || len(one) != 1 {
				return nil, false
			}
			all = append(all, one[0])
		}
		return all, true
	}
	return nil, false
}
