package layers

import (
	"fmt"
	"strings"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&Conv1DTranspose{}, &Conv2DTranspose{}) }

// Conv2DTranspose is the transpose of a convolution, which enlarges an image.
//
// It runs as one small convolution for each position within a stride, which
// wastes no multiply. If a batch norm follows, it runs as one convolution over
// the input spread out with zeros, so that the batch norm folds into it. Training
// skips those zeros; a device multiplies them.
type Conv2DTranspose struct {
	Base
	Filters             int          `keras:"filters"`
	KernelSize          []int        `keras:"kernel_size"`
	Strides             []int        `keras:"strides,default=1"`
	Padding             string       `keras:"padding,default=valid"`
	OutputPadding       []int        `keras:"output_padding,omitzero"`
	DataFormat          string       `keras:"data_format,default=channels_last"`
	DilationRate        []int        `keras:"dilation_rate,default=1"`
	Activation          Nonlinearity `keras:"activation,default=linear"`
	NoBias              bool         `keras:"use_bias,not"`
	KernelInitializer   Initializer  `keras:"kernel_initializer,default=GlorotUniform"`
	BiasInitializer     Initializer  `keras:"bias_initializer,default=Zeros"`
	KernelRegularizer   Regularizer  `keras:"kernel_regularizer"`
	BiasRegularizer     Regularizer  `keras:"bias_regularizer"`
	ActivityRegularizer Regularizer  `keras:"activity_regularizer"`
	KernelConstraint    Constraint   `keras:"kernel_constraint"`
	BiasConstraint      Constraint   `keras:"bias_constraint"`
	_                   struct{}     `keras:"groups,only=1"`

	// spread says whether the input is spread out with zeros. The first call decides,
	// because the two forms cut the kernel differently and all calls share it.
	spread *bool
}

// Conv1DTranspose is [Conv2DTranspose] for a sequence.
type Conv1DTranspose Conv2DTranspose

// Emit implements [Layer].
func (l *Conv2DTranspose) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, 2) }

// Emit implements [Layer].
func (l *Conv1DTranspose) Emit(b *Builder, x *Value) *Value {
	return (*Conv2DTranspose)(l).emit(b, x, 1)
}

// A scatter is one axis of a transposed convolution: tap t adds input i to
// output i×stride + t×dilation − crop.
type scatter struct{ taps, stride, dilation, crop, outputs int }

func (l *Conv2DTranspose) emit(b *Builder, x *Value, rank int) *Value {
	s := slide{rank, &l.KernelSize, &l.Strides, &l.DilationRate, "valid"}
	// A ReLU is applied to each phase, where it fuses into the convolution. Any other
	// activation is applied once, to the joined result.
	var early, late Nonlinearity = nil, l.Activation
	if late == "relu" || late == "relu6" {
		early, late = late, nil
	}
	return b.finish(b.spatial(x, rank, l.DataFormat, func(x *Value) *Value {
		w := b.window(s, x)
		axes := l.scatters(b, w, x, rank)
		shape := s.kernelShape(l.Filters, x.Channels())
		weights := b.variable(learned("kernel", shape, l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint))
		bias := b.bias(l.NoBias, l.Filters, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint)
		if l.spread == nil {
			const maxPhases = 64
			gaps := w.Size[0] < w.Stride[0] || w.Size[1] < w.Stride[1] || w.Dilation != [2]int{1, 1}
			l.spread = new(b.normalized || gaps || w.Stride[0]*w.Stride[1] > maxPhases)
		}
		var spread [2]int
		if *l.spread {
			spread = w.Stride
			x = b.spread(x, w.Stride)
			axes[0].stride, axes[1].stride = 1, 1
		}
		if b.Failed() {
			return x
		}
		var rows []*Value
		for row := range axes[0].stride {
			var columns []*Value
			for column := range axes[1].stride {
				columns = append(columns, b.activate(early, b.phase(x, axes, [2]int{row, column}, spread, weights, bias)))
			}
			rows = append(rows, b.concat(2, columns))
		}
		// Joined side by side, the phases already lie in the order of the result.
		y := b.concat(1, rows)
		if b.Failed() {
			return y
		}
		y = b.reshape(y, y.Shape[0]*axes[0].stride, y.Shape[1]/axes[0].stride*axes[1].stride, l.Filters)
		return b.slice(b.slice(y, 0, 0, axes[0].outputs, 1), 1, 0, axes[1].outputs, 1)
	}), late, l.ActivityRegularizer)
}

