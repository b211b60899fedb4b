package keras

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/layers"
)

// A model from TensorFlow Model Optimization wraps each layer, and keeps the
// ranges among the wrapper's weights. We unwrap the layer, round its kernel, and
// follow it with a FakeQuant for each range.

// tfmotConfigs lists the schemes whose quantizers we know.
var tfmotConfigs = []string{
	"QuantizeConfig", "ConvQuantizeConfig", "ActivationQuantizeConfig", "OutputQuantizeConfig", "NoOpQuantizeConfig",
}

// weightOrder is the order in which the layers that TFMOT wraps create weights.
var weightOrder = []string{"depthwise_kernel", "pointwise_kernel", "kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance"}

// tfmotWeights returns a wrapper's weights by their short names, and leaves in
// its list only those of the layer inside.
func (d *decoder) tfmotWeights(name string) (map[string]*hdf5.Array, error) {
	g := d.weights.Group(name)
	all, err := names(g, "weight_names")
	if err != nil || len(all) == 0 {
		return nil, cmp.Or(err, errors.New("want its ranges under its name in an .h5 file: save a TFMOT model as .h5"))
	}
	short := func(name string) string { return strings.TrimSuffix(path.Base(name), ":0") }
	arrays := map[string]*hdf5.Array{}
	for _, name := range all {
		arrays[short(name)] = g.Dataset(name)
	}
	rank := func(name string) int { return slices.Index(weightOrder, short(name)) }
	all = slices.DeleteFunc(all, func(name string) bool { return rank(name) < 0 })
	slices.SortFunc(all, func(a, b string) int { return rank(a) - rank(b) })
	setNames(g, "weight_names", all)
	return arrays, nil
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
	q := config.object("quantizer").object("config")
	if q == nil {
		return &layers.Identity{}, nil
	}
	arrays, err := d.tfmotWeights(name)
	if err != nil {
		return nil, err
	}
	grids, err := tfmotGrids(arrays, name, int(q.number("num_bits")), q["narrow_range"] == true)
	if len(grids) != 1 {
		return nil, cmp.Or(err, errors.New("want one range for all channels"))
	}
	return &grids[0], nil
}

func (d *decoder) tfmotWrapper(name string, config object) (layers.Layer, error) {
	scheme := config.object("quantize_config")
	if class := scheme.text("class_name"); !slices.Contains(tfmotConfigs, strings.TrimPrefix(strings.TrimPrefix(class, "Default8Bit"), "DefaultNBit")) || class == "QuantizeConfig" {
		return d.unsupported(class, name), nil
	}
	bits := func(key string) int { return int(cmp.Or(scheme.object("config").number(key), 8)) }
	arrays, err := d.tfmotWeights(name)
	if err != nil {
		return nil, err
	}
	inner := config.object("layer").object("config")
	activation := asObject(inner["activation"]).object("config")["activation"]
	if activation != nil {
		inner["activation"] = "linear"
	}
	l, err := d.layer(config.object("layer"))
	if err != nil {
		return nil, err
	}
	l.Common().Frozen = l.Common().Frozen || config["trainable"] == false

	for _, stem := range []string{"pre_activation", "activation", "post_activation", "output"} {
		if function, ok := activation.(string); stem == "activation" && ok && function != "linear" && function != "NoOpActivation" {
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
		d.roundings = append(d.roundings, rounding{l, stem, bits("num_bits_weight"), func([]float32, int) []layers.FakeQuant { return grids }})
	}
	return l, nil
}

// follow applies a layer to each result of another.
func (d *decoder) follow(l layers.Layer, name string, next layers.Layer) {
	d.followers[l] = append(d.followers[l], layers.Named(name, next))
}

// A rounding puts a weight on the grid that it was trained on, once it is loaded.
type rounding struct {
	layer  layers.Layer
	weight string
	bits   int
	// grids returns one grid for all positions of the last axis, or one for each.
	grids func(values []float32, columns int) []layers.FakeQuant
}

func (r rounding) apply() error {
	variables := r.layer.Common().Variables()
	i := slices.IndexFunc(variables, func(v *layers.Variable) bool { return v.Name == r.weight })
	if i < 0 {
		i = slices.IndexFunc(variables, func(v *layers.Variable) bool { return "depthwise_"+v.Name == r.weight })
	}
	if i < 0 {
		return nil // as for the bias of a layer without one
	}
	v := variables[i]
	values, columns := v.Values(), v.Shape[len(v.Shape)-1]
	grids := r.grids(values, columns)
	if len(grids) != 1 && len(grids) != columns {
		return fmt.Errorf("layer %q: want 1 or %d ranges for weight %q, got %d", r.layer.Common().Name, columns, r.weight, len(grids))
	}
	for i, x := range values {
		g := &grids[i%len(grids)]
		values[i] = float32(g.Step) * float32(min(max(math.RoundToEven(float64(x/float32(g.Step))), float64(g.Min)), float64(g.Max)))
	}
	if trained := &r.layer.Common().Trained; r.weight != "bias" {
		separable := trained.Bits != 0
		*trained = layers.WeightGrid{Bits: max(r.bits, trained.Bits)}
		for i := 0; i < len(grids) && !separable; i++ {
			trained.Steps = append(trained.Steps, float32(grids[i].Step))
		}
	}
	return v.SetValues(values)
}
