package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// A volume has depth, height, width and channels. Few devices have kernels for
// one, so its convolutions and pools run as those of images.

func init() {
	register(&Conv3D{}, &Conv3DTranspose{}, &MaxPooling3D{}, &AveragePooling3D{},
		&GlobalMaxPooling3D{}, &GlobalAveragePooling3D{})
}

type (
	// Conv3D convolves a volume.
	Conv3D Conv2D
	// Conv3DTranspose is [Conv2DTranspose] for a volume, which it spreads out with zeros.
	Conv3DTranspose Conv2DTranspose
	// MaxPooling3D takes the largest value in each window of a volume.
	MaxPooling3D MaxPooling2D
	// AveragePooling3D takes the mean of each window of a volume.
	AveragePooling3D MaxPooling2D
	// GlobalMaxPooling3D takes the largest value of each channel of a volume.
	GlobalMaxPooling3D GlobalMaxPooling2D
	// GlobalAveragePooling3D takes the mean of each channel of a volume.
	GlobalAveragePooling3D GlobalMaxPooling2D
)

// A sweep is one axis of a window.
type sweep struct {
	size, stride, dilation int
	pad                    [2]int
}

// outputs returns the number of positions that the window takes on an axis of length n.
func (s sweep) outputs(n int) int {
	return (n + s.pad[0] + s.pad[1] - (s.size-1)*s.dilation + s.stride - 1) / s.stride
}

// still is the sweep that leaves an axis as it is.
var still = sweep{size: 1, stride: 1, dilation: 1}

func windowOf(rows, columns sweep) graph.Window {
	return graph.Window{
		Size: [2]int{rows.size, columns.size}, Stride: [2]int{rows.stride, columns.stride},
		Dilation: [2]int{rows.dilation, columns.dilation}, Pad: [2][2]int{rows.pad, columns.pad},
	}
}

func (b *Builder) sweeps(s slide, volume *Value) [3]sweep {
	b.extents("the window's size", s.size, 3)
	b.extents("strides", s.strides, 3)
	b.extents("dilation_rate", s.dilation, 3)
	all := [3]sweep{still, still, still}
	for axis := 0; axis < 3 && !b.Failed(); axis++ {
		one := func(setting *[]int) *[]int { return &[]int{(*setting)[axis]} }
		n := volume.Shape[axis]
		w := b.window(slide{2, one(s.size), one(s.strides), one(s.dilation), s.padding}, &Value{Shape: []int{n, n}})
		all[axis] = sweep{w.Size[0], w.Stride[0], w.Dilation[0], w.Pad[0]}
	}
	return all
}

// Emit implements [Layer].
func (l *Conv3D) Emit(b *Builder, x *Value) *Value {
	s := slide{3, &l.KernelSize, &l.Strides, &l.DilationRate, l.Padding}
	return b.finish(b.spatial(x, 3, l.DataFormat, func(x *Value) *Value {
		sweeps := b.sweeps(s, x)
		return b.convolveVolume(x, sweeps, (*Conv2D)(l).weights(b, s, x))
	}), l.Activation, l.ActivityRegularizer)
}

// convolveVolume applies op, which lacks its window. The taps along the width become
// channels. Height and width then make one axis, on which a row is one dilated step.
func (b *Builder) convolveVolume(x *Value, sweeps [3]sweep, op graph.Conv) *Value {
	for axis, s := range sweeps {
		if !b.Failed() && s.outputs(x.Shape[axis]) < 1 {
			return b.Errorf("a window of %d with dilation %d does not fit shape %v", s.size, s.dilation, x.Shape)
		}
	}
	planes, rows := sweeps[0], sweeps[1]
	x = b.unfold(x, 2, sweeps[2], op.Groups)
	if rows.stride > 1 { // one stride cannot skip rows and keep columns
		x, rows = b.unfold(x, 1, rows, op.Groups), still
	}
	if b.Failed() {
		return x
	}
	depth, height, width := x.Shape[0], x.Shape[1], x.Shape[2]
	columns := still
	if rows.size > 1 {
		columns = sweep{rows.size, 1, rows.dilation * width, [2]int{rows.pad[0] * width, rows.pad[1] * width}}
	}
	op.Window = windowOf(planes, columns)
	y := b.apply(op, b.reshape(x, depth, height*width, x.Channels()))
	return b.reshape(y, planes.outputs(depth), rows.outputs(height), width, op.Filters)
}

