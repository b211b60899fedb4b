package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

// enlarged writes a RESIZE_NEAREST_NEIGHBOR, and reports so, if op upsamples a
// sequence, or completes the upsampling of an image.
func (b *builder) enlarged(y, x *integer.Tensor, op *integer.Take) bool {
	upsampling := func(op integer.Op, x *integer.Tensor) bool {
		take, ok := op.(*integer.Take)
		return ok && take.Axis < len(x.Shape)-1 && repeats(take.Indices, x.Shape[take.Axis]) > 1
	}
	if x.Type == integer.Int32 || len(x.Shape) > 3 || !upsampling(op, x) {
		return false
	}
	before := b.made[x]
	if before != nil && upsampling(before.Op, before.Inputs[0]) {
		x = before.Inputs[0]
	}
	image := b.image(x)
	result := y.Like(slices.Concat([]int{1}, y.Shape)[len(y.Shape)-2:])
	if !enlarges(result.Shape, image.Shape) {
		return false
	}
	// Half-pixel centres keep each source clear of float32 rounding.
	o := schema.Options{Kind: schema.NearestOptions, HalfPixel: true}
	result.Name = y.Name
	size := convert[int32](result.Shape[:2])
	b.emit(schema.ResizeNearestNeighbor, version(x, 3, 4), o, b.tensor(result), b.tensor(image), b.vector(size...))
	b.reshape(y, result)
	return true
}

func (b *builder) take(y, x *integer.Tensor, axis int, indices []int) {
	switch times := repeats(indices, x.Shape[axis]); {
	case times == 1:
		b.reshape(y, x)
	case b.progression(indices) == len(indices):
		b.slice(y, x, axis, indices)
	case times > 1:
		rows := b.view(x, shapes.Size(x.Shape[:axis+1]), shapes.Size(x.Shape[axis+1:]))
		joined := y.Like(with(rows.Shape, 1, times*rows.Shape[1]))
		b.concat(joined, slices.Repeat([]*integer.Tensor{rows}, times), 1)
		b.reshape(y, joined)
	case x.Type == integer.Int8 && b.target != npuTarget: // TFLite Micro gathers only bytes, and the NPU nothing
		o := schema.Options{Kind: schema.GatherOptions, Axis: int32(axis + lead(x.Shape))}
		b.emit(schema.Gather, 2, o, b.tensor(y), b.tensor(x), b.vector(convert[int32](indices)...))
	default:
		var parts []*integer.Tensor
		for len(indices) > 0 {
			n := b.progression(indices)
			parts, indices = append(parts, b.part(x, axis, indices[:n])), indices[n:]
		}
		b.concat(y, parts, axis)
	}
}

// part returns some positions of an axis of x.
func (b *builder) part(x *integer.Tensor, axis int, indices []int) *integer.Tensor {
	y := x.Like(with(x.Shape, axis, len(indices)))
	b.take(y, x, axis, indices)
	return y
}

// progression returns how many of the first indices make a strided slice.
func (b *builder) progression(indices []int) int {
	if len(indices) == 1 || indices[1] == indices[0] || indices[1] < indices[0] && b.target == npuTarget {
		return 1
	}
	n := 2
	for n < len(indices) && indices[n]-indices[n-1] == indices[1]-indices[0] {
		n++
	}
	return n
}

// repeats returns how often the indices have each of n positions in turn, or 0 if they are others.
func repeats(indices []int, n int) int {
	for i, index := range indices {
		if len(indices)%n != 0 || index != i/(len(indices)/n) {
			return 0
		}
	}
	return len(indices) / n
}

func (b *builder) slice(y, x *integer.Tensor, axis int, indices []int) {
	first, last, stride := int32(indices[0]), int32(indices[len(indices)-1]), int32(1)
	if len(indices) > 1 {
		stride = int32(indices[1]) - first
	}
	// The NPU skips only the rows and the columns of an image.
	if b.target == npuTarget && stride > 1 && (len(x.Shape) != 3 || axis == 2) {
		rows := b.view(x, shapes.Size(x.Shape[:axis]), x.Shape[axis], shapes.Size(x.Shape[axis+1:]))
		b.reshape(y, b.part(rows, 1, indices))
		return
	}
	end, o := fileShape(x.Shape), schema.Options{Kind: schema.SliceOptions}
	begin, strides := make([]int32, len(end)), slices.Repeat([]int32{1}, len(end))
	axis += lead(x.Shape)
	begin[axis], end[axis], strides[axis] = first, last+1, stride
	if last < first {
		// An end of −1 would mean the last position.
		end[axis], o.EndMask = max(last-1, 0), int32(count(last == 0))<<axis
	}
	b.emit(schema.StridedSlice, 2, o, b.tensor(y), b.tensor(x), b.vector(begin...),
		b.vector(end...), b.vector(strides...))
}
