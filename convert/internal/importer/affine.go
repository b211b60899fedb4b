package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// Scalings and shifts in a row become one layer, which rounds once and can join the layer before it.

// A rescaled is the fact that a value is scale × x + offset, with constants of more than one number.
type rescaled struct {
	x             Value
	scale, offset *Constant
}

// then returns a rescaling followed by another, as one.
func (b *Builder) then(r rescaled, scale, offset *Constant) rescaled {
	return rescaled{r.x, b.fold(Mul, r.scale, scale), b.fold(Add, b.fold(Mul, r.offset, scale), offset)}
}

// Scale returns scale × x + offset. It also folds a constant.
func (b *Builder) Scale(x Value, scale, offset float64) Value {
	if x.Constant != nil {
		return b.foldFunction(func(v float64) float64 { return scale*v + offset }, x.Constant)
	}
	if scale == 1 && offset == 0 {
		return x
	}
	factor, shift := Scalar(float32(scale)), Scalar(float32(offset))
	f := x.asFormula().scaled(scale, offset)
	_, follows := b.rescalings[b.viewOf(x).base]
	var y Value
	switch {
	case f.linear() && math.Abs(f.scale-1) < 1e-12 && math.Abs(f.offset) <= 1e-12*math.Abs(offset):
		return x.heldBy(f.source) // the two cancel, to float64's precision
	case follows:
		y = b.rescaleAgain(x, factor, shift)
	case f.linear():
		y = b.pointwise(scalarRescaling(f.scale, f.offset), x.heldBy(f.source))
	default:
		y = b.pointwise(scalarRescaling(scale, offset), x)
	}
	if s, ok := b.scorings[b.viewOf(x).base]; ok && s.plain() && offset == 0 {
		s.scale *= scale
		b.scorings[b.viewOf(y).base] = s
	}
	y.formula, y.fact = f, factOfAffine(x, factor, shift)
	if before, ok := x.fact.(rescaled); ok {
		y.fact = b.then(before, factor, shift)
	}
	return y
}

// rescaleAgain applies two numbers to x, whose base is a rescaling, by a layer that replaces that one.
func (b *Builder) rescaleAgain(x Value, factor, shift *Constant) Value {
	v := b.viewOf(x)
	call, _ := v.base.Source()
	both := b.then(b.rescalings[v.base], factor, shift)
	v.base = b.rescaling(call.Inputs[0], both.scale, both.offset)
	return x.heldBy(b.show(v, x.storedShape()))
}

// rescaling calls the layer for constants that have the axes of t.
func (b *Builder) rescaling(t layers.Tensor, scale, offset *Constant) layers.Tensor {
	if b.err != nil {
		return t
	}
	y := b.call(&layers.Rescaling{Scale: nested(scale), Offset: nested(offset)}, b.title, t)
	b.rescalings[y] = rescaled{scale: scale, offset: offset}
	return y
}

func scalarRescaling(scale, offset float64) layers.Layer {
	return &layers.Rescaling{Scale: []float64{scale}, Offset: []float64{offset}}
}

// affine returns scale × x + offset, for constants that broadcast to x.
func (b *Builder) affine(x Value, scale, offset *Constant) Value {
	if len(scale.Values) == 1 && len(offset.Values) == 1 {
		return b.Scale(x, float64(scale.Values[0]), float64(offset.Values[0]))
	}
	y := b.rescale(x, scale, offset)
	if fact := factOfAffine(x, scale, offset); fact != nil {
		y.fact = fact
	}
	return y
}

// rescale is affine as one layer, which takes in the one before it if they vary along the same axes.
func (b *Builder) rescale(x Value, scale, offset *Constant) Value {
	before, follows := x.fact.(rescaled)
	if f := x.asFormula(); !follows && f.linear() && f.source != x.tensor {
		before, follows = rescaled{x.heldBy(f.source), Scalar(float32(f.scale)), Scalar(float32(f.offset))}, true
	}
	if follows && len(varyingShapes(b.Rank(x), before.scale, before.offset, scale, offset)) <= 1 {
		both := b.then(before, scale, offset)
		x, scale, offset = both.x, both.scale, both.offset
	}
	scale = b.Fold(func(v []float32) float32 { return v[0] }, scale, offset)
	offset = b.Fold(func(v []float32) float32 { return max(v[1], -math.MaxFloat32) }, scale, offset)
	x, factors := b.beside(x, scale)
	x, shifts := b.beside(x, offset)
	y := b.rescaleStored(x, factors, shifts)
	y.fact = rescaled{x, scale, offset}
	return y
}

