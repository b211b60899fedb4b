package quantizeml

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// Read returns the integer model that computes what QuantizeML does with a file.
// Of the layers that QuantizeML left in float it takes a final softmax or sigmoid.
//
// Shapes, if given, has that of a sample of each input. A model with temporal
// buffers needs it: its sample is a clip, with the frames on a new first axis.
func Read(data []byte, shapes ...[]int) (*integer.Model, error) {
	f, err := parse(data)
	if err != nil {
		return nil, err
	}
	r := &reader{
		build:  integer.Builder{Model: &integer.Model{Name: f.Name, Target: target}, Numbered: true},
		shapes: map[string][]int{}, inputs: map[string]*integer.Tensor{}, values: map[string]value{}, buffers: map[string][]*integer.Tensor{},
	}
	for i, shape := range shapes[:min(len(shapes), len(f.Inputs))] {
		r.shapes[f.Inputs[i]] = shape
	}
	read := r.sample
	if f.isBuffered() {
		read = r.clip
	}
	outputs, err := read(f.Layers, f.Outputs)
	if err != nil {
		return nil, err
	}
	for _, name := range f.Inputs {
		if r.inputs[name] == nil {
			return nil, fmt.Errorf("want an InputLayer as input %q", name)
		}
		r.build.Model.Inputs = append(r.build.Model.Inputs, r.inputs[name])
	}
	for i, out := range outputs {
		r.build.Output(f.Outputs[i], out)
	}
	return r.build.Model, r.build.Model.Validate()
}

// sample reads layers, and returns the results of those that are named.
func (r *reader) sample(layers []*savedLayer, names []string) (results []*integer.Tensor, err error) {
	for _, l := range layers {
		var in []value
		for _, name := range l.Inputs {
			in = append(in, r.values[name])
		}
		r.savedLayer = *l
		if r.values[l.Name], err = r.layer(in); err != nil {
			return nil, fmt.Errorf("layer %q: %w", l.Name, err)
		}
	}
	for _, r.Name = range names {
		if r.values[r.Name].shape == nil {
			return nil, fmt.Errorf("the model has no layer %q", r.Name)
		}
		results = append(results, r.tensor(r.values[r.Name]))
	}
	return results, nil
}

// clip is sample for each frame in turn. The inputs are quantized whole.
func (r *reader) clip(layers []*savedLayer, names []string) (results []*integer.Tensor, err error) {
	var entry, rest []*savedLayer
	for _, l := range layers {
		if l.Class == "InputLayer" || l.Class == "InputQuantizer" {
			entry = append(entry, l)
		} else {
			rest = append(rest, l)
		}
	}
	if _, err := r.sample(entry, nil); err != nil {
		return nil, err
	}
	clips, frames := maps.Clone(r.values), make([][]*integer.Tensor, len(names))
	if len(entry) == 0 || len(clips[entry[0].Name].shape) != 4 {
		return nil, errors.New("it has temporal buffers: want the shape of a clip of frames, rows, columns and channels")
	}
	for frame := range clips[entry[0].Name].shape[0] {
		for _, l := range entry {
			if r.Name = l.Name; clips[l.Name].frac == nil {
				continue
			}
			if r.values[l.Name], err = r.take(clips[l.Name], 0, []int{frame}, true); err != nil {
				return nil, fmt.Errorf("layer %q: %w", l.Name, err)
			}
		}
		if results, err = r.sample(rest, names); err != nil {
			return nil, err
		}
		for i, t := range results {
			frames[i] = append(frames[i], r.build.Reshape(r.Name, t, append([]int{1}, t.Shape...)))
		}
	}
	for i, t := range results {
		results[i] = r.build.Add(r.Name, &integer.Concat{}, t.Like(append([]int{len(frames[i])}, t.Shape...)), frames[i]...)
	}
	return results, nil
}

const target = "fixedpoint"

type reader struct {
	savedLayer // a copy of the one being read
	build      integer.Builder
	values     map[string]value
	shapes     map[string][]int // of the inputs
	inputs     map[string]*integer.Tensor
	buffers    map[string][]*integer.Tensor // the last frames that each temporal layer read
}

var errFloat = errors.New("QuantizeML left it in float: quantize or train the model with data first")

func (r *reader) layer(in []value) (v value, err error) {
	switch {
	case r.Class == "InputLayer":
		return r.input()
	case len(in) == 0 || slices.ContainsFunc(in, func(v value) bool { return v.shape == nil }):
		return v, errors.New("want inputs from the layers before it")
	case !r.isQuantized():
		return r.float(in[0])
	case r.Class == "InputQuantizer":
		return r.inputQuantizer(in[0])
	case slices.ContainsFunc(in, func(v value) bool { return v.frac == nil }):
		return v, errors.New("want quantized inputs, got float")
	}
	switch v = in[0]; r.Class {
	case "QuantizedDense", "QuantizedConv2D", "QuantizedDepthwiseConv2D", "QuantizedSeparableConv2D", "QuantizedConv2DTranspose",
		"QuantizedBufferTempConv", "QuantizedDepthwiseBufferTempConv", "QuantizedStatefulProjection":
		v, err = r.weighted(v)
	case "QuantizedReLU":
		v, err = r.relu(v)
	case "QuantizedActivation":
		v, err = r.activation(v)
	case "QuantizedMaxPooling2D", "QuantizedMaxPool2D":
		v, err = r.maxPool(v)
	case "QuantizedGlobalAveragePooling2D":
		v, err = r.globalPool(v)
	case "QuantizedAdd", "QuantizedConcatenate":
		v, err = r.merge(in)
	case "QuantizedFlatten", "QuantizedReshape", "QuantizedPermute":
		v, err = r.rearrange(v)
	case "QuantizedExtractToken":
		v, err = r.extract(v)
	case "QuantizedStatefulRecurrent":
		return r.recurrent(v)
	case "QuantizedPicoPostProcessing":
		return r.anomalies(in)
	case "QuantizedRescaling":
		v.scales = each(v.channels(), func(c int) float32 { return v.scale(c) * r.Scale })
	case "QuantizedDropout":
	default:
		err = fmt.Errorf("%s is not supported", r.Class)
	}
	if err != nil || r.Quant.Output == nil {
		return v, err
	}
	return r.quantize(v)
}

