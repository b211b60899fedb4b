package quantizeml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/quantizers"
)

// Float returns the float model that a file stands for, as an .h5 file of Keras 2,
// and the configuration that gives it the file's widths again.
func Float(file []byte) (float []byte, c quantizers.Config, err error) {
	f, err := parse(file)
	if err != nil {
		return nil, c, err
	}
	c = quantizers.Config{Target: target, Layers: map[string]quantizers.LayerConfig{}}
	for _, l := range f.Layers {
		widths := l.Quant.widths()
		if widths != (quantizers.LayerConfig{}) {
			c.Layers[l.Name] = widths
		}
	}
	if err := f.unquantize(); err != nil {
		return nil, c, err
	}
	var out bytes.Buffer
	err = f.encode(&out)
	return out.Bytes(), c, err
}

// A distortion says how a tensor of the file differs from the float model's: it
// is gain × that + offset. Calibration brings both about, to use a format's whole
// range, and makes up for them in the weights that follow. Each list repeats
// along the channels.
type distortion struct {
	gain, offset []float32
	// shifter is the Rescaling of the float model that the tensor comes from.
	shifter *savedLayer
}

// unquantize replaces the quantized layers by float ones.
func (f *savedModel) unquantize() (err error) {
	f.rectifyBeforePooling()
	tensors := map[string]distortion{}
	for _, l := range f.Layers {
		d := distortion{gain: []float32{1}, offset: []float32{0}}
		if l.isQuantized() {
			if len(l.Inputs) == 1 && tensors[l.Inputs[0]].gain != nil {
				d = tensors[l.Inputs[0]]
			}
			if d, err = l.unquantize(d); err != nil {
				return fmt.Errorf("layer %q: %w", l.Name, err)
			}
		}
		if l.Class == "Activation" && l.Config["alpha"] != nil { // QuantizeML's own
			if l.Config["activation"] == "leaky_relu" {
				l.Class, l.Config = "LeakyReLU", object{"name": l.Name, "alpha": l.Config["alpha"]}
			} else {
				delete(l.Config, "alpha")
			}
		}
		l.entry["class_name"], l.entry["config"] = l.Class, l.Config
		tensors[l.Name] = d
	}
	if f.isBuffered() {
		for _, l := range f.Layers {
			l.distribute()
		}
	}
	return nil
}

// distribute makes a float layer that takes a frame take a clip of any length.
func (l *savedLayer) distribute() {
	switch l.Class {
	case "InputLayer":
		shape, _ := l.Config["batch_input_shape"].([]any)
		if len(shape) > 0 {
			l.Config["batch_input_shape"] = slices.Insert(shape, 1, nil)
		}
	case "Concatenate":
		axis, _ := l.Axis.(float64)
		if axis > 0 {
			l.Config["axis"] = axis + 1
		}
	case "Identity", "Rescaling", "Add", "BufferTempConv", "DepthwiseBufferTempConv":
	default:
		l.entry["config"] = object{"name": l.Name, "layer": object{"class_name": l.Class, "config": l.Config}}
		l.entry["class_name"] = "TimeDistributed"
	}
}

// rectifyBeforePooling puts each ReLU back before the max pool that QuantizeML
// moved ahead of it, so that it fuses with its convolution.
func (f *savedModel) rectifyBeforePooling() {
	readers, places, pools := map[string]int{}, map[string]int{}, map[string][]string{}
	for i, l := range f.Layers {
		places[l.Name] = i
		for _, name := range l.Inputs {
			readers[name]++
		}
	}
	for i, l := range f.Layers {
		l.Inputs = references(l.entry["inbound_nodes"], pools)
		if l.Class != "QuantizedReLU" || len(l.Inputs) != 1 || readers[l.Inputs[0]] != 1 {
			continue
		}
		if slices.Contains(f.Outputs, l.Name) || slices.Contains(f.Outputs, l.Inputs[0]) {
			continue
		}
		at := places[l.Inputs[0]]
		pool := f.Layers[at]
		if pool.Class == "QuantizedMaxPool2D" && pool.Name == l.Inputs[0] {
			l.entry["inbound_nodes"] = pool.entry["inbound_nodes"]
			pool.entry["inbound_nodes"] = []any{[]any{reference(l.Name)}}
			l.Inputs, pool.Inputs = pool.Inputs, []string{l.Name}
			f.Layers[at], f.Layers[i], pools[l.Name] = l, pool, []string{pool.Name}
		}
	}
}

