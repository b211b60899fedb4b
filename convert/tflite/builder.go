package tflite

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A builder collects the tensors and operators of a file. Its methods take the
// destination first.
type builder struct {
	model schema.Model
	graph schema.Graph
	index map[*integer.Tensor]int32
	// target is the model's. On portable LiteRT has to agree, micro packs weights,
	// and ethos-u prefers what the NPU runs to what every processor does.
	target string
	// reshaped has the tensor whose codes each result of a RESHAPE holds.
	reshaped  map[int32]int32
	made      map[*integer.Tensor]*integer.Layer
	variables []*variable
}

var fileTypes = [...]schema.Type{integer.Int8: schema.Int8, integer.Int16: schema.Int16, integer.Int32: schema.Int32}

func (b *builder) add(t schema.Tensor) int32 {
	b.graph.Tensors = append(b.graph.Tensors, t)
	return int32(len(b.graph.Tensors) - 1)
}

// constant adds t with its data, a slice of sized numbers.
func (b *builder) constant(t schema.Tensor, data any) int32 {
	t.Buffer = int32(len(b.model.Buffers))
	b.model.Buffers = append(b.model.Buffers, schema.Buffer{Data: schema.Bytes(data)})
	return b.add(t)
}

// vector adds an operator's integer arguments.
func (b *builder) vector(values ...int32) int32 {
	return b.constant(schema.Tensor{Shape: []int32{int32(len(values))}, Type: schema.Int32}, values)
}

// tensor returns the index of t, adding it when it is first seen.
func (b *builder) tensor(t *integer.Tensor) int32 {
	if _, ok := b.index[t]; !ok {
		described := schema.Tensor{
			Name: t.Name, Shape: fileShape(t.Shape), Type: fileTypes[t.Type], Quantization: affine(t.Format),
		}
		if t.Type == integer.Int32 {
			described.Quantization = schema.Quantization{}
		}
		if t.Constant != nil {
			b.index[t] = b.codes(described, t.Constant)
		} else {
			b.index[t] = b.add(described)
		}
	}
	return b.index[t]
}

// codes adds a constant.
func (b *builder) codes(t schema.Tensor, codes []int32) int32 {
	switch t.Type {
	case schema.Int8:
		return b.constant(t, convert[int8](codes))
	case schema.Int16:
		return b.constant(t, convert[int16](codes))
	}
	return b.constant(t, codes)
}

// scalar adds one code of t's kind.
func (b *builder) scalar(t *integer.Tensor, code int32) int32 {
	one := schema.Tensor{Shape: []int32{1}, Type: fileTypes[t.Type], Quantization: affine(t.Format)}
	return b.codes(one, []int32{code})
}

// emit adds an operator. A file declares one version of each, the highest.
func (b *builder) emit(op schema.Builtin, version int32, o schema.Options, output int32, inputs ...int32) {
	i := slices.IndexFunc(b.model.Codes, func(c schema.OperatorCode) bool { return c.Builtin == op })
	if i < 0 {
		i = len(b.model.Codes)
		b.model.Codes = append(b.model.Codes, schema.OperatorCode{Builtin: op, ShortBuiltin: int8(min(op, math.MaxInt8))})
	}
	b.model.Codes[i].Version = max(b.model.Codes[i].Version, version)
	b.graph.Operators = append(b.graph.Operators, schema.Operator{
		Code: int32(i), Inputs: inputs, Outputs: []int32{output}, Options: o,
	})
}

// version picks an operator's version by the type of t.
func version(t *integer.Tensor, forInt8, forInt16 int32) int32 {
	if t.Type == integer.Int8 {
		return forInt8
	}
	return forInt16
}

// fused has compute fill y with the activation that comes nearest to y's
// limits, and clamps the rest of the way.
func (b *builder) fused(y *integer.Tensor, compute func(y *integer.Tensor, a schema.Activation)) {
	best, fewest := schema.FusedNone, math.MaxInt
	for _, a := range []schema.Activation{schema.FusedNone, schema.FusedRelu, schema.FusedRelu6, schema.FusedRelu1} {
		f := activated(y, a)
		clamps := count(f.Min < y.Min) + count(f.Max > y.Max)
		if f.Min <= y.Min && f.Max >= y.Max && clamps < fewest {
			best, fewest = a, clamps
		}
	}
	f := activated(y, best)
	b.clamped(y, f.Min, f.Max, func(y *integer.Tensor) { compute(y, best) })
}

// clamped fills y with the codes from lo to hi that compute gives, saturated.
func (b *builder) clamped(y *integer.Tensor, lo, hi int32, compute func(y *integer.Tensor)) {
	loose := y.Like(y.Shape)
	op, bound := schema.Maximum, y.Min
	switch {
	case lo < y.Min:
		loose.Min = lo
	case hi > y.Max:
		loose.Max, op, bound = hi, schema.Minimum, y.Max
	default:
		compute(y)
		return
	}
	b.clamped(loose, lo, hi, compute)
	limit := y.Like([]int{1})
	limit.Constant = []int32{bound}
	b.compare(y, loose, limit, op)
}

// clamp fills y with the codes of x, saturated.
func (b *builder) clamp(y, x *integer.Tensor) {
	b.clamped(y, x.Min, x.Max, func(loose *integer.Tensor) {
		b.reshape(loose, x)
	})
}

// floats returns a tensor of float32, which holds every int16 and every index exactly.
func (b *builder) floats(shape []int) *integer.Tensor {
	t := plain(shape)
	b.index[t] = b.add(schema.Tensor{Shape: fileShape(shape), Type: schema.Float32})
	return t
}

// moved has an operator that only moves or compares codes fill y. Not every
// runtime has it for more than a byte, so such codes pass through float32.
func (b *builder) moved(y *integer.Tensor, emit func(y int32, operands ...int32), operands ...*integer.Tensor) {
	direct := y.Type == integer.Int8 || y.Type == integer.Int16 && b.target == npuTarget
	var inputs []int32
	for _, x := range operands {
		if !direct {
			x = b.cast(b.floats(x.Shape), x)
		}
		inputs = append(inputs, b.tensor(x))
	}
	if direct {
		emit(b.tensor(y), inputs...)
		return
	}
	result := b.floats(y.Shape)
	emit(b.tensor(result), inputs...)
	b.cast(y, result)
}

func affine(f quantizers.Format) schema.Quantization {
	return schema.Quantization{Scale: []float32{f.Scale}, Zero: []int64{int64(f.Zero)}}
}

func batched(shape []int) []int32 { return append([]int32{1}, convert[int32](shape)...) }

// lead returns how many axes come before those of a shape in the file: the
// batch, unless that would be a fifth.
func lead(shape []int) int { return count(len(shape) != maxAxes) }

func fileShape(shape []int) []int32 { return batched(shape)[1-lead(shape):] }

type integral interface {
	int | int8 | uint8 | int16 | int32 | int64
}

func convert[To, From integral](src []From) []To {
	dst := make([]To, len(src))
	for i, v := range src {
		dst[i] = To(v)
	}
	return dst
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
