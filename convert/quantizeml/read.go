package quantizeml

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-qat/qat/integer"
)

// Read returns the integer model that computes what QuantizeML does with a file.
// Of the layers that QuantizeML left in float it takes a final softmax or sigmoid.
//
// Shapes, if given, has the shape of one sample of each input.
// A model with temporal buffers needs them: its sample is a clip, with the frames
// on a new first axis.
func Read(data []byte, shapes ...[]int) (*integer.Model, error) {
	f, err := parse(data)
	if err != nil {
		return nil, err
	}
	r := &reader{
		build:  integer.Builder{Model: &integer.Model{Name: f.Name, Target: target}, Numbered: true},
		shapes: map[string][]int{}, inputs: map[string]*integer.Tensor{},
		values: map[string]value{}, buffers: map[string][]*integer.Tensor{},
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

// sample reads layers once, and returns the results of the named ones.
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

// clip reads the layers once for each frame, and stacks the results. Only the
// inputs' quantizers see the whole clip.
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
			r.Name = l.Name
			if clips[l.Name].frac == nil {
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
	case "QuantizedDense", "QuantizedConv2D", "QuantizedDepthwiseConv2D",
		"QuantizedSeparableConv2D", "QuantizedConv2DTranspose",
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
