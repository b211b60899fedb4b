package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
)

// A slide is a node's window over an image, or over a sequence as an image of one row.
type slide struct {
	kernel.Window
	x             tensor // with channels last
	rank          int
	height, width int
}

// image returns the first operand with channels last.
func (r *reader) image() tensor {
	x := r.tensor(0)
	if len(x.shape) != 2 && len(x.shape) != 3 {
		r.fail("want a sequence or an image, got shape %v", x.shape)
		x.shape = []int{1, 1}
	}
	return r.layout(x, true)
}

func (r *reader) slide(size []int) slide {
	s := slide{Window: kernel.Point, x: r.image()}
	s.rank = len(s.x.shape) - 1
	extent := [2]int{1, 1}
	pads := r.attribute("pads").ints(8)
	for into, list := range map[*[2]int][]int{
		&extent: s.x.shape[1:], &s.Size: size, &s.Stride: r.attribute("strides").ints(8), &s.Dilation: r.attribute("dilations").ints(8),
	} {
		if list != nil && len(list) != s.rank || pads != nil && len(pads) != 2*s.rank {
			r.fail("want a window of %d axes", s.rank)
			return s
		}
		copy(into[2-s.rank:], list)
	}
	for i, amount := range pads {
		s.Pad[2-s.rank+i%s.rank][i/s.rank] = amount
	}
	s.height, s.width = extent[0], extent[1]
	if mode := r.attribute("auto_pad").text(4); mode == "SAME_UPPER" || mode == "SAME_LOWER" {
		if s.Window = s.Same(s.height, s.width); mode == "SAME_LOWER" {
			slices.Reverse(s.Pad[0][:])
			slices.Reverse(s.Pad[1][:])
		}
	}
	return s
}

func (s slide) axes(pair [2]int) []int { return pair[2-s.rank:] }

// padded returns Keras's padding for the window, after padding s.x with zeros
// if there is none, and the shape of the result.
func (r *reader) padded(s *slide, channels int, zeros bool) (padding string, shape []int) {
	out, err := s.Output(s.height, s.width)
	switch shape = append([]int{channels}, s.axes(out)...); {
	case err != nil:
		r.fail("%w", err)
	case s.Pad == [2][2]int{}:
	case s.Pad == s.Same(s.height, s.width).Pad:
		return "same", shape
	case !zeros:
		r.fail("cannot leave a padding of %v out of a pool", s.Pad)
	default:
		s.x = r.pad(s.x, s.Pad[2-s.rank:])
	}
	return "valid", shape
}

func (r *reader) pad(x tensor, amounts [][2]int) tensor {
	l := &layers.ZeroPadding2D{}
	x.shape = slices.Clone(x.shape)
	for axis, pair := range amounts {
		l.Padding, x.shape[1+axis] = append(l.Padding, pair[:]...), x.shape[1+axis]+pair[0]+pair[1]
	}
	return r.arrange(ofRank(x, (*layers.ZeroPadding1D)(l), l), x)
}

func ofRank(x tensor, sequence, image layers.Layer) layers.Layer {
	if len(x.shape) == 2 {
		return sequence
	}
	return image
}

// transposed returns the values of a constant with its axes in the given order.
func transposed(c *constant, order ...int) []float32 {
	values := make([]float32, len(c.values))
	kernel.Move(values, c.values, kernel.Transpose{Order: order}.Moves(c.shape), 0)
	return values
}

// filters returns the node's kernel and its window, and the kernel's values with
// the pixels first and the two axes of channels swapped.
func (r *reader) filters() (w *constant, s slide, values []float32) {
	if w = r.constant(1); len(w.shape) < 3 || len(w.values) == 0 {
		r.fail("want a kernel, got shape %v", w.shape)
		return nil, s, nil
	}
	if s = r.slide(w.shape[2:]); r.err != nil {
		return nil, s, nil
	}
	return w, s, transposed(&constant{shape: []int{w.shape[0], w.shape[1], s.Taps()}, values: w.values}, 2, 1, 0)
}

