package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Kind is the base name of a [Layer]'s operator.
type Kind string

// The kinds of layer.
const (
	InputQuantizer Kind = baseQuantizer
	Conv2D         Kind = baseConv
	Depthwise2D    Kind = baseDepthwise
	Dense1D        Kind = baseDense
	Add            Kind = baseAdd
)

// A Layer is a node of [Domain] that is quantized by hand, as QuantizeML's ONNX
// layers are: set its weights, build it, and quantize it from a calibration range.
// Shapes are those of a sample, with channels first.
type Layer struct {
	Name string
	Kind Kind
	// Shape is the result's. Give it for an InputQuantizer; Build infers the others'.
	Shape []int
	// Strides and Pad are a convolution's. Strides are 1 by default.
	Strides [2]int
	Pad     [2][2]int
	// MaxPool, if not nil, follows a convolution, and GlobalAvgPool follows its ReLU.
	MaxPool             *integer.Window
	GlobalAvgPool, ReLU bool

	weights  map[string]*tensor.Dense
	inputs   []*Layer
	operator operator
	pixels   int // that the global pool sums
	integers *fusedWeights
	shifts   [2][]int32
	scale    []float64
}

// SetWeight sets the float32 "kernel", with output channels first, the "bias", or
// the "max_value" of the ReLU.
func (l *Layer) SetWeight(name string, value *tensor.Dense) error {
	var known []string
	if l.Kind != InputQuantizer && l.Kind != Add {
		known = []string{"kernel", "bias", "max_value"}
	}
	switch {
	case !slices.Contains(known, name):
		return l.errorf("want one of the weights %q, got %q", known, name)
	case value == nil || value.Dtype() != tensor.Float32:
		return l.errorf("want float32 values as its %s", name)
	}
	weights := map[string]*tensor.Dense{}
	maps.Copy(weights, l.weights)
	weights[name] = tensor.Materialize(value).Clone().(*tensor.Dense)
	l.weights, l.inputs, l.scale = weights, nil, nil
	return nil
}

func (l *Layer) errorf(format string, args ...any) error {
	return fmt.Errorf("layer %q (%s): %w", l.Name, l.Kind, fmt.Errorf(format, args...))
}

func (l *Layer) weight(name string) []float32 {
	w := l.weights[name]
	if w != nil {
		return parallel.View[float32](w.Raw)
	}
	return nil
}

// OpType returns the name of a built layer's operator.
func (l *Layer) OpType() string { return l.operator.name() }

// Scale returns the number of codes to a unit in each channel of a quantized layer's result.
func (l *Layer) Scale() []float64 { return slices.Clone(l.scale) }

// Build checks the weights against the inputs, and infers the shape. Without
// downscale the result is the int32 accumulator.
func (l *Layer) Build(downscale bool, inputs ...*Layer) error {
	want, known := map[Kind]int{InputQuantizer: 0, Conv2D: 1, Depthwise2D: 1, Dense1D: 1, Add: 2}[l.Kind]
	narrow := func(x *Layer) bool {
		return x != nil && x.inputs != nil && (x.operator.scaled || x.Kind == InputQuantizer)
	}
	if !known || len(inputs) != want || slices.ContainsFunc(inputs, func(x *Layer) bool { return !narrow(x) }) {
		return l.errorf("want a known kind and %d inputs that are built and downscaled, got %d", want, len(inputs))
	}
	convolves := l.Kind == Conv2D || l.Kind == Depthwise2D
	o := operator{
		base: string(l.Kind), biased: l.weight("bias") != nil, scaled: downscale && l.Kind != InputQuantizer,
		relu: l.ReLU, clipped: l.ReLU && l.weight("max_value") != nil, maxPool: l.MaxPool != nil,
		globalPool: l.GlobalAvgPool,
	}
	var err error
	switch {
	case (o.maxPool || o.globalPool) && !convolves || o.relu && want != 1 || o.clipped && len(l.weight("max_value")) != 1:
		err = errors.New("only a convolution has pools, and only a layer with a kernel a ReLU, with one max_value")
	case l.Kind == InputQuantizer && (len(l.Shape) == 0 || shapes.Check(l.Shape) != nil):
		err = fmt.Errorf("want a shape, got %v", l.Shape)
	case l.Kind == Add && !slices.Equal(inputs[0].Shape, inputs[1].Shape):
		err = fmt.Errorf("want inputs of one shape, got %v and %v", inputs[0].Shape, inputs[1].Shape)
	case l.Kind == Add:
		l.Shape = inputs[0].Shape
	case want == 1:
		o.flatten = !convolves && len(inputs[0].Shape) > 1
		l.Shape, err = l.infer(inputs[0].Shape)
	}
	if err != nil {
		return l.errorf("%w", err)
	}
	l.operator, l.inputs, l.scale = o, append([]*Layer{}, inputs...), nil
	return nil
}

