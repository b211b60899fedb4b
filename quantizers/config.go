package quantizers

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
)

// Config says how to quantize a model. The zero value is 8 bits throughout,
// for the portable target.
type Config struct {
	Target string `json:"target,omitempty"`
	// WeightBits is 2 to 8. The first and last weighted layers keep 8.
	WeightBits int `json:"weight_bits,omitempty"`
	// ActivationBits, 2 to 8, is the width of each tensor that feeds a weighted
	// layer; the others, and the model's inputs and outputs, keep 8. The micro
	// target also takes 16, which applies to every tensor.
	ActivationBits int `json:"activation_bits,omitempty"`
	// BufferBits bounds the fixedpoint target's aligned sums. The default is 32.
	BufferBits int `json:"buffer_bitwidth,omitempty"`
	// PerTensorDense gives each dense layer one weight scale, for older runtimes.
	PerTensorDense bool `json:"per_tensor_dense,omitempty"`
	// Layers overrides the widths by layer name, or by a pattern of [path.Match].
	Layers map[string]LayerConfig `json:"layers,omitempty"`
}

// LayerConfig sets the widths of one layer. Zero leaves a width as it was.
type LayerConfig struct {
	WeightBits int `json:"weight_bits,omitempty"`
	OutputBits int `json:"output_bits,omitempty"`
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
	widths := map[string]int{"weight bits": c.WeightBits, "activation bits": c.ActivationBits}
	wide := c.ActivationBits > 8 && c.ActivationBits == target.MaxActivationBits()
	if wide {
		delete(widths, "activation bits")
	}
	for name, layer := range c.Layers {
		if wide && layer.OutputBits != 0 {
			return fmt.Errorf("layer %q: output bits cannot be mixed with %d-bit activations", name, c.ActivationBits)
		}
		widths[fmt.Sprintf("layer %q: weight bits", name)] = layer.WeightBits
		widths[fmt.Sprintf("layer %q: output bits", name)] = layer.OutputBits
	}
	for _, what := range slices.Sorted(maps.Keys(widths)) {
		if bits := widths[what]; bits != 0 && (bits < 2 || bits > 8) {
			return fmt.Errorf("%s: want 2 to 8 for the %s target, got %d", what, target.Name(), bits)
		}
	}
	if c.BufferBits != 0 && (c.BufferBits < 9 || c.BufferBits > 32) {
		return fmt.Errorf("buffer bits: want 9 to 32, got %d", c.BufferBits)
	}
	return nil
}
