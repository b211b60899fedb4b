package quantizeml

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

type object = kerasfile.Object

// A savedModel is the functional Keras 2 model in a file. Decoding leaves its
// dequantizers out: a float layer that reads a quantized one implies them.
type savedModel struct {
	Name            string
	Layers          []*savedLayer // each after those that it reads
	Inputs, Outputs []string

	config object // as decoded
}

// A savedLayer is called once, on the results of the layers that Inputs names.
type savedLayer struct {
	Name, Class string
	Inputs      []string
	Config      object
	Weights     []*savedWeight
	// settings is Config in typed form, for a decoded layer that is not float.
	settings

	entry object // as decoded
}

// settings are the keys of the quantized layers' configs.
type settings struct {
	Shape        []int           `json:"batch_input_shape"`
	DType        any             `json:"dtype"`
	Strides      [2]int          `json:"strides"`
	Dilation     [2]int          `json:"dilation_rate"`
	PoolSize     [2]int          `json:"pool_size"`
	Padding      string          `json:"padding"`
	PaddingValue []float32       `json:"padding_value"`
	DataFormat   string          `json:"data_format"`
	KeepDims     bool            `json:"keepdims"`
	MaxValue     *float32        `json:"max_value"`
	Average      bool            `json:"average"`
	Axis         any             `json:"axis"`
	TargetShape  []int           `json:"target_shape"`
	Dims         []int           `json:"dims"`
	Scale        float32         `json:"scale"`
	Activation   string          `json:"activation"`
	Alpha        float32         `json:"alpha"`
	Token        json.RawMessage `json:"token"`
	Subsample    int             `json:"subsample"`
	Threshold    float64         `json:"threshold"`
	Bits         int             `json:"bitwidth"`
	Signed       bool            `json:"signed"`
	Quant        quantConfig     `json:"quant_config"`
}

// A savedWeight has a name such as "kernel" or "range_max".
type savedWeight struct {
	Name   string
	Shape  []int
	Values []float32
}

// weight returns the named weight, or nil.
func (l *savedLayer) weight(name string) *savedWeight {
	i := slices.IndexFunc(l.Weights, func(w *savedWeight) bool { return w.Name == name })
	if i >= 0 {
		return l.Weights[i]
	}
	return nil
}

// isQuantized reports whether the layer's class is one of QuantizeML's that compute on integers.
func (l *savedLayer) isQuantized() bool {
	return strings.HasPrefix(l.Class, "Quantized") || l.Class == "InputQuantizer"
}

// isBuffered reports whether the model takes a frame at a time, and keeps some from call to call.
func (f *savedModel) isBuffered() bool {
	return slices.ContainsFunc(f.Layers, func(l *savedLayer) bool { return strings.HasSuffix(l.Class, "BufferTempConv") })
}

const custom = "Custom>"

var quantizedClass = regexp.MustCompile(`"class_name": ?"Custom(>|\\u003e)(Quantized\w+|InputQuantizer)"`)

// Recognize reports whether the JSON config of a Keras model has QuantizeML's quantized layers.
func Recognize(config []byte) bool {
	return bytes.Contains(config, []byte(`"quant_config"`)) && quantizedClass.Match(config)
}

func parse(data []byte) (*savedModel, error) {
	file, err := kerasfile.ParseH5(data)
	if err != nil {
		return nil, err
	}
	root, err := kerasfile.ParseJSON(file.Config)
	if err != nil {
		return nil, fmt.Errorf("the model's config: %w", err)
	}
	config := root.Object("config")
	if config["output_layers"] == nil {
		return nil, errors.New("want a functional model, as QuantizeML's quantize returns")
	}
	f := &savedModel{Name: config.Text("name"), config: config}
	dequantized := map[string][]string{} // the inputs of each dequantizer
	for _, value := range config.List("layers") {
		entry := kerasfile.AsObject(value)
		l := &savedLayer{
			Name: entry.Text("name"), Class: strings.TrimPrefix(entry.Text("class_name"), custom),
			Inputs: references(entry["inbound_nodes"], dequantized), Config: entry.Object("config"), entry: entry,
		}
		if l.Class == "Dequantizer" {
			dequantized[l.Name] = l.Inputs
			continue
		}
		if err := l.decode(file.Weights.Group(l.Name)); err != nil {
			return nil, fmt.Errorf("layer %q: %w", l.Name, err)
		}
		f.Layers = append(f.Layers, l)
	}
	f.Inputs, f.Outputs = references(config["input_layers"], nil), references(config["output_layers"], dequantized)
	return f, nil
}

