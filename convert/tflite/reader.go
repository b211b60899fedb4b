package tflite

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A reader turns the nodes of a file into layers. It keeps its first error, and
// its methods return usable tensors even then. Shapes are checked at the end,
// by the model's Validate.
type reader struct {
	integer.Builder
	tensors   map[*dataflow.Value]*integer.Tensor
	made      map[*integer.Tensor]*integer.Layer
	forms     *forms
	lookUps   map[*dataflow.Value]lookUp
	producers map[*dataflow.Value]*dataflow.Node // of int32 tensors
	// The steps of an unrolled recurrent layer share their tables.
	tables    map[*int32][2]int32 // the least and the greatest code of each
	functions map[tabulation]*integer.Table
	derived   map[derivation][]int32
	islands   map[*dataflow.Value]island
	name      string // of the layers being added
	budget    int    // bytes, since a short file can describe a vast model
	err       error
}

// ok notes err and reports whether all is well so far.
func (r *reader) ok(err error) bool {
	r.err = cmp.Or(r.err, err)
	return r.err == nil
}

func (r *reader) fail(format string, args ...any) { r.ok(fmt.Errorf(format, args...)) }

// spend reports whether the reader may go on and allocate so many bytes.
func (r *reader) spend(bytes int) bool {
	r.budget -= bytes
	if r.budget < 0 {
		return r.ok(errors.New("the model is too large for the size of its file"))
	}
	return r.err == nil
}

// describe returns a new tensor with the shape and format of v, and all the
// codes of its type.
func (r *reader) describe(v *dataflow.Value) *integer.Tensor {
	if v.Type == schema.Int32 && v.Data == nil {
		return indices(v)
	}
	t := &integer.Tensor{Shape: v.Sample(), Format: quantizers.Format{Scale: 1}}
	if v.Type == schema.Int16 {
		t.Type = integer.Int16
	}
	t.Min, t.Max = t.Type.Limits()
	if !slices.Contains([]schema.Type{schema.Int8, schema.Uint8, schema.Int16}, v.Type) || len(v.Scale) != 1 ||
		len(v.Zero) != 1 {
		r.fail("tensor %q: want int8, uint8 or int16 with one scale, got %v with %d", v.Name, v.Type, len(v.Scale))
		return t
	}
	scale, zero := v.Scale[0], v.Zero[0]-128*int64(count(v.Type == schema.Uint8))
	if !(scale > 0 && scale <= math.MaxFloat32) || zero < int64(t.Min) || zero > int64(t.Max) {
		r.fail("tensor %q: want a positive scale and a zero point in its type, got %v and %d", v.Name, scale, v.Zero[0])
		return t
	}
	t.Scale, t.Zero = scale, int32(zero)
	return t
}

// result describes a node's output, within the limits of its fused activation.
func (r *reader) result(n *dataflow.Node) *integer.Tensor {
	if n.Activation < schema.FusedNone || n.Activation > schema.FusedRelu6 {
		r.fail("cannot fuse activation %d", n.Activation)
	}
	y := r.describe(n.Outputs[0])
	y.Format = activated(y, n.Activation)
	return y
}

// operand returns the tensor that holds v.
func (r *reader) operand(v *dataflow.Value) *integer.Tensor {
	if v == nil {
		r.fail("an operand is missing")
		v = new(dataflow.Value)
	}
	if t, ok := r.tensors[v]; ok {
		return t
	}
	t := r.describe(v)
	if r.spend(4 * len(v.Data)) {
		t.Name, t.Constant = v.Name, convert[int32](v.Integers())
	}
	if len(t.Constant) == 0 {
		r.fail("tensor %q is used before it is computed", v.Name)
		return t
	}
	t.Min, t.Max = slices.Min(t.Constant), slices.Max(t.Constant)
	r.tensors[v] = t
	return t
}

// aligned returns the codes of v unchanged, under the scale and zero point of
// to. Kernels that only move or compare codes ignore a difference.
func (r *reader) aligned(v, to *dataflow.Value) *integer.Tensor {
	x, y := r.operand(v), r.describe(to)
	if x.Type != y.Type {
		r.fail("want %v input, got %v", y.Type, x.Type)
	}
	if x.Scale == y.Scale && x.Zero == y.Zero {
		return x
	}
	return r.mapped(y.Like(x.Shape), x, func(v int64) int64 { return v + int64(x.Zero-y.Zero) })
}

// layer appends a layer and returns its output.
func (r *reader) layer(op integer.Op, y *integer.Tensor, inputs ...*integer.Tensor) *integer.Tensor {
	cost := 512
	switch op := op.(type) { // these may be shared, but each use is checked anew
	case *integer.Table:
		cost += len(op.Codes) / 8
	case *integer.Dense:
		cost += len(op.Codes) / 8
	}
	y.Name = r.name
	if r.spend(cost) {
		r.Add(cmp.Or(r.name, fmt.Sprint("layer_", len(r.Model.Layers))), op, y, inputs...) // a tensor need have no name
		r.made[y] = r.Model.Layers[len(r.Model.Layers)-1]
	}
	return y
}

// mapped fills y with f of x, both less their zero points.
func (r *reader) mapped(y, x *integer.Tensor, f func(v int64) int64) *integer.Tensor {
	if x.Type == integer.Int32 {
		r.fail("want codes, got the int32 %q", x.Name)
		return y.Like(x.Shape)
	}
	return r.table(y, x, tabulate("", y, x, f))
}

func (r *reader) table(y, x *integer.Tensor, t *integer.Table) *integer.Tensor {
	ends, seen := r.tables[&t.Codes[0]]
	if !seen {
		r.spend(4 * len(t.Codes))
		ends = [2]int32{slices.Min(t.Codes), slices.Max(t.Codes)}
		r.tables[&t.Codes[0]] = ends
	}
	y.Shape, y.Min, y.Max = x.Shape, ends[0], ends[1]
	return r.layer(t, y, x)
}

// view returns x in the given shape.
func (r *reader) view(x *integer.Tensor, shape ...int) *integer.Tensor {
	y := x.Like(shape)
	switch {
	case slices.Equal(x.Shape, shape):
		return x
	case y.Size() != x.Size() || len(shape) == 0:
		r.fail("cannot reshape %v to %v", x.Shape, shape)
		return y
	case x.Constant != nil:
		y.Name, y.Constant = x.Name, x.Constant
		return y
	}
	source := r.unshaped(x)
	if source != x {
		return r.view(source, shape...)
	}
	return r.layer(&integer.Reshape{}, y, x)
}

// define makes y, in the right shape, the tensor that holds v.
func (r *reader) define(v *dataflow.Value, y *integer.Tensor) {
	r.tensors[v] = r.view(y, v.Sample()...)
}
