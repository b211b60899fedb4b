package quantizers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A QuantConfig is QuantizeML's quant_config for one layer.
type QuantConfig struct {
	Weights    *QuantizerConfig `json:"weight_quantizer,omitempty"`
	Depthwise  *QuantizerConfig `json:"dw_weight_quantizer,omitempty"`
	Pointwise  *QuantizerConfig `json:"pw_weight_quantizer,omitempty"`
	Bias       *QuantizerConfig `json:"bias_quantizer,omitempty"`
	MaxValue   *QuantizerConfig `json:"max_value_quantizer,omitempty"`
	Factors    *QuantizerConfig `json:"a_quantizer,omitempty"`
	Output     *QuantizerConfig `json:"output_quantizer,omitempty"`
	BufferBits int              `json:"buffer_bitwidth,omitempty"`
	TableBits  int              `json:"lut_bitwidth,omitempty"`
}

// A QuantizerConfig is the settings of one of QuantizeML's quantizers. Zero
// values stand for its defaults.
type QuantizerConfig struct {
	Bits   int   `json:"bitwidth,omitempty"`
	Signed *bool `json:"signed,omitempty"`
	// Axis is "per-tensor" or "per-axis" for outputs. For weights it is the axis of
	// the scales, or null for one scale.
	Axis       json.RawMessage `json:"axis,omitempty"`
	ScaleBits  int             `json:"scale_bits,omitempty"`
	BufferBits int             `json:"buffer_bitwidth,omitempty"`
	// PowerOfTwo gives weights a binary point in place of a scale.
	PowerOfTwo bool `json:"fp_quantizer,omitempty"`
}

// Width returns the bit width, which is 8 unless it is set. q may be nil.
func (q *QuantizerConfig) Width() int {
	if q == nil {
		return 8
	}
	return cmp.Or(q.Bits, 8)
}

// Unsigned reports whether the quantizer is set to have no sign.
func (q *QuantizerConfig) Unsigned() bool { return q != nil && q.Signed != nil && !*q.Signed }

// Widths returns the widths that training takes from c. A wider tensor than 8
// bits, as comes before a look-up table, gets 8.
func (c QuantConfig) Widths() (l LayerConfig) {
	if w := cmp.Or(c.Weights, c.Pointwise); w != nil {
		l.WeightBits = w.Width()
	}
	if c.Output != nil {
		l.OutputBits, l.PerAxis = min(c.Output.Width(), 8), string(c.Output.Axis) == `"per-axis"`
	}
	return l
}

// Parse sets the fields that JSON gives, or reads what QuantizeML's dump_config gives,
// which selects the fixedpoint target. The latter also names layers that
// QuantizeML adds, so it needs to know which layers the model has.
func (c *Config) Parse(text []byte, has func(layer string) bool) error {
	strict := func(v any) error {
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(v)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n")), err)
		} else if value, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("%q takes a value of type %v, got %s", value.Field, value.Type, value.Value)
		}
		return err
	}
	if !bytes.Contains(text, []byte(`_quantizer"`)) {
		return strict(c)
	}
	var dump map[string]QuantConfig
	if err := strict(&dump); err != nil {
		return fmt.Errorf("as a configuration of QuantizeML: %w", err)
	}
	*c = Config{Target: fixedPoint{}.Name(), Layers: map[string]LayerConfig{}}
	for _, name := range slices.Sorted(maps.Keys(dump)) {
		q := dump[name]
		if q.Bias.Width() != 8 || q.Output != nil && q.Output.Width() <= 8 && cmp.Or(q.Output.ScaleBits, scaleBits) != scaleBits {
			return fmt.Errorf("layer %q: the fixedpoint target trains with a bias of 8 bits and scale_bits of 8", name)
		}
		if q.BufferBits != 0 && q.Widths().WeightBits == 0 {
			c.BufferBits = min(cmp.Or(c.BufferBits, q.BufferBits), q.BufferBits)
		}
		if !has(name) {
			if strings.Contains(name, "_identity_conv") {
				continue
			}
			name = strings.TrimSuffix(name, "_activ") // split from its layer
		}
		old, widths := c.Layers[name], q.Widths()
		c.Layers[name] = LayerConfig{cmp.Or(widths.WeightBits, old.WeightBits), cmp.Or(widths.OutputBits, old.OutputBits), widths.PerAxis || old.PerAxis}
	}
	return nil
}
