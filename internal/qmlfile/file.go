package qmlfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// A File is a model. Its dequantizers are left out: a float layer that reads a
// quantized one implies them.
type File struct {
	Name            string
	Layers          []*Layer // each after those that it reads
	Inputs, Outputs []string

	config map[string]any // as decoded
}

// A Layer is called once, on the results of the layers that Inputs names.
type Layer struct {
	Name, Class string
	Inputs      []string
	Config      map[string]any
	Weights     []*Weight
	// Settings is Config in typed form, for a decoded layer that is not float.
	Settings

	entry map[string]any // as decoded
}

// Settings are the keys of the quantized layers' configs.
type Settings struct {
	Shape        []int                  `json:"batch_input_shape"`
	DType        any                    `json:"dtype"`
	Strides      [2]int                 `json:"strides"`
	Dilation     [2]int                 `json:"dilation_rate"`
	PoolSize     [2]int                 `json:"pool_size"`
	Padding      string                 `json:"padding"`
	PaddingValue []float32              `json:"padding_value"`
	DataFormat   string                 `json:"data_format"`
	KeepDims     bool                   `json:"keepdims"`
	MaxValue     *float32               `json:"max_value"`
	Average      bool                   `json:"average"`
	Axis         any                    `json:"axis"`
	TargetShape  []int                  `json:"target_shape"`
	Dims         []int                  `json:"dims"`
	Scale        float32                `json:"scale"`
	Activation   string                 `json:"activation"`
	Alpha        float32                `json:"alpha"`
	Token        json.RawMessage        `json:"token"`
	Subsample    int                    `json:"subsample"`
	Threshold    float64                `json:"threshold"`
	Bits         int                    `json:"bitwidth"`
	Signed       bool                   `json:"signed"`
	Quant        quantizers.QuantConfig `json:"quant_config"`
}

// A Weight has a name such as "kernel" or "range_max".
type Weight struct {
	Name   string
	Shape  []int
	Values []float32
}

// Weight returns the named weight, or nil.
func (l *Layer) Weight(name string) *Weight {
	if i := slices.IndexFunc(l.Weights, func(w *Weight) bool { return w.Name == name }); i >= 0 {
		return l.Weights[i]
	}
	return nil
}

// IsQuantized reports whether the layer's class is one of QuantizeML's that compute on integers.
func (l *Layer) IsQuantized() bool {
	return strings.HasPrefix(l.Class, "Quantized") || l.Class == "InputQuantizer"
}

// Buffered reports whether the model takes a frame at a time, and keeps some from call to call.
func (f *File) Buffered() bool {
	return slices.ContainsFunc(f.Layers, func(l *Layer) bool { return strings.HasSuffix(l.Class, "BufferTempConv") })
}

const custom = "Custom>"

var quantizedClass = regexp.MustCompile(`"class_name": ?"Custom(>|\\u003e)(Quantized\w+|InputQuantizer)"`)

// Recognize reports whether a model's config is from QuantizeML.
func Recognize(config []byte) bool {
	return bytes.Contains(config, []byte(`"quant_config"`)) && quantizedClass.Match(config)
}

// Parse decodes a whole file.
func Parse(data []byte) (*File, error) {
	root, err := hdf5.Parse(data)
	if err != nil {
		return nil, err
	}
	text, err := texts(root, "model_config")
	if err != nil {
		return nil, err
	}
	var config map[string]any
	if err := json.Unmarshal([]byte(strings.Join(text, "")), &config); err != nil {
		return nil, fmt.Errorf("the model's config: %w", err)
	}
	return Decode(config, root.Group("model_weights"))
}

func texts(g *hdf5.Group, attribute string) ([]string, error) {
	if g.Attr(attribute) == nil {
		return nil, nil
	}
	return g.Attr(attribute).Strings()
}

