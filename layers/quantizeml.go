package layers

import (
	"math"
	"reflect"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// QuantizeML's own float layers. There, buffers and states last from one call to
// the next. Here a sample is a whole sequence, and they start from zero in each.
func init() {
	register(&ExtractToken{}, &BufferTempConv{}, &DepthwiseBufferTempConv{},
		&StatefulProjection{}, &StatefulRecurrent{}, &PicoPostProcessing{})
}

// ExtractToken picks positions on an axis.
type ExtractToken struct {
	Base
	// Token is a list of positions, or a single one, which drops the axis.
	Token any `keras:"token"`
	Axis  int `keras:"axis,default=1"`
}

// Emit implements [Layer].
func (l *ExtractToken) Emit(b *Builder, x *Value) *Value {
	axis := b.axis(x, l.Axis)
	var positions []int
	if err := assign(reflect.ValueOf(&positions).Elem(), l.Token); err != nil {
		return b.Errorf("token: %w", err)
	}
	y := b.move(shapes.Take{Axis: axis, Indices: positions}, x)
	if reflect.ValueOf(l.Token).Kind() != reflect.Slice && !b.Failed() {
		return b.reshape(y, slices.Delete(slices.Clone(y.Shape), axis, axis+1)...)
	}
	return y
}

// BufferTempConv convolves a clip of frames, rows, columns and channels in time:
// each frame of the result comes from the last KernelSize frames.
type BufferTempConv struct {
	Base
	Filters    int  `keras:"filters"`
	KernelSize int  `keras:"kernel_size"`
	UseBias    bool `keras:"use_bias"`
}

// DepthwiseBufferTempConv is [BufferTempConv] for each channel alone.
type DepthwiseBufferTempConv struct {
	Base
	KernelSize int  `keras:"kernel_size"`
	UseBias    bool `keras:"use_bias"`
}

// Emit implements [Layer].
func (l *BufferTempConv) Emit(b *Builder, x *Value) *Value {
	return b.temporal(x, l.KernelSize, 1, l.UseBias, 1, 1, l.KernelSize*x.Channels(), l.Filters)
}

// Emit implements [Layer].
func (l *DepthwiseBufferTempConv) Emit(b *Builder, x *Value) *Value {
	return b.temporal(x, l.KernelSize, x.Channels(), l.UseBias, l.KernelSize, x.Channels())
}

// temporal convolves a clip as an image with a row for each frame.
func (b *Builder) temporal(x *Value, taps, groups int, biased bool, kernelShape ...int) *Value {
	if len(x.Shape) != 4 {
		return b.Errorf("want a clip of frames, rows, columns and channels, got shape %v", x.Shape)
	}
	n := kernelShape[len(kernelShape)-1]
	op := graph.Conv{Window: shapes.Point, Groups: groups, Filters: n}
	op.Size[0], op.Pad[0][0] = taps, taps-1
	op.Kernel = b.Weight(Weight{Name: "kernel", Shape: kernelShape, Initializer: Initializer{Class: "GlorotUniform"}})
	op.Bias = b.weightUnless(!biased, Weight{Name: "bias", Shape: []int{n}, Initializer: Initializer{Class: "Zeros"}})
	y := b.apply(op, b.reshape(x, x.Shape[0], x.Shape[1]*x.Shape[2], x.Channels()))
	return b.reshape(y, x.Shape[0], x.Shape[1], x.Shape[2], n)
}

// StatefulProjection is [Dense] on the last of every Subsample steps.
type StatefulProjection struct {
	Dense
	Subsample int `keras:"subsample,default=1"`
}

// Emit implements [Layer].
func (l *StatefulProjection) Emit(b *Builder, x *Value) *Value {
	n := l.Subsample
	if n > 1 {
		if len(x.Shape) != 2 || x.Shape[0]%n != 0 {
			return b.Errorf("want a sequence whose length is a multiple of %d, got shape %v", n, x.Shape)
		}
		x = b.slice(x, 0, n-1, x.Shape[0]/n, n)
	}
	return l.Dense.Emit(b, x)
}

// StatefulRecurrent keeps a complex state for each channel, which each step
// multiplies by a weight and adds the input to. The result has the state after
// each step, with its two parts on a new last axis.
type StatefulRecurrent struct{ Base }

// Emit implements [Layer].
func (*StatefulRecurrent) Emit(b *Builder, x *Value) *Value {
	if len(x.Shape) != 2 {
		return b.Errorf("want a sequence, got shape %v", x.Shape)
	}
	n := x.Channels()
	factor := func(name string) graph.Norm {
		weight := Weight{Name: name, Shape: []int{n}, Initializer: Initializer{Class: "GlorotUniform"}}
		return graph.Norm{Gamma: b.Weight(weight)}
	}
	byReal, byImag := factor("A_real"), factor("A_imag")
	re := b.slice(x, 0, 0, 1, 1)
	im := b.rescale(re, 0, 0)
	states := []*Value{re, im}
	for t := 1; t < x.Shape[0] && !b.Failed(); t++ {
		turned := b.apply(graph.Add{Subtract: true}, b.apply(byReal, re), b.apply(byImag, im))
		next := b.apply(graph.Add{}, turned, b.slice(x, 0, t, 1, 1))
		re, im = next, b.apply(graph.Add{}, b.apply(byImag, re), b.apply(byReal, im))
		states = append(states, re, im)
	}
	return b.transpose(b.reshape(b.concat(0, states), x.Shape[0], 2, n), []int{0, 2, 1})
}

// PicoPostProcessing gives 1 for each channel in which a predicted sequence
// misses the true one, its second input, by Threshold or more on average, and
// otherwise 0. No gradient passes it.
type PicoPostProcessing struct {
	Base
	Threshold float64 `keras:"threshold"`
}

// Positional implements [Positional].
func (*PicoPostProcessing) Positional() {}

// Emit implements [Layer].
func (l *PicoPostProcessing) Emit(b *Builder, x *Value) *Value {
	truth, ok := b.Argument(1, "y_true").(*Value)
	if !ok {
		return b.Errorf("want the true sequence as a second input")
	}
	sign := func(x, _ float32) float32 { return float32(math.Copysign(1, float64(x))) }
	difference := b.apply(graph.Add{Subtract: true}, x, truth)
	misses := b.Function("abs", func(x float32) float32 { return max(x, -x) }, sign, difference)
	return b.Function("step", func(x float32) float32 {
		if x >= float32(l.Threshold) {
			return 1
		}
		return 0
	}, func(_, _ float32) float32 { return 0 }, b.Call("", &GlobalAveragePooling1D{}, misses))
}
