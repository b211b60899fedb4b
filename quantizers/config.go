package quantizers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/go-qat/qat/internal/strictjson"
)

// Config says how to quantize a model. The zero value is 8 bits throughout,
// for the portable target.
type Config struct {
	Target string `json:"target,omitempty"`
	// WeightBits is 1 to 8. The first and last weighted layers keep 8.
	WeightBits int `json:"weight_bits,omitempty"`
	// ActivationBits, 2 to 8, is the width of each tensor that feeds a weighted
	// layer; the others keep 8, as do the model's inputs and outputs and a global
	// average that feeds its last layer. The micro target also takes 16, which
	// applies to every tensor.
	//
	// Zero is 8, but lets calibration give 16 bits to the tensors that a byte
	// cannot hold, on a target with [Rules.WideTensors].
	ActivationBits int `json:"activation_bits,omitempty"`
	// Ternary limits 2-bit weights to −1, 0 and 1.
	Ternary bool `json:"ternary,omitempty"`
	// AccumulatorBits, 12 to 31, keeps the weights so small that no input can
	// overflow a sum of products of that width. Zero leaves them free.
	AccumulatorBits int `json:"accumulator_bits,omitempty"`
	// Ranges says how calibration chooses each tensor's range: "mse", the
	// default, for the least squared error; "percentile", to clip one value in
	// 10,000 at each end; or "minmax", to clip none.
	Ranges string `json:"ranges,omitempty"`
	// BufferBits bounds the fixedpoint target's aligned sums. The default is 32.
	BufferBits int `json:"buffer_bitwidth,omitempty"`
	// PerTensorDense gives each dense layer one weight scale, for older runtimes.
	PerTensorDense bool `json:"per_tensor_dense,omitempty"`
	// Compact has the C export save RAM, at some cost in speed: it runs layers a
	// few rows at a time, and packs the tensors of 4 bits or fewer.
	Compact bool `json:"compact,omitempty"`
	// Small has the C export save flash, at a cost in speed: all layers share a few
	// kernels, and every weight takes its true width.
	Small bool `json:"small,omitempty"`
	// Layers overrides the widths by layer name, or by a pattern of [path.Match].
	Layers map[string]LayerConfig `json:"layers,omitempty"`
}

// LayerConfig sets the widths of one layer. Zero leaves a width as it was.
type LayerConfig struct {
	WeightBits int `json:"weight_bits,omitempty"`
	// OutputBits is 2 to 8 or, on a target with [Rules.WideTensors], 16.
	OutputBits int `json:"output_bits,omitempty"`
	// PerAxis gives each channel of the layer's result a binary point of its own,
	// where only weighted layers read it. Calibration folds the shifts into their
	// weights, so that the device needs none.
	PerAxis bool `json:"per_axis,omitempty"`
}

// Layer returns the overrides for the named layer. Its own name beats a
// pattern, and a longer pattern beats a shorter one.
func (c Config) Layer(name string) LayerConfig {
	found := c.Layers[name]
	for _, pattern := range slices.SortedFunc(maps.Keys(c.Layers), func(a, b string) int {
		return cmp.Or(len(b)-len(a), cmp.Compare(a, b))
	}) {
		if Matches(pattern, name) {
			found.WeightBits = cmp.Or(found.WeightBits, c.Layers[pattern].WeightBits)
			found.OutputBits = cmp.Or(found.OutputBits, c.Layers[pattern].OutputBits)
			found.PerAxis = found.PerAxis || c.Layers[pattern].PerAxis
		}
	}
	return found
}

// Matches reports whether a key of [Config.Layers] selects the named layer.
func Matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // a malformed pattern is a plain name
	return matched || pattern == name
}

// Validate reports a target or a width that is not supported.
func (c Config) Validate() error {
	target, err := NewTarget(c)
	if err != nil {
		return err
	}
	within := func(what string, bits, lo, hi int) error {
		if bits != 0 && (bits < lo || bits > hi) {
			return fmt.Errorf("%s: want %d to %d for the %s target, got %d", what, lo, hi, target.Name(), bits)
		}
		return nil
	}
	err = cmp.Or(within("weight bits", c.WeightBits, 1, 8),
		within("accumulator bits", c.AccumulatorBits, 12, 31),
		within("buffer bits", c.BufferBits, 9, 32))
	wide := c.ActivationBits > 8 && c.ActivationBits == target.MaxActivationBits()
	if !wide {
		err = cmp.Or(err, within("activation bits", c.ActivationBits, 2, 8))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Layers)) {
		layer, what := c.Layers[name], fmt.Sprintf("layer %q: ", name)
		if wide && layer.OutputBits != 0 {
			return fmt.Errorf("%soutput bits cannot be mixed with %d-bit activations", what, c.ActivationBits)
		}
		err = cmp.Or(err, within(what+"weight bits", layer.WeightBits, 1, 8))
		if layer.OutputBits != 16 || !target.Rules().WideTensors {
			err = cmp.Or(err, within(what+"output bits", layer.OutputBits, 2, 8))
		}
	}
	switch {
	case err != nil:
		return err
	case !slices.Contains([]string{"", "mse", "percentile", "minmax"}, c.Ranges):
		return fmt.Errorf("ranges: want mse, percentile or minmax, got %q", c.Ranges)
	case c.AccumulatorBits != 0 && target.Rules().FullRange:
		return fmt.Errorf("accumulator bits shrink the weights' codes, and the %s target needs them to span their range",
			target.Name())
	case c.AccumulatorBits != 0 && c.PerTensorDense:
		return errors.New("accumulator bits need a weight scale for each channel, which per-tensor dense layers lack")
	}
	return nil
}

// Parse sets the fields that JSON gives. An unknown key is an error.
func (c *Config) Parse(text []byte) error { return strictjson.Unmarshal(text, c) }
