package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A slide is a node's window over an image, or over a sequence as an image of one row.
type slide struct {
	shapes.Window
	x       tensor // with channels last
	rank    int
	extent  [2]int
	autoPad string
}

// isImage reports whether x is a batch of sequences or of images.
func (x tensor) isImage() bool { return !x.unbatched && (len(x.shape) == 2 || len(x.shape) == 3) }

func ofRank(x tensor, sequence, image layers.Layer) layers.Layer {
	if len(x.shape) == 2 {
		return sequence
	}
	return image
}

// slide reads a window of some size over the first operand. Its padding is that of
// the attribute pads.
func (r *reader) slide(size []int) slide {
	x := r.tensor(0)
	if !x.isImage() {
		r.fail("want a batch of sequences or of images, got shape %s", shapeText(r.full(x)))
		x = placeholder(1, 1)
	}
	s := slide{Window: shapes.Point, x: r.layout(x, true), rank: len(x.shape) - 1, extent: [2]int{1, 1}}
	s.autoPad = r.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
	if stated := r.ints("kernel_shape"); len(size) != s.rank || stated != nil && !slices.Equal(stated, size) {
		r.fail("want a window of %d axes, got one of %v with the kernel_shape %v", s.rank, size, stated)
		return s
	}
	copy(s.extent[2-s.rank:], x.shape[1:])
	copy(s.Size[2-s.rank:], size)
	copy(s.Stride[2-s.rank:], r.sizes("strides", s.rank, 1))
	copy(s.Dilation[2-s.rank:], r.sizes("dilations", s.rank, 1))
	for i, amount := range r.sizes("pads", 2*s.rank, 0) {
		s.Pad[2-s.rank+i%s.rank][i/s.rank] = amount
	}
	if slices.Min(size) < 1 || slices.Max(size) > shapes.MaxElements {
		r.fail("want a window of positive sizes, got %v", size)
	}
	if s.autoPad != "NOTSET" && s.Pad != [2][2]int{} {
		r.fail("want either pads or auto_pad, got %v and %s", s.Pad[2-s.rank:], s.autoPad)
	}
	return s
}

// sizes returns an attribute of n numbers from least up, or nil if it is absent.
func (r *reader) sizes(name string, n, least int) []int {
	all := r.ints(name)
	if all != nil && (len(all) != n || slices.Min(all) < least || slices.Max(all) > shapes.MaxElements) {
		r.fail("want %d numbers from %d as its %s, got %v", n, least, name, all[:min(len(all), 2*maxRank)])
		return nil
	}
	return all
}

func (s slide) axes(pair [2]int) []int { return pair[2-s.rank:] }

// amounts returns the padding of each axis of s.x.
func (s slide) amounts() [][2]int { return append([][2]int{{}}, s.Pad[2-s.rank:]...) }

func (s slide) keepsSize() bool { return s.autoPad == "SAME_UPPER" || s.autoPad == "SAME_LOWER" }

// samePadding returns that which Keras calls "same".
func (s slide) samePadding() [2][2]int { return s.Same(s.extent[0], s.extent[1]).Pad }

// applyAutoPad sets the padding of a convolution or a pool that has auto_pad.
func (s *slide) applyAutoPad() {
	if s.keepsSize() {
		s.Pad = s.samePadding()
	}
	if s.autoPad == "SAME_LOWER" {
		slices.Reverse(s.Pad[0][:])
		slices.Reverse(s.Pad[1][:])
	}
}

// outputShape returns that of a sample that the window leaves.
func (r *reader) outputShape(s slide, channels int) []int {
	out, err := s.Output(s.extent[0], s.extent[1])
	if err != nil {
		r.fail("%w", err)
	}
	return append([]int{channels}, s.axes(out)...)
}

// filters returns the shape of the node's kernel, its window, and its values with
// the pixels first and the two axes of channels swapped.
func (r *reader) filters() (shape []int, s slide, values []float32) {
	w := r.numbers(1)
	if len(w.shape) < 3 || len(w.values) == 0 {
		r.fail("want a kernel, got shape %v", w.shape)
		return nil, s, nil
	}
	if s = r.slide(w.shape[2:]); r.err != nil {
		return nil, s, nil
	}
	return w.shape, s, transposed(w.values, []int{w.shape[0], w.shape[1], s.Taps()}, 2, 1, 0)
}