func (r *reader) conv() {
	w, s, values := r.filters()
	if r.err != nil {
		return
	}
	bias, groups, filters := r.constant(2).values, r.int("group", 1), w.shape[0]
	padding, shape := r.padded(&s, filters, true)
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

func (x tensor) shaped(shape []int) tensor {
	x.shape = shape
	return x
}

// convTranspose computes every pixel that the kernel reaches, and crops the padding.
func (r *reader) convTranspose() {
	w, s, values := r.filters()
	extra := append(r.attribute("output_padding").ints(8), 0, 0)
	if s.rank != 2 || r.int("group", 1) != 1 || r.attribute("output_shape") != nil {
		r.fail("want an image, one group and no output_shape")
	}
	if r.err != nil {
		return
	}
	bias, shape, crop := r.constant(2).values, []int{w.shape[1]}, &layers.Cropping2D{}
	for axis, n := range s.x.shape[1:] {
		full := n*s.Stride[axis] + max(s.Span(axis)-s.Stride[axis], 0)
		shape = append(shape, (n-1)*s.Stride[axis]+s.Span(axis)-s.Pad[axis][0]-s.Pad[axis][1]+extra[axis])
		crop.Cropping = append(crop.Cropping, s.Pad[axis][0], full-s.Pad[axis][0]-shape[1+axis])
	}
	l := &layers.Conv2DTranspose{Filters: w.shape[1], KernelSize: s.Size[:], Strides: s.Stride[:], DilationRate: s.Dilation[:], NoBias: bias == nil}
	r.weights[l] = [][]float32{values, bias}
	r.define(r.arrange(crop, r.apply(l, s.x)).shaped(shape))
}

func (r *reader) pool() {
	s, average := r.slide(r.attribute("kernel_shape").ints(8)), r.node.text(4) == "AveragePool"
	if _, err := s.Output(s.height, s.width); err != nil || s.Dilation != kernel.Point.Dilation {
		r.fail("want a window that fits, without dilation")
		return
	}
	counted := average && r.int("count_include_pad", 0) == 1
	if counted && s.Pad != [2][2]int{} {
		s.x = r.pad(s.x, s.Pad[2-s.rank:])
		s.height, s.width, s.Pad = s.height+s.Pad[0][0]+s.Pad[0][1], s.width+s.Pad[1][0]+s.Pad[1][1], [2][2]int{}
	}
	for axis, n := range [2]int{s.height, s.width} {
		// A last window may hang over the end, if it starts before it.
		room := n + s.Pad[axis][0] + s.Pad[axis][1] - s.Size[axis]
		if rest := room % s.Stride[axis]; r.int("ceil_mode", 0) == 1 && rest > 0 && room-rest+s.Stride[axis] < n+s.Pad[axis][0] {
			s.Pad[axis][1] += s.Stride[axis] - rest
		}
	}
	// Zeros change no maximum of what is not negative.
	padding, shape := r.padded(&s, s.x.shape[0], !average && s.x.positive)
	p := &layers.MaxPooling2D{PoolSize: s.axes(s.Size), Strides: s.axes(s.Stride), Padding: padding}
	l := ofRank(s.x, (*layers.MaxPooling1D)(p), p)
	if average {
		l = ofRank(s.x, (*layers.AveragePooling1D)(p), (*layers.AveragePooling2D)(p))
	}
	y := r.apply(l, s.x).shaped(shape)
	y.positive = s.x.positive
	r.define(y)
}

func (r *reader) globalPool() {
	x, op := r.image(), r.node.text(4)
	p := &layers.GlobalMaxPooling2D{KeepDims: r.int("keepdims", 1) == 1}
	if op == "ReduceMean" || op == "ReduceMax" {
		axes := r.list("axes", 1)
		if len(axes) != len(x.shape)-1 || slices.ContainsFunc(axes, func(axis int) bool { return r.axis(axis, len(x.shape)) == 0 }) {
			r.fail("want a reduction over all the pixels, got the axes %v", axes)
		}
	}
	l := ofRank(x, (*layers.GlobalMaxPooling1D)(p), p)
	if op == "ReduceMean" || op == "GlobalAveragePool" {
		l = ofRank(x, (*layers.GlobalAveragePooling1D)(p), (*layers.GlobalAveragePooling2D)(p))
	}
	shape := []int{x.shape[0], 1, 1}[:len(x.shape)]
	if !p.KeepDims {
		shape = shape[:1]
	}
	r.define(r.apply(l, x).shaped(shape))
}

func (r *reader) padNode() {
	x, pads := r.image(), r.list("pads", 1)
	rank, value := len(x.shape)+1, append(r.constant(2).values, r.float("value", 0))[0]
	if mode := r.attribute("mode").text(4); len(pads) != 2*rank || value != 0 || mode != "" && mode != "constant" || r.name(3) != "" || pads[0]|pads[rank] != 0 {
		r.fail("want zeros around the pixels or the channels, got %v of %v", pads, value)
		return
	}
	var amounts [][2]int
	for axis := 2; axis < rank; axis++ {
		amounts = append(amounts, [2]int{pads[axis], pads[rank+axis]})
	}
	if x = r.pad(x, amounts); pads[1]|pads[rank+1] != 0 {
		l := layers.New("ops.Pad").(*layers.Operation)
		l.Settings = map[string]any{"pad_width": append(slices.Repeat([]any{[]any{0.0, 0.0}}, rank-1), []any{float64(pads[1]), float64(pads[rank+1])})}
		x = r.arrange(l, x)
		x.shape[0] += pads[1] + pads[rank+1]
	}
	r.define(x)
}

// resize reads PyTorch's upsampling by whole factors.
func (r *reader) resize() {
	x, factors := r.image(), r.constant(2).values
	if sizes := r.constant(3).values; len(sizes) == 4 && len(x.shape) == 3 {
		factors = []float32{1, 1, sizes[2] / float32(x.shape[1]), sizes[3] / float32(x.shape[2])}
	}
	mode, transform := r.attribute("mode").text(4), r.attribute("coordinate_transformation_mode").text(4)
	interpolation := map[[3]string]string{
		{"nearest", "asymmetric", "floor"}: "nearest", {"linear", "half_pixel", ""}: "bilinear", {"linear", "pytorch_half_pixel", ""}: "bilinear",
	}[[3]string{mode, transform, map[string]string{"nearest": r.attribute("nearest_mode").text(4)}[mode]}]
	size := numbers(nil, factors).ints()
	if interpolation == "" || len(x.shape) != 3 || len(size) != 4 || size[1] != 1 || !slices.Equal(numbers(nil, size).values, factors) {
		r.fail("want nearest or half-pixel linear upsampling of an image by whole factors, got %s, %s and %v", mode, transform, factors)
		return
	}
	y := r.apply(&layers.UpSampling2D{Size: size[2:], Interpolation: interpolation}, x)
	r.define(y.shaped([]int{x.shape[0], x.shape[1] * size[2], x.shape[2] * size[3]}))
}