// unquantize makes l a float layer, given the distortion of its input, and
// returns that of its result.
func (l *savedLayer) unquantize(in distortion) (distortion, error) {
	out := distortion{gain: in.gain, offset: in.offset}
	l.Class = strings.TrimPrefix(l.Class, "Quantized")
	switch l.Class {
	case "InputQuantizer":
		out.offset = []float32{0}
		if !l.Signed {
			out.offset = scaled(l.weight("range_min").Values, -1)
		}
		l.Class, l.Config, out.shifter = "Identity", object{"name": l.Name}, l
	case "Rescaling":
		out.offset, out.shifter = scaled(in.offset, l.Scale), l
	case "Dense", "Conv2D", "Conv2DTranspose", "DepthwiseConv2D", "SeparableConv2D",
		"BufferTempConv", "DepthwiseBufferTempConv", "StatefulProjection":
		if err := l.foldIn(in); err != nil {
			return out, err
		}
		out.gain, out.offset = []float32{1}, []float32{0}
	case "MaxPool2D":
		l.Class = "MaxPooling2D"
	case "ReLU", "Activation", "Add", "Concatenate", "GlobalAveragePooling2D", "Flatten", "Reshape", "Permute", "Dropout",
		"ExtractToken", "StatefulRecurrent", "PicoPostProcessing":
	default:
		return out, fmt.Errorf("QuantizeML's Quantized%s is not supported", l.Class)
	}
	// A rescaling rate is undone in the weights of the layer that reads the result.
	// Where no such layer does, the rate is within a few thousandths of 1, and is ignored.
	rate := l.weight("rescaling_rate")
	if rate != nil && l.Class != "Add" {
		gain := make([]float32, max(len(out.gain), len(rate.Values)))
		for c := range gain {
			gain[c] = at(out.gain, c) * at(rate.Values, c)
		}
		out.gain = gain
	}
	delete(l.Config, "quant_config")
	l.Weights = slices.DeleteFunc(l.Weights, func(w *savedWeight) bool {
		return strings.HasPrefix(w.Name, "range_") || w.Name == "rescaling_rate"
	})
	return out, nil
}

func scaled(list []float32, factor float32) []float32 {
	list = slices.Clone(list)
	for i := range list {
		list[i] *= factor
	}
	return list
}

// foldIn changes the weights so that the layer takes the undistorted input.
func (l *savedLayer) foldIn(in distortion) error {
	if l.PaddingValue != nil {
		if err := l.padWithZero(&in); err != nil {
			return err
		}
	}
	w, bias := cmp.Or(l.weight("depthwise_kernel"), l.weight("kernel")), l.weight("bias")
	inputs, filters := w.Shape[len(w.Shape)-2], w.Shape[len(w.Shape)-1]
	shifted := slices.ContainsFunc(in.offset, func(v float32) bool { return v != 0 })
	mixesChannels := slices.Contains([]string{"Dense", "Conv2D", "BufferTempConv", "StatefulProjection"}, l.Class)
	if shifted && (bias == nil || len(bias.Values) != filters || !mixesChannels) {
		return errors.New("its input has a zero point, which only the bias of a Conv2D or a Dense can take up")
	}
	for i, v := range w.Values {
		input := i / filters % inputs
		if l.Class == "Conv2DTranspose" || l.Class == "DepthwiseBufferTempConv" {
			input = i % filters
		}
		w.Values[i] *= at(in.gain, input)
		if shifted {
			bias.Values[i%filters] += v * at(in.offset, input)
		}
	}
	return nil
}

// padWithZero shifts the float model's input so that the padding value is its zero.
func (l *savedLayer) padWithZero(in *distortion) error {
	if len(l.PaddingValue) == 0 {
		return errors.New("its padding_value is empty")
	}
	shift, needed := make([]float32, max(len(in.offset), len(l.PaddingValue))), false
	for c := range shift {
		pad := at(l.PaddingValue, c)
		shift[c] = at(in.offset, c) - pad
		needed = needed || max(shift[c], -shift[c]) > 1e-5*max(pad, -pad)
	}
	if needed {
		if in.shifter == nil {
			return errors.New("it pads with a value other than zero, and does not follow the input or a Rescaling")
		}
		in.shifter.entry["class_name"], in.shifter.Config["offset"] = "Rescaling", shift
		in.shifter.Config["scale"] = cmp.Or(in.shifter.Scale, 1)
	}
	in.offset, l.Config["padding"] = l.PaddingValue, "same"
	delete(l.Config, "padding_value")
	return nil
}