// references lists the layers that a nest of references names. A reference to result
// i of a layer in replaced is rewritten, in place, to name replaced[layer][i].
func references(value any, replaced map[string][]string) (names []string) {
	items, _ := value.([]any)
	table := kerasfile.AsObject(value)
	if r, keywords, ok := kerasfile.AsReference(value); ok {
		if r.Result >= 0 && r.Result < len(replaced[r.Layer]) {
			r.Layer = replaced[r.Layer][r.Result]
			copy(items, reference(r.Layer))
		}
		names, items, table = []string{r.Layer}, nil, keywords
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		items = append(items, table[key])
	}
	for _, item := range items {
		names = append(names, references(item, replaced)...)
	}
	return names
}

// reference returns the decoded JSON that names a layer's only result.
func reference(layer string) []any { return []any{layer, 0.0, 0.0} }

func (l *savedLayer) decode(g *hdf5.Group) error {
	names, err := kerasfile.Names(g, "weight_names")
	if err != nil || l.Config == nil {
		return cmp.Or(err, errors.New("it has no config"))
	}
	for _, name := range names {
		a := g.Dataset(name)
		values, err := a.Float32s()
		if err != nil {
			return fmt.Errorf("weight %q: %w", name, err)
		}
		if len(values) == 0 || !kernel.Finite(values) {
			return fmt.Errorf("weight %q is empty, or holds a value that is not finite", name)
		}
		l.Weights = append(l.Weights, &savedWeight{kerasfile.ShortName(name), a.Shape, values})
	}
	if !l.isQuantized() && l.Class != "InputLayer" {
		return nil
	}
	l.Strides, l.Dilation = shapes.Point.Stride, shapes.Point.Dilation
	text, err := json.Marshal(l.Config)
	if err == nil {
		err = json.Unmarshal(text, &l.settings)
	}
	if err != nil {
		return err
	}
	if l.DataFormat == "channels_first" {
		return errors.New("want channels last")
	}
	return l.checkWeights()
}

// weightRanks has the weights that each class needs, with the rank of each unless it is free.
var weightRanks = map[string]map[string]int{
	"InputQuantizer":                    {"range_min": 0, "range_max": 0},
	"QuantizedDense":                    {"kernel": 2},
	"QuantizedStatefulProjection":       {"kernel": 2},
	"QuantizedStatefulRecurrent":        {"A_real": 1, "A_imag": 1},
	"QuantizedBufferTempConv":           {"kernel": 4},
	"QuantizedDepthwiseBufferTempConv":  {"kernel": 2},
	"QuantizedConv2D":                   {"kernel": 4},
	"QuantizedConv2DTranspose":          {"kernel": 4},
	"QuantizedDepthwiseConv2D":          {"depthwise_kernel": 4},
	"QuantizedDepthwiseConv2DTranspose": {"depthwise_kernel": 4},
	"QuantizedSeparableConv2D":          {"depthwise_kernel": 4, "pointwise_kernel": 4},
}

func (l *savedLayer) checkWeights() error {
	for name, rank := range weightRanks[l.Class] {
		w := l.weight(name)
		if w == nil || rank > 0 && len(w.Shape) != rank {
			return fmt.Errorf("want a weight %q of %d axes", name, rank)
		}
		if name == "depthwise_kernel" && w.Shape[3] != 1 {
			return fmt.Errorf("want a depth multiplier of 1, got %d", w.Shape[3])
		}
	}
	if l.Quant.Output != nil && l.weight("range_max") == nil {
		return errors.New("its output quantizer has no range_max")
	}
	if l.Class == "QuantizedDepthwiseConv2DTranspose" {
		return l.widenTranspose()
	}
	return nil
}

// widenTranspose makes a depthwise transposed convolution, which Keras lacks,
// an ordinary one with a diagonal kernel.
func (l *savedLayer) widenTranspose() error {
	w := l.weight("depthwise_kernel")
	n := w.Shape[2]
	shape := []int{w.Shape[0], w.Shape[1], n, n}
	if err := shapes.Check(shape); err != nil {
		return err
	}
	*w = savedWeight{"kernel", shape, shapes.Ungroup(w.Values, 1, n, n)}
	l.Class, l.Config["filters"] = "QuantizedConv2DTranspose", n
	maps.DeleteFunc(l.Config, func(key string, _ any) bool { return strings.HasPrefix(key, "depth") })
	return nil
}