func (l *Conv2DTranspose) scatters(b *Builder, w graph.Window, x *Value, rank int) (axes [2]scatter) {
	for axis := range axes {
		s := sweep{size: w.Size[axis], stride: w.Stride[axis], dilation: w.Dilation[axis]}
		axes[axis] = l.scatter(b, s, x.Shape[axis], axis+rank-2)
	}
	return axes
}

// scatter describes the layer's i-th axis, of length n. The one row of a sequence is axis −1.
func (l *Conv2DTranspose) scatter(b *Builder, s sweep, n, i int) scatter {
	same := strings.EqualFold(l.Padding, "same")
	if !same && !strings.EqualFold(l.Padding, "valid") {
		b.Errorf(`want the padding "valid" or "same", got %q`, l.Padding)
	}
	span := (s.size-1)*s.dilation + 1
	full := (n-1)*s.stride + span
	outputs := full + max(s.stride-span, 0)
	if same {
		outputs = n * s.stride
	}
	if i >= 0 && len(l.OutputPadding) > 0 {
		extra := l.OutputPadding[min(i, len(l.OutputPadding)-1)]
		if extra < 0 || extra >= s.stride {
			b.Errorf("want an output_padding below the strides %v, got %v", l.Strides, l.OutputPadding)
		}
		outputs = full + extra
		if same {
			outputs -= span / 2 * 2
		}
	}
	return scatter{s.size, s.stride, s.dilation, max(full-outputs, 0) / 2, outputs}
}

// spread puts stride − 1 zeros after each row and column of an image.
func (b *Builder) spread(x *Value, stride [2]int) *Value {
	height, width, channels := x.Shape[0], x.Shape[1]*stride[1], x.Channels()
	if stride[1] > 1 {
		padded := b.move(shapes.Pad{Amounts: [][2]int{{}, {}, {0, (stride[1] - 1) * channels}}}, x)
		x = b.reshape(padded, height, width, channels)
	}
	return b.reshape(b.pad(x, [2][2]int{{}, {0, (stride[0] - 1) * width}}), height*stride[0], width, channels)
}

// phase computes the outputs that lie at one position within each stride.
func (b *Builder) phase(x *Value, axes [2]scatter, position, spread [2]int, weights *Variable, bias *graph.Param) *Value {
	if b.Failed() {
		return x
	}
	filters, channels := weights.Shape[len(weights.Shape)-2], x.Channels()
	op := graph.Conv{Window: shapes.Point, Groups: 1, Filters: filters, Bias: bias}
	var taps [2][]int
	var cut [2][2]int
	for axis, s := range axes {
		var offsets []int // of the input that each tap reads
		for t := s.taps - 1; t >= 0; t-- {
			reach := position[axis] + s.crop - t*s.dilation
			if reach%s.stride == 0 {
				taps[axis], offsets = append(taps[axis], t), append(offsets, reach/s.stride)
			}
		}
		outputs := (s.outputs + s.stride - 1) / s.stride
		for side, margin := range [2]int{-offsets[0], outputs + offsets[len(offsets)-1] - x.Shape[axis]} {
			op.Pad[axis][side], cut[axis][side] = max(margin, 0), max(-margin, 0)
		}
		op.Size[axis], op.Dilation[axis] = len(offsets), s.dilation
	}
	// Keras keeps the filters before the input channels.
	from := make([]int32, 0, op.Taps()*channels*filters)
	for _, row := range taps[0] {
		for _, column := range taps[1] {
			for i := range channels * filters {
				from = append(from, int32(((row*axes[1].taps+column)*filters+i%filters)*channels+i/filters))
			}
		}
	}
	name := fmt.Sprint(position[0], "_", position[1])
	op.Kernel = weights.piece(name, []int{op.Size[0], op.Size[1], channels, filters}, from)
	if op.Dilation == [2]int{1, 1} && cut[0][0]+cut[1][0] == 0 && op.Pad[0][0] < op.Size[0] && op.Pad[1][0] < op.Size[1] {
		op.Spread = spread
	}
	if cut[0][0]+cut[0][1] < x.Shape[0] && cut[1][0]+cut[1][1] < x.Shape[1] {
		return b.apply(op, b.crop(x, cut))
	}
	// The phase reads only padding, which leaves nothing to crop beforehand.
	return b.crop(b.apply(op, x), cut)
}
