package quantizeml

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/strictjson"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// A quantConfig is QuantizeML's quant_config for one layer.
type quantConfig struct {
	Weights    *quantizerConfig `json:"weight_quantizer,omitempty"`
	Depthwise  *quantizerConfig `json:"dw_weight_quantizer,omitempty"`
	Pointwise  *quantizerConfig `json:"pw_weight_quantizer,omitempty"`
	Bias       *quantizerConfig `json:"bias_quantizer,omitempty"`
	MaxValue   *quantizerConfig `json:"max_value_quantizer,omitempty"`
	Factors    *quantizerConfig `json:"a_quantizer,omitempty"`
	Output     *quantizerConfig `json:"output_quantizer,omitempty"`
	BufferBits int              `json:"buffer_bitwidth,omitempty"`
	TableBits  int              `json:"lut_bitwidth,omitempty"`
}

// A quantizerConfig is the settings of one of QuantizeML's quantizers. Zero
// values stand for its defaults.
type quantizerConfig struct {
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

// width returns the bit width, which is 8 unless it is set. q may be nil.
func (q *quantizerConfig) width() int {
	if q == nil {
		return 8
	}
	return cmp.Or(q.Bits, 8)
}

// unsigned reports whether the quantizer is set to have no sign.
func (q *quantizerConfig) unsigned() bool { return q != nil && q.Signed != nil && !*q.Signed }

// widths returns the widths that training takes from c. A wider tensor than 8
// bits, as comes before a look-up table, gets 8.
func (c quantConfig) widths() (l quantizers.LayerConfig) {
	w := cmp.Or(c.Weights, c.Pointwise)
	if w != nil {
		l.WeightBits = w.width()
	}
	if c.Output != nil {
		l.OutputBits, l.PerAxis = min(c.Output.width(), 8), string(c.Output.Axis) == `"per-axis"`
	}
	return l
}

// IsConfig reports whether JSON is what QuantizeML's dump_config gives.
func IsConfig(text []byte) bool { return bytes.Contains(text, []byte(`_quantizer"`)) }

// ParseConfig turns such JSON into a configuration of the fixedpoint target for m.
// The JSON also names layers that QuantizeML adds, which m does not have.
func ParseConfig(text []byte, m *layers.Model) (quantizers.Config, error) {
	c := quantizers.Config{Target: target, Layers: map[string]quantizers.LayerConfig{}}
	var dump map[string]quantConfig
	if err := strictjson.Unmarshal(text, &dump); err != nil {
		return c, fmt.Errorf("as a configuration of QuantizeML: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(dump)) {
		q := dump[name]
		otherScaleBits := q.Output != nil && q.Output.width() <= 8 && cmp.Or(q.Output.ScaleBits, 8) != 8
		if q.Bias.width() != 8 || otherScaleBits {
			return c, fmt.Errorf("layer %q: the fixedpoint target trains with a bias of 8 bits and scale_bits of 8", name)
		}
		if q.BufferBits != 0 && q.widths().WeightBits == 0 {
			c.BufferBits = min(cmp.Or(c.BufferBits, q.BufferBits), q.BufferBits)
		}
		if m.Layer(name) == nil {
			if strings.Contains(name, "_identity_conv") {
				continue
			}
			name = strings.TrimSuffix(name, "_activ") // split from its layer
		}
		old, widths := c.Layers[name], q.widths()
		c.Layers[name] = quantizers.LayerConfig{
			WeightBits: cmp.Or(widths.WeightBits, old.WeightBits),
			OutputBits: cmp.Or(widths.OutputBits, old.OutputBits),
			PerAxis:    widths.PerAxis || old.PerAxis,
		}
	}
	return c, nil
}
