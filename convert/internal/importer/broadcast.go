package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// Expand broadcasts x, which may be a constant, with a shape. A constant stays one
// for all the samples of an open batch.
func (b *Builder) Expand(x Value, shape []int) Value {
	if len(shape) > 0 && shape[0] == OpenBatch && b.Batch == OpenBatch {
		shape = append([]int{1}, shape[1:]...)
	}
	if shapes.Check(shape) != nil || len(shape) > MaxRank+1 {
		b.Fail("cannot broadcast to shape %s", Text(shape))
		return x
	}
	if x.Computed() {
		return b.stretched(x, shape)
	}
	if !b.Spend(shapes.Size(shape)) {
		return x
	}
	zeros := &Constant{Shape: shape, Values: make([]float32, shapes.Size(shape))}
	return Value{Constant: b.Fold(func(v []float32) float32 { return v[1] }, zeros, x.Constant)}
}

// stretched broadcasts a tensor with the shape of a constant.
func (b *Builder) stretched(x Value, shape []int) Value {
	x = b.raised(x, len(shape))
	sample := Raise(shape, b.Rank(x))
	if !x.unbatched && sample[0] != 1 && b.Batch == 1 {
		x = b.unbatch(x)
	}
	if !x.unbatched && sample[0] == 1 {
		sample = sample[1:]
	}
	both, err := shapes.Broadcast(sample, x.shape)
	if err != nil || shapes.Check(both) != nil {
		b.Fail("want a constant that is the same for each sample and broadcasts with shape %s, got shape %v",
			b.shapeText(x), shape)
		return x
	}
	return b.repeated(x, both)
}

// repeated tiles the samples of x to a shape, each of whose sizes is a multiple of theirs.
func (b *Builder) repeated(x Value, shape []int) Value {
	if slices.Equal(x.shape, shape) || b.err != nil {
		return x
	}
	repeats := slices.Repeat([]any{1.0}, len(shape)+1)
	for axis, n := range shape {
		repeats[x.stored(axis)] = float64(n / x.shape[axis])
	}
	y := b.arrange(operation("Tile", map[string]any{"repeats": repeats}), x).shaped(shape)
	if _, ok := x.fact.(*spread); ok { // which the norm would have broadcast anyway
		y.fact = x.fact
	}
	return y
}

// Tile repeats x, which may be a constant, some times along each axis.
func (b *Builder) Tile(x Value, repeats []int) Value {
	shape := b.Shape(x)
	if len(repeats) != len(shape) {
		b.Fail("want repeats for each axis of shape %s, got %s", Text(shape), Text(repeats))
		return x
	}
	if x.Constant != nil && len(shape) > 0 && shape[0] == 1 && repeats[0] == OpenBatch {
		repeats = append([]int{1}, repeats[1:]...)
	}
	for axis, n := range repeats {
		switch {
		case n == 1:
		case n < 1 || n > shapes.MaxElements/max(shape[axis], 1):
			b.Fail("cannot repeat shape %s by %s", Text(shape), Text(repeats))
		case x.Computed():
			var index int
			x, index = b.alongOne(x, axis)
			tiled := slices.Clone(x.shape)
			tiled[index] *= n
			x = b.Result(b.repeated(x, tiled))
		case b.Spend(n * shape[axis]):
			x = b.Take(x, axis, slices.Repeat(Ramp(shape[axis]), n))
		}
	}
	return x
}

// lift returns a constant as a tensor of at least some rank, which has a sample for each of x.
func (b *Builder) lift(c *Constant, rank int, x Value) Value {
	y := Value{shape: Raise(c.Shape, max(rank, 1)), unbatched: true}
	switch {
	case y.shape[0] == 1:
		y = Value{shape: y.shape[1:]}
	case b.Batch != 1:
		b.Fail("want a constant that is the same for each sample, got shape %v", c.Shape)
	}
	return y.heldBy(b.parameter(kerasShape(y.shape), c.Values, x))
}

// parameter returns a tensor that holds the same values for each sample of x.
func (b *Builder) parameter(shape []int, values []float32, x Value) layers.Tensor {
	l := &layers.Parameter{Base: layers.Base{Frozen: true}, Shape: shape}
	b.weights[l] = [][]float32{values}
	return b.call(l, "", x.tensor)
}