// unfold slides a window along one axis, and lays its taps side by side within each group of channels.
func (b *Builder) unfold(x *Value, axis int, s sweep, groups int) *Value {
	if b.Failed() || s == still || !b.reserveConstants(s.size<<10) {
		return x
	}
	shape, n, group := slices.Clone(x.Shape), x.Shape[axis], x.Channels()/groups
	x = b.reshape(x, shapes.Size(shape[:axis]), n, shapes.Size(shape[axis+1:]))
	x = b.pad(x, [2][2]int{{}, s.pad})
	taps := make([]*Value, s.size)
	for k := range taps {
		tap := b.slice(x, 1, k*s.dilation, s.outputs(n), s.stride)
		taps[k] = b.reshape(tap, tap.Size()/group, group)
	}
	shape[axis], shape[3] = s.outputs(n), shape[3]*s.size
	return b.reshape(b.concat(1, taps), shape...)
}

// Emit implements [Layer].
func (l *Conv3DTranspose) Emit(b *Builder, x *Value) *Value {
	s := slide{3, &l.KernelSize, &l.Strides, &l.DilationRate, "valid"}
	return b.finish(b.spatial(x, 3, l.DataFormat, func(x *Value) *Value {
		sweeps, channels := b.sweeps(s, x), x.Channels()
		shape := s.kernelShape(l.Filters, channels)
		weights := b.variable(learned("kernel", shape, l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint))
		bias := b.bias(l.NoBias, l.Filters, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint)
		for axis := 0; axis < 3 && !b.Failed(); axis++ {
			x, sweeps[axis] = b.spreadAxis(x, axis, (*Conv2DTranspose)(l).scatter(b, sweeps[axis], x.Shape[axis], axis))
		}
		if b.Failed() {
			return x
		}
		// The taps run backwards, and Keras keeps the filters before the input channels.
		from, perTap := make([]int32, shapes.Size(shape)), channels*l.Filters
		for i := range from {
			tap, within := len(from)/perTap-1-i/perTap, i%perTap
			from[i] = int32(tap*perTap + within%l.Filters*channels + within/l.Filters)
		}
		kernel := weights.piece("reversed", s.kernelShape(channels, l.Filters), from)
		return b.convolveVolume(x, sweeps, graph.Conv{Groups: 1, Filters: l.Filters, Kernel: kernel, Bias: bias})
	}), l.Activation, l.ActivityRegularizer)
}

// spreadAxis surrounds the positions of an axis with zeros, and returns the sweep
// that then gathers what s scatters.
func (b *Builder) spreadAxis(x *Value, axis int, s scatter) (*Value, sweep) {
	shape, n, reach := slices.Clone(x.Shape), x.Shape[axis], (s.taps-1)*s.dilation
	before, after := shapes.Size(shape[:axis]), shapes.Size(shape[axis+1:])
	x = b.pad(b.reshape(x, before*n, 1, after), [2][2]int{{}, {0, s.stride - 1}})
	x = b.pad(b.reshape(x, before, n*s.stride, after), [2][2]int{{}, {reach, reach + s.stride}})
	shape[axis] = s.outputs + reach
	return b.reshape(b.slice(x, 1, s.crop, shape[axis], 1), shape...), sweep{s.taps, 1, s.dilation, [2]int{}}
}

// Emit implements [Layer].
func (l *MaxPooling3D) Emit(b *Builder, x *Value) *Value {
	return (*MaxPooling2D)(l).emit(b, x, 3, largest)
}

// Emit implements [Layer].
func (l *AveragePooling3D) Emit(b *Builder, x *Value) *Value {
	return (*MaxPooling2D)(l).emit(b, x, 3, mean)
}

// poolVolume pools along the width, and then along the depth and the height.
func (b *Builder) poolVolume(x *Value, s [3]sweep, r reducer) *Value {
	pool := func(x *Value, w graph.Window) *Value {
		if w == shapes.Point {
			return x
		}
		return b.apply(r(w), x)
	}
	depth, height, width, channels := x.Shape[0], x.Shape[1], s[2].outputs(x.Shape[2]), x.Channels()
	x = pool(b.reshape(x, depth*height, x.Shape[2], channels), windowOf(still, s[2]))
	x = pool(b.reshape(x, depth, height, width*channels), windowOf(s[0], s[1]))
	return b.reshape(x, s[0].outputs(depth), s[1].outputs(height), width, channels)
}

// Emit implements [Layer].
func (l *GlobalMaxPooling3D) Emit(b *Builder, x *Value) *Value {
	return (*GlobalMaxPooling2D)(l).emit(b, x, 3, largest)
}

// Emit implements [Layer].
func (l *GlobalAveragePooling3D) Emit(b *Builder, x *Value) *Value {
	return (*GlobalMaxPooling2D)(l).emit(b, x, 3, mean)
}
