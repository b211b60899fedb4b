package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Pool is the window of a pooling operator, which has no dilation.
type Pool struct {
	Window
	// Ceil keeps a last window that hangs over the end, if it starts before it.
	Ceil bool
	// CountPads has a mean count the padding, though not such an overhang.
	CountPads bool
}

// slidePool returns the window with the padding that its last positions need, the
// part of that padding which the file states, and the shape of the result.
func (b *Builder) slidePool(x Value, p Pool) (s slide, stated [2][2]int, shape []int) {
	s = b.slide(x, p.Window)
	if b.err != nil {
		return s, stated, nil
	}
	if s.Dilation != shapes.Point.Dilation {
		b.Fail("want a window without dilation, got %v", p.Dilations)
	}
	stated = s.Pad
	for axis, n := range s.extent {
		size, pad := s.Size[axis], s.Pad[axis]
		if max(pad[0], pad[1]) >= size {
			b.Fail("want less padding than the window %v, got %v", p.Size, s.Pad[2-s.rank:])
		}
		room := n + pad[0] + pad[1] - size
		overhang := Wrap(-room, s.Stride[axis])
		if p.Ceil && room+overhang < n+pad[0] {
			s.Pad[axis][1] += overhang
		}
	}
	return s, stated, b.outputShape(s, b.channels(x))
}

// A sunk is the fact that a value is x with margins of a number that is never the largest, such as −∞.
type sunk struct {
	x       Value
	margins [][2]int
}

// absorbPadding makes such margins the pool's own padding, since no quantizer could hold them.
func (b *Builder) absorbPadding(x Value, p Pool) (Value, Pool) {
	s, ok := x.fact.(sunk)
	padded := p.Same != 0 || p.Ceil || slices.ContainsFunc(p.Pads, func(n int) bool { return n != 0 })
	if !ok || padded || s.x.unbatched || len(s.margins) != len(p.Size)+2 {
		return x, p
	}
	channels, pixels := splitChannels(b, s.margins[1:])
	absorbed := p
	absorbed.Pads = make([]int, 2*len(pixels))
	for i, pair := range pixels {
		if min(pair[0], pair[1]) < 0 || max(pair[0], pair[1]) >= p.Size[i] {
			return x, p
		}
		absorbed.Pads[i], absorbed.Pads[len(pixels)+i] = pair[0], pair[1]
	}
	if channels != [2]int{} || s.margins[0] != [2]int{} {
		return x, p
	}
	return s.x, absorbed
}

// MaxPool returns the largest element in each window.
func (b *Builder) MaxPool(x Value, p Pool) Value {
	x, p = b.absorbPadding(x, p)
	if x.isVolume() {
		return b.poolVolume(Max, x, p)
	}
	s, _, shape := b.slidePool(x, p)
	if b.err != nil {
		return x
	}
	l := &layers.MaxPooling2D{PoolSize: s.axes(s.Size), Strides: s.axes(s.Stride), Padding: "valid"}
	switch {
	case s.Pad == [2][2]int{}:
	case s.Pad == s.samePadding():
		l.Padding = "same"
	case x.positive: // zeros change no maximum of that
		s.x = b.zeroPad(s.x, b.margins(s))
	default: // and copies of the edge change none
		s.x = b.extend(s.x, b.margins(s), Edge)
	}
	y := b.apply(ofRank(x, (*layers.MaxPooling1D)(l), l), s.x).shaped(shape)
	y.positive = x.positive
	return y
}

// AveragePool returns the mean of each window.
func (b *Builder) AveragePool(x Value, p Pool) Value {
	if x.isVolume() {
		return b.poolVolume(Mean, x, p)
	}
	s, counted, shape := b.slidePool(x, p)
	if b.err != nil {
		return x
	}
	if !p.CountPads {
		counted = [2][2]int{}
	}
	pool := &layers.AveragePooling2D{PoolSize: s.axes(s.Size), Strides: s.axes(s.Stride), Padding: "valid"}
	l := ofRank(x, (*layers.AveragePooling1D)(pool), pool)
	var y Value
	switch {
	case s.Pad == counted:
		y = b.apply(l, b.zeroPad(s.x, b.margins(s))).shaped(shape)
	case s.Pad == s.samePadding() && counted == [2][2]int{}:
		pool.Padding = "same"
		y = b.apply(l, s.x).shaped(shape)
	default:
		y = b.discount(b.apply(l, b.zeroPad(s.x, b.margins(s))).shaped(shape), s, counted)
	}
	y.positive = x.positive
	return y
}

// discount turns means over whole windows into means over the image and the padding that counts.
func (b *Builder) discount(y Value, s slide, counted [2][2]int) Value {
	_, pixels := splitChannels(b, y.shape)
	if shapes.Check(y.shape) != nil || !b.Spend(shapes.Size(pixels)) {
		return y
	}
	for axis := range s.Pad {
		for side, amount := range counted[axis] {
			s.extent[axis] += amount
			s.Pad[axis][side] -= amount
		}
	}
	var factors []float32
	for _, inside := range s.Inside(s.extent[0], s.extent[1]) {
		factors = append(factors, float32(s.Taps())/float32(inside))
	}
	scale := &Constant{Shape: append(slices.Clone(pixels), 1), Values: factors}
	return b.apply(&layers.Rescaling{Scale: nested(scale)}, y)
}