// concatMixed joins tensors and constants, as a class token is joined to a sequence.
// Zeros hold the constants' places, and the constants are then added.
func (b *Builder) concatMixed(axis int, values []Value) Value {
	rank := b.Rank(values[0])
	axes := b.Axes([]int{axis}, rank)
	var tensors, addends []Value
	var margins [][2]int // of each tensor
	before := 0
	for _, x := range values {
		shape := b.Shape(x)
		switch {
		case b.err != nil:
		case x.Constant != nil && len(x.Constant.Values) == 0:
		case len(shape) != rank:
			b.Fail("cannot join shapes %s and %s", b.shapeText(values[0]), Text(shape))
		case x.Computed():
			tensors, margins, before = append(tensors, x), append(margins, [2]int{before, 0}), 0
			addends = append(addends, b.Expand(Value{Constant: Scalar(0)}, shape))
		default:
			addends, before = append(addends, x), before+shape[axes[0]]
		}
	}
	if b.err != nil {
		return Placeholder()
	}
	margins[len(margins)-1][1] = before
	for i, x := range tensors {
		all := make([][2]int, rank)
		all[axes[0]] = margins[i]
		tensors[i] = b.Pad(x, all, nil)
	}
	return b.Combine(Add, b.Concat(axis, tensors...), b.Concat(axis, addends...))
}

// PadWith is [Builder.Pad] with margins that hold one number.
func (b *Builder) PadWith(x Value, margins [][2]int, fill float32) Value {
	y := b.Result(b.Pad(x, margins, nil))
	if fill == 0 || !b.Spend(shapes.Size(y.shape)) {
		return y
	}
	// The number is added wherever a position on some axis lies in a margin.
	shape, inside := b.Shape(y), Scalar(1)
	for axis, pair := range margins {
		if max(pair[0], pair[1]) > 0 {
			own := &Constant{Shape: slices.Repeat([]int{1}, len(shape)), Values: make([]float32, shape[axis])}
			own.Shape[axis] = shape[axis]
			shapes.Fill(own.Values[max(pair[0], 0):shape[axis]-max(pair[1], 0)], 1)
			inside = b.fold(Mul, inside, own)
		}
	}
	margin := Value{Constant: Scalar(fill)}
	y = b.Combine(Add, y, b.Select(Value{Constant: inside}, Value{Constant: Scalar(0)}, margin))
	if hides(margin) {
		y.fact = sunk{x, margins}
	}
	return y
}

// DepthToSpace spreads the channels of each pixel over a square of some size. With
// byChannel the channels that make up a square are neighbours, as PyTorch has them.
func (b *Builder) DepthToSpace(x Value, size int, byChannel bool) Value {
	if x.unbatched || len(x.shape) != 3 || size < 1 || size > b.channels(x) || b.channels(x)%(size*size) != 0 {
		b.Fail("want images whose channels fill squares of %d×%[1]d, got shape %s", size, b.shapeText(x))
		return x
	}
	channels, pixels := splitChannels(b, x.shape)
	channels /= size * size
	parts, order := []int{size, size, channels}, []int{0, 1, 3, 2, 4, 5}
	if byChannel {
		parts, order = []int{channels, size, size}, []int{0, 1, 4, 2, 5, 3}
	}
	return b.regroup(x, slices.Concat(pixels, parts), order, []int{pixels[0] * size, pixels[1] * size, channels})
}

// SpaceToDepth makes one pixel of each square of some size.
func (b *Builder) SpaceToDepth(x Value, size int) Value {
	var channels int
	var pixels []int
	if x.isImage() {
		channels, pixels = splitChannels(b, x.shape)
	}
	if len(pixels) != 2 || size < 1 || pixels[0]%size != 0 || pixels[1]%size != 0 {
		b.Fail("want images made of squares of %d×%[1]d, got shape %s", size, b.shapeText(x))
		return x
	}
	rows, columns := pixels[0]/size, pixels[1]/size
	return b.regroup(x, []int{rows, size, columns, size, channels}, []int{0, 1, 3, 2, 4, 5},
		[]int{rows, columns, size * size * channels})
}

// regroup reshapes, transposes and reshapes an image, with channels last on both sides.
func (b *Builder) regroup(x Value, parts, order, shape []int) Value {
	x = b.channelsLast(x)
	y := Value{tensor: x.tensor, shape: x.storedShape(), positive: x.positive}
	y = b.first(b.view(b.Transpose(b.view(y, parts, false), order), shape, false))
	y.shape, y.last = joinChannels(b, shape[2], shape[:2]), x.last
	return y
}