// input takes integers as they are. Floats wait for their quantizer.
func (r *reader) input() (value, error) {
	shape := r.shapes[r.Name]
	if shape == nil {
		shape = r.Shape[min(1, len(r.Shape)):]
	}
	if len(shape) == 0 || shapes.Check(shape) != nil {
		return value{}, fmt.Errorf("want an input of known shape, got %v", shape)
	}
	t := &integer.Tensor{Name: r.Name, Shape: shape, Format: quantizers.Format{Scale: 1, Min: math.MinInt8, Max: math.MaxInt8}}
	r.inputs[r.Name] = t
	v := plain(t, make([]int, t.Channels()), 7)
	switch r.DType {
	case "int8":
	case "uint8":
		t.Zero, v.valueBits = math.MinInt8, 8
	case "int16":
		t.Type, t.Min, t.Max, v.valueBits = integer.Int16, math.MinInt16, math.MaxInt16, 15
	default:
		v.frac = nil
	}
	return v, nil
}

func (r *reader) inputQuantizer(in value) (value, error) {
	t, n, valueBits := in.source, in.channels(), r.Bits
	least, most := r.weight("range_min").Values, r.weight("range_max").Values
	if r.Signed {
		valueBits--
	}
	if r.inputs[r.Inputs[0]] == nil || t.Scales != nil || valueBits < 1 || valueBits > 15 {
		return in, fmt.Errorf("want 2 to 16 bits and an input of its own, got %d bits and %q", r.Bits, r.Inputs[0])
	}
	frac := each(n, func(c int) int {
		if r.Signed {
			return quantizers.MaxFracBits(valueBits, max(at(most, c), -at(most, c), at(least, c), -at(least, c)))
		}
		return quantizers.MaxFracBits(valueBits, at(most, c)-at(least, c))
	})
	v := plain(t, frac, valueBits)
	*t = *v.holder()
	if t.Name = r.Inputs[0]; r.Signed {
		return v, nil
	}
	zero, err := quantizers.NewFixedPoint(each(n, func(c int) float32 { return -at(least, c) }), []int{n}, valueBits, frac...)
	v = r.identity(v)
	v.bias, v.scales = zero.Values, each(n, func(int) float32 { return 1 })
	return v, err
}

// float reads a final softmax or sigmoid.
func (r *reader) float(v value) (value, error) {
	function, _ := r.Config["activation"].(string)
	if r.Class == "Softmax" && r.Config["axis"] == -1.0 {
		function = "softmax"
	} else if r.Class != "Activation" {
		return v, errFloat
	}
	if function == "linear" {
		return v, nil
	}
	if function != "softmax" && function != "sigmoid" || v.frac == nil {
		return v, errFloat
	}
	logits := r.tensor(v)
	out := &integer.Tensor{Shape: v.shape, Format: integer.Probability}
	if logits.Type != integer.Int8 || !uniform(logits.Scales) {
		logits, out.Type, out.Format = r.narrow(logits), integer.Int16, integer.Probability16
	}
	var op integer.Op
	switch step := float64(logits.Channel(0).Scale); {
	case function == "sigmoid":
		op = integer.NewTable(function, logits.Type, func(code int32) int32 { return out.Quantize(sigmoid(logits.Channel(0).Dequantize(code))) })
	case logits.Type == integer.Int8:
		op = integer.NewSoftmax(step)
	default:
		op = integer.NewSoftmax16(step)
	}
	return plain(r.build.Add(r.Name, op, out, logits), nil, 0), nil
}

// narrow returns logits in 16 bits, from −128 to 128.
func (r *reader) narrow(t *integer.Tensor) *integer.Tensor {
	const frac = 8
	n := t.Channels()
	op := &integer.Dense{Weights: integer.Weights{Codes: shapes.Ungroup(slices.Repeat([]int8{1}, n), 1, n, n), Bits: 2, Bias: make([]int64, n)}}
	op.Channels = each(n, func(c int) quantizers.Channel {
		return quantizers.Channel{Factor: 1, Scale: 1, Rescale: quantizers.NewRescale(math.Ldexp(float64(t.Channel(c).Scale), frac), 24, quantizers.HalfUp)}
	})
	return r.build.Add(r.Name, op, plain(t, slices.Repeat([]int{frac}, n), 15).holder(), t)
}
