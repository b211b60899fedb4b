package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
)

func (b *builder) reshape(y, x *integer.Tensor) {
	b.emit(schema.Reshape, 1, schema.Options{}, b.tensor(y), b.tensor(x), b.vector(batched(y.Shape)...))
}

// layoutVersion is 2 for int8, 3 for int16 and 4 for five axes, as is common.
func layoutVersion(t *integer.Tensor) int32 {
	if len(t.Shape) == maxAxes {
		return 4
	}
	return version(t, 2, 3)
}

func (b *builder) pad(y, x *integer.Tensor, amounts [][2]int, fill int32) {
	flat := []int32{0, 0}
	for _, a := range amounts {
		flat = append(flat, int32(a[0]), int32(a[1]))
	}
	op, inputs := schema.Pad, []int32{b.tensor(x), b.constant(schema.Tensor{Shape: []int32{int32(len(flat) / 2), 2}, Type: schema.Int32}, flat)}
	if fill != x.Zero {
		op, inputs = schema.PadV2, append(inputs, b.scalar(x, fill))
	}
	b.emit(op, layoutVersion(x), schema.Options{}, b.tensor(y), inputs...)
}

func (b *builder) transpose(y, x *integer.Tensor, order []int) {
	axes := []int32{0}
	for _, axis := range order {
		axes = append(axes, int32(axis+1))
	}
	b.emit(schema.Transpose, version(x, layoutVersion(x), 5), schema.Options{}, b.tensor(y), b.tensor(x), b.vector(axes...))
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
			groups = append(groups, like(y, with(y.Shape, axis, length)))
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
	b.emit(schema.Concatenation, version(y, 2, 3), schema.Options{Kind: schema.ConcatOptions, Axis: int32(axis + 1)}, b.tensor(y), inputs...)
}

func (b *builder) take(y, x *integer.Tensor, axis int, indices []int) {
	switch {
	case progression(indices) == len(indices):
		b.slice(y, x, axis, indices)
	case x.Type != integer.Int32 && len(x.Shape) == 3 && axis < 2 && upsamples(indices, x.Shape[axis]):
		// Half-pixel centres keep each source clear of float32 rounding.
		o := schema.Options{Kind: schema.NearestOptions, HalfPixel: true}
		b.emit(schema.ResizeNearestNeighbor, version(x, 3, 4), o, b.tensor(y), b.tensor(x), b.vector(convert[int32](y.Shape[:2])...))
	case x.Type == integer.Int8:
		o := schema.Options{Kind: schema.GatherOptions, Axis: int32(axis + 1)}
		b.emit(schema.Gather, 2, o, b.tensor(y), b.tensor(x), b.vector(convert[int32](indices)...))
	default: // TFLite Micro gathers no int16.
		var parts []*integer.Tensor
		for len(indices) > 0 {
			n := progression(indices)
			part := like(x, with(x.Shape, axis, n))
			b.slice(part, x, axis, indices[:n])
			parts, indices = append(parts, part), indices[n:]
		}
		b.concat(y, parts, axis)
	}
}

// progression returns how many of the first indices make a strided slice.
func progression(indices []int) int {
	n := 1
	for n < len(indices) && indices[1] != indices[0] && indices[n]-indices[n-1] == indices[1]-indices[0] {
		n++
	}
	return n
}

// upsamples reports whether the indices repeat each of n positions alike.
func upsamples(indices []int, n int) bool {
	for i, index := range indices {
		if len(indices)%n != 0 || index != i/(len(indices)/n) {
			return false
		}
	}
	return true
}

func (b *builder) slice(y, x *integer.Tensor, axis int, indices []int) {
	if len(x.Shape) == maxAxes { // TFLite Micro slices only three beside the batch
		shape := []int{kernel.Size(x.Shape[:axis]), x.Shape[axis], kernel.Size(x.Shape[axis+1:])}
		whole, part := like(x, shape), like(y, with(shape, 1, len(indices)))
		b.reshape(whole, x)
		b.slice(part, whole, 1, indices)
		b.reshape(y, part)
		return
	}
	end := batched(x.Shape)
	begin, strides := make([]int32, len(end)), slices.Repeat([]int32{1}, len(end))
	first, last, o := int32(indices[0]), int32(indices[len(indices)-1]), schema.Options{Kind: schema.SliceOptions}
	axis++
	begin[axis], end[axis] = first, last+1
	if len(indices) > 1 {
		strides[axis] = int32(indices[1]) - first
	}
	if last < first {
		// An end of −1 would mean the last position.
		end[axis], o.EndMask = max(last-1, 0), int32(count(last == 0))<<axis
	}
	b.emit(schema.StridedSlice, 2, o, b.tensor(y), b.tensor(x), b.vector(begin...), b.vector(end...), b.vector(strides...))
}

// with returns the shape with another length on one axis.
func with(shape []int, axis, length int) []int {
	shape = slices.Clone(shape)
	shape[axis] = length
	return shape
}