func (r *reader) conv() {
	w, s, values := r.filters()
	if r.err != nil {
		return
	}
	bias, groups, filters := r.numbers(2).values, r.int("group", 1), w[0]
	if groups < 1 || filters%groups != 0 || w[1]*groups != s.x.shape[0] {
		r.fail("a kernel of shape %v in %d groups does not fit %d channels", w, groups, s.x.shape[0])
		return
	}
	s.applyAutoPad()
	shape, padding := r.outputShape(s, filters), "valid"
	if s.Pad != [2][2]int{} && s.Pad == s.samePadding() {
		padding = "same"
	} else {
		s.x = r.pad(s.x, s.amounts())
	}
	var l layers.Layer
	if groups > 1 && groups == s.x.shape[0] {
		d := &layers.DepthwiseConv2D{
			KernelSize: s.axes(s.Size), Strides: s.axes(s.Stride), DilationRate: s.axes(s.Dilation), Padding: padding,
			DepthMultiplier: filters / groups, NoBias: bias == nil,
		}
		l = ofRank(s.x, (*layers.DepthwiseConv1D)(d), d)
	} else {
		c := &layers.Conv2D{
			KernelSize: s.axes(s.Size), Strides: s.axes(s.Stride), DilationRate: s.axes(s.Dilation), Padding: padding,
			Filters: filters, Groups: groups, NoBias: bias == nil,
		}
		l = ofRank(s.x, (*layers.Conv1D)(c), c)
	}
	r.weights[l] = [][]float32{values, bias}
	r.define(r.apply(l, s.x).shaped(shape))
}

// convTranspose computes every pixel that the kernel reaches, and crops the padding.
func (r *reader) convTranspose() {
	w, s, values := r.filters()
	if groups := r.int("group", 1); r.err == nil && (groups != 1 || w[0] != s.x.shape[0]) {
		r.fail("want one group, and a kernel for %d channels, got %d groups and shape %v", s.x.shape[0], groups, w)
	}
	if r.err != nil {
		return
	}
	extra, wanted := r.sizes("output_padding", s.rank, 0), r.sizes("output_shape", s.rank, 1)
	shape, crops, zeros := []int{w[1]}, layers.Margins{}, make([][2]int, 1+s.rank)
	for i, n := range s.x.shape[1:] {
		axis := 2 - s.rank + i
		stride, before := s.Stride[axis], s.Pad[axis][0]
		reached := (n-1)*stride + s.Span(axis)
		if extra != nil {
			reached += extra[i]
		}
		size := reached - before - s.Pad[axis][1]
		if wanted != nil || s.keepsSize() {
			size = n * stride
			if wanted != nil {
				size = wanted[i]
			} else if size > reached {
				r.fail("runtimes differ on auto_pad for a kernel of %v that is shorter than its strides %v", s.axes(s.Size), s.axes(s.Stride))
			}
			total := max(reached-size, 0)
			if before = total - total/2; s.autoPad == "SAME_UPPER" {
				before = total / 2
			}
		}
		// Zeros after the input give the pixels past the layer's own, which hold only the bias.
		own := n*stride + max(s.Span(axis)-stride, 0)
		zeros[1+i][1] = (max(before+size-own, 0) + stride - 1) / stride
		shape, crops = append(shape, size), append(crops, before, own+zeros[1+i][1]*stride-before-size)
	}
	bias := r.numbers(2).values
	c := &layers.Conv2DTranspose{
		Filters: w[1], KernelSize: s.axes(s.Size), Strides: s.axes(s.Stride), DilationRate: s.axes(s.Dilation), NoBias: bias == nil,
	}
	l := ofRank(s.x, (*layers.Conv1DTranspose)(c), c)
	r.weights[l] = [][]float32{values, bias}
	crop := ofRank(s.x, &layers.Cropping1D{Cropping: crops}, &layers.Cropping2D{Cropping: crops})
	r.define(r.arrange(crop, r.apply(l, r.pad(s.x, zeros))).shaped(shape))
}
