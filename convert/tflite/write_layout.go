package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// source returns the tensor of which t is a reshaped copy, or else t.
func (b *builder) source(t *integer.Tensor) int32 {
	if source, ok := b.reshaped[b.tensor(t)]; ok {
		return source
	}
	return b.tensor(t)
}

// reshape fills y with the codes of x. A RESHAPE copies, so none follows another,
// and a y that is new to the file takes the place of a tensor of its shape.
func (b *builder) reshape(y, x *integer.Tensor) {
	if _, ok := b.index[y]; !ok {
		for _, same := range []int32{b.source(x), b.tensor(x)} {
			if slices.Equal(b.graph.Tensors[same].Shape, fileShape(y.Shape)) {
				b.index[y] = same
				return
			}
		}
	}
	b.reshaped[b.tensor(y)] = b.source(x)
	b.emit(schema.Reshape, 1, schema.Options{}, b.tensor(y), b.source(x), b.vector(b.graph.Tensors[b.tensor(y)].Shape...))
}

// view returns x in the given shape.
func (b *builder) view(x *integer.Tensor, shape ...int) *integer.Tensor {
	y := x.Like(shape)
	y.Constant = x.Constant
	if y.Constant == nil {
		b.reshape(y, x)
	}
	return y
}

func (b *builder) pad(y, x *integer.Tensor, amounts [][2]int, fill int32) {
	flat := make([]int32, 2*lead(x.Shape))
	for _, a := range amounts {
		flat = append(flat, int32(a[0]), int32(a[1]))
	}
	op := schema.Pad
	inputs := []int32{
		b.tensor(x), b.constant(schema.Tensor{Shape: []int32{int32(len(flat) / 2), 2}, Type: schema.Int32}, flat),
	}
	if fill != x.Zero {
		op, inputs = schema.PadV2, append(inputs, b.scalar(x, fill))
	}
	b.emit(op, version(x, 2, 3), schema.Options{}, b.tensor(y), inputs...)
}

func (b *builder) transpose(y, x *integer.Tensor, order []int) {
	if slices.IsSorted(slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return x.Shape[axis] == 1 })) {
		b.reshape(y, x)
		return
	}
	axes := make([]int32, lead(x.Shape))
	for _, axis := range order {
		axes = append(axes, int32(axis+lead(x.Shape)))
	}
	b.moved(y, func(result int32, operands ...int32) {
		b.emit(schema.Transpose, version(x, 2, 5), schema.Options{}, result, operands[0], b.vector(axes...))
	}, x)
}

// maxParts is the most that TFLite Micro concatenates at once.
const maxParts = 10

func (b *builder) concat(y *integer.Tensor, parts []*integer.Tensor, axis int) {
	if len(parts) > maxParts {
		var groups []*integer.Tensor
		for group := range slices.Chunk(parts, maxParts) {
			length := 0
			for _, part := range group {
				length += part.Shape[axis]
			}
			groups = append(groups, y.Like(with(y.Shape, axis, length)))
			b.concat(groups[len(groups)-1], group, axis)
		}
		b.concat(y, groups, axis)
		return
	}
	if len(parts) == 1 {
		b.reshape(y, parts[0])
		return
	}
	var inputs []int32
	for _, part := range parts {
		inputs = append(inputs, b.tensor(part))
	}
	o := schema.Options{Kind: schema.ConcatOptions, Axis: int32(axis + lead(y.Shape))}
	b.emit(schema.Concatenation, version(y, 2, 3), o, b.tensor(y), inputs...)
}

// split cuts the channels of an image into n equal parts.
func (b *builder) split(x *integer.Tensor, n int) (parts []*integer.Tensor) {
	if n == 1 {
		return []*integer.Tensor{x}
	}
	var outputs []int32
	for i := range n {
		parts = append(parts, x.Like(with(x.Shape, 2, x.Channels()/n)))
		outputs = append(outputs, b.tensor(parts[i]))
	}
	options := schema.Options{Kind: schema.SplitOptions, Count: int32(n)}
	b.emit(schema.Split, version(x, 2, 3), options, 0, b.vector(3), b.tensor(x))
	b.graph.Operators[len(b.graph.Operators)-1].Outputs = outputs
	return parts
}

// with returns the shape with another length on one axis.
func with(shape []int, axis, length int) []int {
	shape = slices.Clone(shape)
	shape[axis] = length
	return shape
}