// rescaleStored is rescale for constants of one shape, whose axes are the stored ones of x. It adds no transpose.
func (b *Builder) rescaleStored(x Value, scale, offset *Constant) Value {
	if b.err != nil {
		return x
	}
	v, shape := b.viewOf(x), x.storedShape()
	// A rescaling holds a number for each position on the axes that vary, and on the last.
	held, trailing := shape[len(shape)-1], shape[len(shape)-1]
	for axis := len(shape) - 2; axis >= 0; axis-- {
		if scale.Shape[axis] > 1 {
			held, trailing = held*shape[axis], shapes.Size(shape[axis:])
		}
	}
	period := v.period(shape, scale)
	switch {
	case scale.Shape[len(scale.Shape)-1] == len(scale.Values) && b.keepsRows(x):
		v.base = b.rescaling(v.base, scale, offset)
	case !v.inOrder() && period <= held:
		rows := []int{shapes.Size(shape) / period, period}
		scale, offset = v.inBase(shape, scale, period), v.inBase(shape, offset, period)
		v.base, v.shape = b.rescaling(b.reshaped(v.base, v.shape, rows), scale, offset), rows
	case held < trailing: // those axes would have to be moved together
		return b.broadcastConstant(Add, b.broadcastConstant(Mul, x, scale, 1), offset, 0)
	default:
		return x.heldBy(b.rescaling(x.tensor, scale, offset))
	}
	return x.heldBy(b.show(v, shape))
}

// broadcastConstant combines x with a constant of its stored axes as with a tensor, unless all of that is neutral.
func (b *Builder) broadcastConstant(op Binary, x Value, c *Constant, neutral float32) Value {
	if c.uniform() && c.Values[0] == neutral {
		return x
	}
	return b.apply(layers.New(string(op)), x, x.heldBy(b.parameter(c.Shape, c.Values, x)))
}

// varyingShapes returns the distinct shapes of the constants that have more than one number.
func varyingShapes(rank int, constants ...*Constant) (all [][]int) {
	for _, c := range constants {
		if len(c.Values) > 1 {
			all = append(all, Raise(c.Shape, rank))
		}
	}
	return slices.CompactFunc(all, slices.Equal)
}

// beside lays out x and a constant that broadcasts to it. The constant's axes are
// then the stored ones of a sample. If it varies along the first or the last alone,
// that is stored last, unless x is an image that is stored as convolutions want it.
func (b *Builder) beside(x Value, c *Constant) (Value, *Constant) {
	x = b.stretched(x, c.Shape)
	shape := Raise(c.Shape, b.Rank(x))
	if !x.unbatched {
		shape = shape[1:]
	}
	if slices.ContainsFunc(c.Values, IsBatch) || len(c.Values) == 0 {
		b.Fail("its constant is not a number or depends on the size of the batch")
	}
	if b.err != nil {
		return Placeholder(), &Constant{Shape: []int{1}, Values: []float32{1}}
	}
	n := len(c.Values)
	convolved := x.isImage() && len(x.shape) == 3 && x.last != b.ChannelsLast && b.viewOf(x).inOrder()
	if n > 1 && (shape[0] == n || shape[len(shape)-1] == n) && !convolved {
		x = b.layout(x, shape[0] == n)
	}
	c = &Constant{Shape: kerasShape(shape), Values: c.Values}
	if x.last {
		c = b.Reorder(c, append(Ramp(len(shape))[1:], 0)...)
	}
	return x, c
}

// nested returns a constant as slices within slices, without leading axes of length 1.
func nested(c *Constant) layers.Constant {
	shape := c.Shape
	for len(shape) > 1 && shape[0] == 1 {
		shape = shape[1:]
	}
	values := make([]float64, len(c.Values))
	for i, v := range c.Values {
		values[i] = float64(v)
	}
	return rows(values, shape)
}

func rows(values []float64, shape []int) any {
	if len(shape) == 1 {
		return values
	}
	var all []any
	for row := range slices.Chunk(values, len(values)/shape[0]) {
		all = append(all, rows(row, shape[1:]))
	}
	return all
}