func (l *Layer) infer(in []int) ([]int, error) {
	if l.weight("kernel") == nil {
		return nil, errors.New("it has no kernel")
	}
	k := []int(l.weights["kernel"].Shape())
	fits := len(k) == 4 && len(in) == 3 && (l.Kind == Conv2D && k[1] == in[0] ||
		l.Kind == Depthwise2D && k[0] == in[0] && k[1] == 1)
	if l.Kind == Dense1D {
		fits = len(k) == 2 && k[1] == shapes.Size(in)
	}
	bias := l.weight("bias")
	if !fits || bias != nil && len(bias) != k[0] {
		return nil, fmt.Errorf("a kernel of shape %v and %d biases do not fit an input of shape %v", k, len(bias), in)
	}
	if l.Kind == Dense1D {
		return k[:1:1], nil
	}
	l.Strides = cmp.Or(l.Strides, shapes.Point.Stride)
	window := shapes.Window{Size: [2]int(k[2:]), Stride: l.Strides, Dilation: shapes.Point.Dilation, Pad: l.Pad}
	size, err := window.Output(in[1], in[2])
	if err == nil && l.MaxPool != nil {
		pool := *l.MaxPool
		pool.Dilation = shapes.Point.Dilation
		size, err = pool.Output(size[0], size[1])
	}
	l.pixels = 1
	if l.GlobalAvgPool {
		l.pixels, size = size[0]*size[1], [2]int{1, 1}
	}
	return []int{k[0], size[0], size[1]}, err
}

// WriteLayers writes a model of quantized layers, each after its inputs. Its float
// inputs are the input quantizers', and its float output is the last layer's.
func WriteLayers(w io.Writer, layers ...*Layer) error {
	g, names := newGraph(), map[*Layer]string{}
	if len(layers) == 0 {
		return errors.New("want at least one layer")
	}
	for _, l := range layers {
		var inputs []string
		for _, x := range l.inputs {
			inputs = append(inputs, names[x])
		}
		if l.scale == nil || slices.Contains(inputs, "") {
			return l.errorf("want it quantized, and after its inputs")
		}
		g.scope = cmp.Or(l.Name, "layer")
		names[l] = l.node(g, inputs)
	}
	last, name := layers[len(layers)-1], g.unique("output")
	ones := slices.Repeat([]float32{1}, len(last.scale))
	g.fusedAs(name, operator{base: baseDequantizer}, ones, nil, names[last], last.steps(g))
	g.outputs = append(g.outputs, valueInfo(name, wire.Float, last.Shape))
	_, err := w.Write(g.modelProto("model"))
	return err
}

func (l *Layer) steps(g *graph) string {
	steps := make([]float32, len(l.scale))
	for c, scale := range l.scale {
		steps[c] = float32(1 / scale)
	}
	return g.constant(wire.Float, l.Shape[:1], steps)
}

func (l *Layer) node(g *graph, inputs []string) string {
	var attributes []message
	n := l.Shape[0]
	switch l.Kind {
	case InputQuantizer:
		name, perm := g.unique(g.scope), make([]int, len(l.Shape)+1)
		for i := range perm {
			perm[i] = i
		}
		g.inputs = append(g.inputs, valueInfo(name, wire.Float, l.Shape))
		attributes = append(attributes, intsAttribute("perm", perm...))
		inputs = []string{name, l.steps(g), g.constant(wire.Int8, l.Shape[:1], make([]int8, n))}
	case Add:
		perChannel := append([]int{1, n}, slices.Repeat([]int{1}, len(l.Shape)-1)...)
		inputs = append(inputs, g.constant(wire.Int32, perChannel, l.shifts[0]),
			g.constant(wire.Int32, perChannel, l.shifts[1]))
		if l.operator.scaled {
			inputs = append(inputs, g.constant(wire.Float, perChannel, l.integers.divisors))
		}
	default:
		inputs = append(inputs, l.integers.inputs(g, l.operator)...)
	}
	if l.Kind == Conv2D || l.Kind == Depthwise2D {
		attributes = append(attributes, intsAttribute("strides", l.Strides[:]...))
	}
	if l.Kind == Depthwise2D {
		attributes = append(attributes, intAttribute("groups", n))
	}
	p := l.MaxPool
	if p != nil {
		attributes = append(attributes, poolAttributes(p.Size, p.Stride, p.Pad)...)
	}
	scales := make([]float32, n)
	for c, scale := range l.scale {
		scales[c] = float32(scale)
	}
	return g.fused(l.operator, scales, attributes, inputs...)
}