// Decode reads a model's config, which it takes over, and its weights.
func Decode(model map[string]any, weights *hdf5.Group) (*File, error) {
	config, _ := model["config"].(map[string]any)
	entries, _ := config["layers"].([]any)
	if config["output_layers"] == nil {
		return nil, errors.New("want a functional model, as QuantizeML's quantize returns")
	}
	f := &File{config: config}
	f.Name, _ = config["name"].(string)
	sources := map[string][]string{} // of each dequantizer
	for _, entry := range entries {
		l := new(Layer)
		l.entry, _ = entry.(map[string]any)
		l.Name, _ = l.entry["name"].(string)
		l.Class, _ = l.entry["class_name"].(string)
		l.Config, _ = l.entry["config"].(map[string]any)
		l.Class, l.Inputs = strings.TrimPrefix(l.Class, custom), references(l.entry["inbound_nodes"], sources)
		if l.Class == "Dequantizer" {
			sources[l.Name] = l.Inputs
			continue
		}
		if err := l.decode(weights.Group(l.Name)); err != nil {
			return nil, fmt.Errorf("layer %q: %w", l.Name, err)
		}
		f.Layers = append(f.Layers, l)
	}
	f.Inputs, f.Outputs = references(config["input_layers"], nil), references(config["output_layers"], sources)
	return f, nil
}

// references lists the layers that a nest of ["layer", node, result] names. It
// points each reference to a dequantizer at that one's source.
func references(value any, sources map[string][]string) (names []string) {
	if table, ok := value.(map[string]any); ok {
		for _, key := range slices.Sorted(maps.Keys(table)) {
			names = append(names, references(table[key], sources)...)
		}
	}
	list, _ := value.([]any)
	if len(list) >= 3 {
		if name, ok := list[0].(string); ok {
			if result, _ := list[2].(float64); result >= 0 && result < float64(len(sources[name])) {
				name = sources[name][int(result)]
				list[0], list[1], list[2] = name, 0, 0
			}
			return append([]string{name}, references(list[3:], sources)...) // which are in keywords
		}
	}
	for _, item := range list {
		names = append(names, references(item, sources)...)
	}
	return names
}

func (l *Layer) decode(g *hdf5.Group) error {
	names, err := texts(g, "weight_names")
	if err != nil || l.Config == nil {
		return cmp.Or(err, errors.New("it has no config"))
	}
	for _, name := range names {
		a := g.Dataset(name)
		if a == nil {
			return fmt.Errorf("weight %q is missing", name)
		}
		values, err := a.Float32s()
		if err != nil {
			return fmt.Errorf("weight %q: %w", name, err)
		}
		if len(values) == 0 || !kernel.Finite(values) {
			return fmt.Errorf("weight %q is empty, or holds a value that is not finite", name)
		}
		l.Weights = append(l.Weights, &Weight{strings.TrimSuffix(path.Base(name), ":0"), a.Shape, values})
	}
	if !l.IsQuantized() && l.Class != "InputLayer" {
		return nil
	}
	l.Strides, l.Dilation = shapes.Point.Stride, shapes.Point.Dilation
	text, err := json.Marshal(l.Config)
	if err == nil {
		err = json.Unmarshal(text, &l.Settings)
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

func (l *Layer) checkWeights() error {
	for name, rank := range weightRanks[l.Class] {
		w := l.Weight(name)
		if w == nil || rank > 0 && len(w.Shape) != rank {
			return fmt.Errorf("want a weight %q of %d axes", name, rank)
		}
		if name == "depthwise_kernel" && w.Shape[3] != 1 {
			return fmt.Errorf("want a depth multiplier of 1, got %d", w.Shape[3])
		}
	}
	if l.Quant.Output != nil && l.Weight("range_max") == nil {
		return errors.New("its output quantizer has no range_max")
	}
	if l.Class == "QuantizedDepthwiseConv2DTranspose" {
		return l.widenTranspose()
	}
	return nil
}

// widenTranspose makes a depthwise transposed convolution, which Keras lacks,
// an ordinary one with a diagonal kernel.
func (l *Layer) widenTranspose() error {
	w := l.Weight("depthwise_kernel")
	n := w.Shape[2]
	shape := []int{w.Shape[0], w.Shape[1], n, n}
	if err := shapes.Check(shape); err != nil {
		return err
	}
	*w = Weight{"kernel", shape, Ungroup(w.Values, 1, n, n)}
	l.Class, l.Config["filters"] = "QuantizedConv2DTranspose", n
	maps.DeleteFunc(l.Config, func(key string, _ any) bool { return strings.HasPrefix(key, "depth") })
	return nil
}

// Ungroup returns the kernel of a grouped convolution, whose groups each read so
// many channels, as that of an ordinary one.
func Ungroup[T any](w []T, depth, groups, filters int) []T {
	full := make([]T, len(w)*groups)
	for i, v := range w {
		row, c := i/filters, i%filters
		input := c/(filters/groups)*depth + row%depth
		full[(row/depth*depth*groups+input)*filters+c] = v
	}
	return full
}
