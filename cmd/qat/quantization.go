package main

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// quantizationFlags say how to quantize.
type quantizationFlags struct {
	cmd   *cobra.Command
	given quantizers.Config
	file  string
}

var quantizationFlagNames = []string{
	"target", "weight-bits", "activation-bits", "ternary", "accumulator-bits", "ranges", "per-tensor-dense",
}

func (f *quantizationFlags) register(cmd *cobra.Command) {
	f.cmd = cmd
	var targets []string
	for _, t := range quantizers.Targets() {
		targets = append(targets, t.Name())
	}
	flags := cmd.Flags()
	flags.StringVar(&f.given.Target, "target", targets[0],
		"`NAME` of the device's arithmetic: "+strings.Join(targets, ", "))
	flags.IntVar(&f.given.WeightBits, "weight-bits", 8,
		"`N` bits, 1 to 8, for the weights of all but the first and last layers")
	flags.IntVar(&f.given.ActivationBits, "activation-bits", 0,
		"`N` bits, 2 to 8, for what feeds a weighted layer; micro and ethos-u also take 16 "+
			"(default 8, and 16 for the tensors that need it)")
	flags.BoolVar(&f.given.Ternary, "ternary", false,
		"limit 2-bit weights to -1, 0 and 1, and make 2 the default weight bits")
	flags.IntVar(&f.given.AccumulatorBits, "accumulator-bits", 0,
		"keep weights so small that no input can overflow a sum of `N` bits")
	flags.StringVar(&f.given.Ranges, "ranges", "mse",
		"`METHOD` that calibration chooses ranges by: mse, percentile or minmax")
	flags.BoolVar(&f.given.PerTensorDense, "per-tensor-dense", false,
		"give each dense layer one weight scale, which keeps it a FULLY_CONNECTED in a .tflite file")
	flags.StringVar(&f.file, "config", "",
		"JSON `FILE` with the widths of single layers, ours or QuantizeML's, and substitutes for custom layers")
	offer(cmd, "target", targets...)
}

// config returns the settings for m: its own if it is quantized, then those in
// --config, then the flags. It also reports whether m must be quantized for them.
func (f *quantizationFlags) config(m *model) (c quantizers.Config, mustQuantize bool, err error) {
	if m.layers == nil {
		err := refuseQuantization(f.cmd, "on "+m.path+", which holds only integers")
		return quantizers.Config{Target: m.frozen.Target}, false, err
	}
	// To a Config, 0 is the default.
	if f.given.WeightBits == 0 || f.given.ActivationBits == 0 && f.cmd.Flags().Changed("activation-bits") {
		return c, false, usagef("want a positive number of bits, got 0")
	}
	if m.quantized() {
		c = *m.layers.Quantization()
	}
	if err := f.readConfig(&c, m.layers); err != nil {
		return c, false, err
	}
	for name, apply := range map[string]func(){
		"target":           func() { c.Target = f.given.Target },
		"weight-bits":      func() { c.WeightBits = f.given.WeightBits },
		"activation-bits":  func() { c.ActivationBits = f.given.ActivationBits },
		"ternary":          func() { c.Ternary = f.given.Ternary },
		"accumulator-bits": func() { c.AccumulatorBits = f.given.AccumulatorBits },
		"ranges":           func() { c.Ranges = f.given.Ranges },
		"per-tensor-dense": func() { c.PerTensorDense = f.given.PerTensorDense },
	} {
		if f.cmd.Flags().Changed(name) {
			apply()
		}
	}
	if c.Ternary {
		c.WeightBits = cmp.Or(c.WeightBits, 2)
	}
	if err := c.Validate(); err != nil {
		return c, false, usageError{err}
	}
	if m.quantized() && c.ActivationBits == 8 && m.layers.Widened() != nil {
		return c, true, nil
	}
	return c, !m.quantized() || !reflect.DeepEqual(spelledOut(c), spelledOut(*m.layers.Quantization())), nil
}

func (f *quantizationFlags) readConfig(c *quantizers.Config, m *layers.Model) error {
	file, err := readConfigFile(f.cmd)
	if err != nil || file.settings == nil {
		return err
	}
	if quantizeml.IsConfig(file.settings) {
		*c, err = quantizeml.ParseConfig(file.settings, m)
	} else {
		err = c.Parse(file.settings)
	}
	if err != nil {
		return fmt.Errorf(`%s: %w: want JSON such as {"layers": {"conv2d_*": {"weight_bits": 4, "output_bits": 4}}}`,
			f.file, err)
	}
	return nil
}

// spelledOut fills in the defaults, so that settings which mean the same are equal.
func spelledOut(c quantizers.Config) quantizers.Config {
	c.Target = strings.ToLower(cmp.Or(c.Target, quantizers.Targets()[0].Name()))
	c.WeightBits = cmp.Or(c.WeightBits, 8)
	c.ActivationBits = cmp.Or(c.ActivationBits, 8)
	c.Ranges = cmp.Or(c.Ranges, "mse")
	return c
}

func configText(c quantizers.Config) string {
	c = spelledOut(c)
	text := fmt.Sprintf("the %s target, %d-bit weights and %d-bit activations",
		c.Target, c.WeightBits, c.ActivationBits)
	if len(c.Layers) > 0 {
		text += ", with widths by layer"
	}
	return text
}
