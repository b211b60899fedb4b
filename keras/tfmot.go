package keras

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// A model from TensorFlow Model Optimization wraps each layer, and keeps the
// ranges among the wrapper's weights. We unwrap the layer, round its kernel, and
// follow it with a FakeQuant for each range.

// tfmotConfigs lists the schemes whose quantizers we know.
var tfmotConfigs = []string{
	"QuantizeConfig", "ConvQuantizeConfig", "ConvTransposeQuantizeConfig",
	"ActivationQuantizeConfig", "OutputQuantizeConfig", "NoOpQuantizeConfig",
}

// tfmotGrids returns the grid of each range stem_min to stem_max, moved to hold
// 0 as TensorFlow's fake quantization does.
func tfmotGrids(arrays map[string]*hdf5.Array, stem string, bits int, narrow bool) ([]layers.FakeQuant, error) {
	lo, errLo := arrays[stem+"_min"].Float32s()
	hi, errHi := arrays[stem+"_max"].Float32s()
	if errLo != nil || errHi != nil || len(lo) != len(hi) || len(lo) == 0 || bits < 2 || bits > 16 {
		return nil, fmt.Errorf("want the weights %s_min and %s_max, for 2 to 16 bits", stem, stem)
	}
	levels := 1<<bits - 1
	if narrow {
		levels--
	}
	grids := make([]layers.FakeQuant, len(lo))
	for i := range grids {
		step := max((hi[i]-lo[i])/float32(levels), 0x1p-100)
		below := min(max(int(math.Round(float64(-lo[i]/step))), 0), levels)
		grids[i] = layers.FakeQuant{Step: float64(step), Min: -below, Max: levels - below}
	}
	return grids, nil
}

func (d *decoder) tfmotInput(name string, config object) (layers.Layer, error) {
	q := config.Object("quantizer").Object("config")
	if q == nil {
		return &layers.Identity{}, nil
	}
	arrays, err := d.tfmotRanges("QuantizeLayer", name, []string{name}, 0)
	if err != nil {
		return nil, err
	}
	grids, err := tfmotGrids(arrays, name, int(q.Number("num_bits")), q["narrow_range"] == true)
	if len(grids) != 1 {
		return nil, cmp.Or(err, errors.New("want one range for all channels"))
	}
	return &grids[0], nil
}

// tfmotAnnotation decodes the layer inside a wrapper that only marks it for TFMOT.
func (d *decoder) tfmotAnnotation(class string, config object) (layers.Layer, error) {
	if !isList(d.weights) {
		g := d.nextGroup(class)
		if g.Group("layer") != nil {
			*g = *g.Group("layer")
		}
	}
	return d.layer(config.Object("layer"))
}

// tfmotStems returns the names of a wrapper's ranges in their order, and how many are of kernels.
func tfmotStems(scheme object, activation any) (stems []string, kernels int) {
	for _, weight := range scheme.List("weight_attrs") {
		stems = append(stems, fmt.Sprint(weight))
	}
	switch kernels = len(stems); activation {
	case nil, "NoOpActivation":
	case "softmax", "sigmoid", "tanh":
		stems = append(stems, "pre_activation")
	default:
		stems = append(stems, "post_activation")
	}
	if scheme["quantize_output"] == true {
		stems = append(stems, "output")
	}
	return stems, kernels
}

func (d *decoder) tfmotWrapper(class, name string, config object) (layers.Layer, error) {
	scheme := config.Object("quantize_config")
	if scheme["class_name"] == "OutputOnlyConfig" { // for a layer before one that is annotated
		scheme = scheme.Object("config").Object("quantize_config")
		if scheme.Object("config") != nil {
			delete(scheme.Object("config"), "weight_attrs")
		}
	}
	schemeClass := scheme.Text("class_name")
	kind := strings.TrimPrefix(strings.TrimPrefix(schemeClass, "Default8Bit"), "DefaultNBit")
	if !slices.Contains(tfmotConfigs, kind) || schemeClass == "QuantizeConfig" {
		return d.unsupported(schemeClass, name), nil
	}
	bits := func(key string) int { return int(cmp.Or(scheme.Object("config").Number(key), 8)) }
	inner := config.Object("layer").Object("config")
	activation := inner.Object("activation").Object("config")["activation"]
	if class, ok := kerasfile.AsObject(activation)["class_name"]; ok && class != nil {
		activation = class
	}
	_, named := activation.(string)
	if named {
		inner["activation"] = "linear"
	} else if activation != nil {
		return nil, fmt.Errorf("want the name of an activation, got %v", activation)
	}
	if strings.HasSuffix(scheme.Text("class_name"), "ActivationQuantizeConfig") && scheme.Object("config") != nil {
		quantized := slices.Contains([]string{"relu", "relu6", "swish", "gelu"}, inner.Text("activation"))
		scheme.Object("config")["quantize_output"] = quantized
	}
	stems, kernels := tfmotStems(scheme.Object("config"), activation)
	arrays, err := d.tfmotRanges(class, name, stems, kernels)
	if err != nil {
		return nil, err
	}
	l, err := d.layer(config.Object("layer"))
	if err != nil {
		return nil, err
	}
	l.Common().Frozen = l.Common().Frozen || config["trainable"] == false

	for _, stem := range []string{"pre_activation", "activation", "post_activation", "output"} {
		function, named := activation.(string)
		if stem == "activation" && named && function != "linear" && function != "NoOpActivation" {
			d.follow(l, name+"_"+stem, &layers.Activation{Activation: function})
		} else if arrays[stem+"_min"] != nil {
			grids, err := tfmotGrids(arrays, stem, bits("num_bits_activation"), false)
			if len(grids) != 1 {
				return nil, cmp.Or(err, errors.New("want one range for all channels"))
			}
			d.follow(l, name+"_"+stem, &grids[0])
		}
	}
	for _, stem := range weightOrder {
		if arrays[stem+"_min"] == nil {
			continue
		}
		grids, err := tfmotGrids(arrays, stem, bits("num_bits_weight"), true)
		if err != nil {
			return nil, err
		}
		round := func(column []float64, c int) float64 { return roundTo(grids[c%len(grids)], column) }
		d.roundings = append(d.roundings, rounding{l, stem, bits("num_bits_weight"), round, len(grids)})
	}
	return l, nil
}
