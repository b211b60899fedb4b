package importer

import "github.com/go-qat/qat/layers"

// slideKernel returns a window of the size of a kernel, which has two axes of channels after those of its pixels.
func (b *Builder) slideKernel(x Value, kernel *Constant, w Window) slide {
	if len(kernel.Shape) < 3 || len(kernel.Values) == 0 {
		b.Fail("want a kernel, got shape %v", kernel.Shape)
		return slide{}
	}
	w.Size = kernel.Shape[:len(kernel.Shape)-2]
	return b.slide(x, w)
}

// Conv convolves x in groups of channels. The kernel's axes are its pixels, a
// group's channels and the filters; they give the window's size. The bias may be nil.
func (b *Builder) Conv(x Value, kernel *Constant, bias []float32, w Window, groups int) Value {
	if x.isVolume() && len(kernel.Shape) == 5 {
		return b.convVolume(x, kernel, bias, w, groups)
	}
	s := b.slideKernel(x, kernel, w)
	if b.err != nil {
		return x
	}
	channels, depth, filters := b.channels(x), kernel.Shape[s.rank], kernel.Shape[s.rank+1]
	if groups < 1 || filters%groups != 0 || depth*groups != channels {
		b.Fail("%d filters of %d channels in %d groups do not fit %d channels", filters, depth, groups, channels)
		return x
	}
	shape, padding := b.outputShape(s, filters), "valid"
	if s.Pad != [2][2]int{} && s.Pad == s.samePadding() {
		padding = "same"
	} else {
		s.x = b.zeroPad(s.x, b.margins(s))
	}
	size, strides, dilations := s.axes(s.Size), s.axes(s.Stride), s.axes(s.Dilation)
	var l layers.Layer
	if groups > 1 && groups == channels {
		d := &layers.DepthwiseConv2D{
			KernelSize: size, Strides: strides, DilationRate: dilations, Padding: padding,
			DepthMultiplier: filters / groups, NoBias: bias == nil,
		}
		l = ofRank(x, (*layers.DepthwiseConv1D)(d), d)
	} else {
		c := &layers.Conv2D{
			KernelSize: size, Strides: strides, DilationRate: dilations, Padding: padding,
			Filters: filters, Groups: groups, NoBias: bias == nil,
		}
		l = ofRank(x, (*layers.Conv1D)(c), c)
	}
	b.setKernel(l, kernel, bias)
	return b.apply(l, s.x).shaped(shape)
}

// GroupedConvTranspose is [Builder.ConvTranspose] for each group of channels. The kernel has one group's filters.
func (b *Builder) GroupedConvTranspose(
	x Value, kernel *Constant, bias []float32, w Window, size []int, groups int,
) Value {
	last := len(kernel.Shape) - 1
	if groups == 1 {
		return b.ConvTranspose(x, kernel, bias, w, size)
	}
	if !x.isImage() || last < 2 || groups < 1 || b.channels(x)%groups != 0 || kernel.Shape[last] != b.channels(x) ||
		bias != nil && len(bias) != groups*kernel.Shape[last-1] {
		b.Fail("a kernel of shape %v in %d groups does not fit shape %s", kernel.Shape, groups, b.shapeText(x))
		return x
	}
	axis, _ := splitChannels(b, Ramp(len(x.shape)))
	depth, filters := b.channels(x)/groups, len(bias)/groups
	var parts []Value
	for g := 0; g < groups && b.err == nil; g++ {
		channels := Range{g * depth, depth, 1}
		own := b.Slice(Value{Constant: kernel}, last, channels).Constant
		group := b.slice(b.channelsLast(x), axis, channels)
		parts = append(parts, b.ConvTranspose(group, own, bias[g*filters:][:filters], w, size))
	}
	return b.Concat(axis+1, parts...)
}

// ConvTranspose applies a transposed convolution. The kernel's axes are its pixels,
// the filters and the channels. Of all the pixels that it reaches on each axis, the
// result skips the window's padding before, and then has the given size.
func (b *Builder) ConvTranspose(x Value, kernel *Constant, bias []float32, w Window, size []int) Value {
	s := b.slideKernel(x, kernel, w)
	if b.err != nil {
		return x
	}
	filters := kernel.Shape[s.rank]
	if kernel.Shape[s.rank+1] != b.channels(x) || len(size) != s.rank {
		b.Fail("a kernel of shape %v does not take shape %s to the size %s", kernel.Shape, b.shapeText(x), Text(size))
		return x
	}
	var crops layers.Margins
	zeros := make([][2]int, s.rank)
	for i, length := range size {
		axis := 2 - s.rank + i
		stride, before := s.Stride[axis], s.Pad[axis][0]
		// Zeros after the input give the pixels past the layer's own, which hold only the bias.
		own := s.extent[axis]*stride + max(s.Span(axis)-stride, 0)
		zeros[i][1] = (max(before+length-own, 0) + stride - 1) / stride
		crops = append(crops, before, own+zeros[i][1]*stride-before-length)
	}
	c := &layers.Conv2DTranspose{
		KernelSize: s.axes(s.Size), Strides: s.axes(s.Stride), DilationRate: s.axes(s.Dilation),
		Filters: filters, NoBias: bias == nil,
	}
	l := ofRank(x, (*layers.Conv1DTranspose)(c), c)
	b.setKernel(l, kernel, bias)
	y := b.apply(l, b.zeroPad(s.x, joinChannels(b, [2]int{}, zeros)))
	crop := ofRank(x, &layers.Cropping1D{Cropping: crops}, &layers.Cropping2D{Cropping: crops})
	return b.arrange(crop, y).shaped(joinChannels(b, filters, size))
}
