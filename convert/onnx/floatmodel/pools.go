package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// poolWindow returns the window of a pool, with the padding that its last positions
// need, and the part of that padding which the file states.
func (r *reader) poolWindow() (s slide, stated [2][2]int) {
	if s = r.slide(r.ints("kernel_shape")); s.Dilation != shapes.Point.Dilation {
		r.fail("want a window without dilation, got %v", s.axes(s.Dilation))
	}
	ceil := r.flag("ceil_mode", 0)
	if r.err != nil {
		return s, stated
	}
	s.applyAutoPad()
	stated = s.Pad
	for axis, n := range s.extent {
		size, stride, pad := s.Size[axis], s.Stride[axis], s.Pad[axis]
		if max(pad[0], pad[1]) >= size {
			r.fail("want less padding than the window %v, got %v", s.axes(s.Size), s.Pad[2-s.rank:])
		}
		if s.keepsSize() && (n-1)/stride*stride+size < n-1 {
			r.fail("runtimes differ on auto_pad for a window of %v that is shorter than its strides %v", s.axes(s.Size), s.axes(s.Stride))
		}
		// A last window may hang over the end, if it starts before it.
		room := n + pad[0] + pad[1] - size
		if overhang := wrap(-room, stride); ceil && room+overhang < n+pad[0] {
			s.Pad[axis][1] += overhang
		}
	}
	return s, stated
}

func (r *reader) maxPool() {
	r.irrelevant("storage_order") // of the indices
	s, _ := r.poolWindow()
	shape := r.outputShape(s, s.x.shape[0])
	if r.err != nil {
		return
	}
	p := &layers.MaxPooling2D{PoolSize: s.axes(s.Size), Strides: s.axes(s.Stride), Padding: "valid"}
	switch {
	case s.Pad == [2][2]int{}:
	case s.Pad == s.samePadding():
		p.Padding = "same"
	case s.x.positive: // zeros change no maximum of that
		s.x = r.pad(s.x, s.amounts())
	default: // and copies of the edge change none
		s.x = r.extend(s.x, s.amounts(), edges["edge"])
	}
	y := r.apply(ofRank(s.x, (*layers.MaxPooling1D)(p), p), s.x).shaped(shape)
	y.positive = s.x.positive
	r.define(y)
}

func (r *reader) averagePool() {
	s, counted := r.poolWindow()
	if !r.flag("count_include_pad", 0) {
		counted = [2][2]int{}
	}
	shape := r.outputShape(s, s.x.shape[0])
	if r.err != nil {
		return
	}
	p := &layers.AveragePooling2D{PoolSize: s.axes(s.Size), Strides: s.axes(s.Stride), Padding: "valid"}
	l := ofRank(s.x, (*layers.AveragePooling1D)(p), p)
	var y tensor
	switch {
	case s.Pad == counted:
		y = r.apply(l, r.pad(s.x, s.amounts())).shaped(shape)
	case s.Pad == s.samePadding() && counted == [2][2]int{}:
		p.Padding = "same"
		y = r.apply(l, s.x).shaped(shape)
	default:
		y = r.uncount(r.apply(l, r.pad(s.x, s.amounts())).shaped(shape), s, counted)
	}
	y.positive = s.x.positive
	r.define(y)
}

// uncount turns means over whole windows into means over the image and the padding that counts.
func (r *reader) uncount(y tensor, s slide, counted [2][2]int) tensor {
	if shapes.Check(y.shape) != nil || !r.spend(shapes.Size(y.shape[1:])) {
		return y
	}
	for axis := range s.Pad {
		for side, amount := range counted[axis] {
			s.extent[axis] += amount
			s.Pad[axis][side] -= amount
		}
	}
	var factors []float64
	for _, inside := range s.Inside(s.extent[0], s.extent[1]) {
		factors = append(factors, float64(s.Taps())/float64(inside))
	}
	return r.apply(&layers.Rescaling{Scale: nested(factors, append(slices.Clone(y.shape[1:]), 1))}, y)
}

func (r *reader) globalPool() {
	x := r.tensor(0)
	if rank := len(r.full(x)); rank < 3 {
		r.fail("want a batch with channels and pixels, got shape %s", shapeText(r.full(x)))
	} else {
		r.define(r.reduced(x, ramp(rank)[2:], true, r.op == "GlobalMaxPool"))
	}
}

func (r *reader) reduce() {
	x, axes, keep := r.tensor(0), r.list("axes", 1), r.flag("keepdims", 1)
	if idle := r.flag("noop_with_empty_axes", 0); len(axes) == 0 && !idle {
		axes = ramp(len(r.full(x)))
	}
	r.define(r.reduced(x, axes, keep, r.op == "ReduceMax"))
}

// reduced returns the means or the largest elements along some of ONNX's axes.
func (r *reader) reduced(x tensor, axes []int, keep, largest bool) tensor {
	x, axes = r.along(x, axes...)
	if len(axes) == 0 {
		return x
	}
	var kept, dropped []int
	for axis, n := range x.shape {
		if slices.Contains(axes, axis) {
			kept = append(kept, 1)
		} else {
			kept, dropped = append(kept, n), append(dropped, n)
		}
	}
	shape := dropped
	if keep {
		shape = kept
	}
	if x.isImage() && len(axes) == len(x.shape)-1 && !slices.Contains(axes, 0) {
		p := &layers.GlobalMaxPooling2D{KeepDims: keep}
		l := ofRank(x, (*layers.GlobalAveragePooling1D)(p), (*layers.GlobalAveragePooling2D)(p))
		if largest {
			l = ofRank(x, (*layers.GlobalMaxPooling1D)(p), p)
		}
		return r.apply(l, r.layout(x, true)).shaped(shape)
	}
	class, stored := "Mean", []any{}
	if largest {
		class = "Max"
	}
	for _, axis := range axes {
		stored = append(stored, float64(x.stored(axis)))
	}
	y := r.apply(operation(class, map[string]any{"axis": stored, "keepdims": true}), x).shaped(kept)
	return r.view(y, shape, y.unbatched)
}
