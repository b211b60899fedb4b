package budget

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// Limits bound the memory of a model's C export, in bytes. Zero is no bound.
type Limits struct {
	// Flash covers constants and code.
	Flash int
	// RAM covers the arena, the inputs and the outputs.
	RAM int
}

const (
	// Training can move the biases into a wider type.
	channelBytes = 2

	sensitivitySamples = 128
)

// Choose returns c with the widths at which the export fits the budget, and the
// outputs change least on some samples of the source, which needs no labels.
//
// If flash is short, the export is made small, and then weights are narrowed. If RAM is short, it is made compact,
// and then activations are narrowed. No layer gets more bits than c gives it, and those
// that c names keep theirs. If nothing fits, the error gives the least budget that would.
func (b Limits) Choose(
	ctx context.Context, m *layers.Model, c quantizers.Config, source data.Source,
) (quantizers.Config, error) {
	if source == nil || source.Len() == 0 {
		return c, errors.New("the data has no samples in the split that is needed")
	}
	source, err := data.Match(source, train.PortsOf(m).Inputs)
	if err != nil {
		return c, err
	}
	samples, err := train.SampleWithStates(ctx, m, source, sensitivitySamples)
	if err != nil {
		return c, err
	}
	if c, err = withFixedWidths(m, c); err != nil {
		return c, err
	}
	chosen, err := fitFlash(ctx, m, c, samples, b.Flash)
	if err != nil || b.RAM == 0 {
		return chosen, err
	}
	need, err := Footprint(ctx, m, chosen)
	switch {
	case err != nil || need.RAM <= b.RAM:
		return chosen, err
	case !c.Compact:
		c.Compact = true // which takes more flash
		return b.Choose(ctx, m, c, source)
	}
	return fitRAM(ctx, m, chosen, samples, b.RAM)
}

// withFixedWidths returns a configuration with the same widths, which leaves calibration none to widen.
func withFixedWidths(m *layers.Model, c quantizers.Config) (quantizers.Config, error) {
	q, err := layers.Quantize(m, c)
	if err != nil || c.ActivationBits != 0 {
		return c, err
	}
	c.ActivationBits = 8
	for _, b := range plans.Of(q).Widened() {
		if b.IsInput() {
			c = withLayer(c, b.Name(), func(l *quantizers.LayerConfig) { l.OutputBits = graph.WideBits })
		}
	}
	return c, nil
}

// Footprint returns the least budget that holds m when it is quantized as c says.
func Footprint(ctx context.Context, m *layers.Model, c quantizers.Config) (Limits, error) {
	frozen, err := train.Rehearse(ctx, m, c)
	if err != nil {
		return Limits{}, err
	}
	need, err := footprint(frozen)
	for _, l := range frozen.Layers {
		if l.Weights() != nil {
			need.Flash += channelBytes * len(l.Weights().Channels)
		}
	}
	return need, err
}

func footprint(frozen *integer.Model) (Limits, error) {
	flash, err := csource.CortexM4.Flash(frozen)
	if err != nil {
		return Limits{}, err
	}
	return Limits{Flash: flash, RAM: csource.RAM(frozen)}, nil
}

// Hold makes a frozen model as small and as compact as the budget requires, and fails if it does not
// fit then. Its integers stay as they are.
func (b Limits) Hold(frozen *integer.Model) error {
	frozen.Compact = frozen.Compact || b.RAM > 0 && csource.RAM(frozen) > b.RAM
	frozen.MaxRAM = b.RAM
	need, err := footprint(frozen)
	switch {
	case err != nil:
		return err
	case b.Flash > 0 && need.Flash > b.Flash && !frozen.Small:
		frozen.Small = true
		return b.Hold(frozen)
	case b.Flash > 0 && need.Flash > b.Flash:
		return fmt.Errorf("the model needs %d bytes of flash at its widths, and the budget is %d",
			need.Flash, b.Flash)
	case b.RAM > 0 && need.RAM > b.RAM:
		return fmt.Errorf("the model needs %d bytes of RAM at its widths, and the budget is %d", need.RAM, b.RAM)
	}
	return nil
}

// withLayer returns c with one layer's widths changed.
func withLayer(c quantizers.Config, name string, change func(*quantizers.LayerConfig)) quantizers.Config {
	layer := c.Layers[name]
	change(&layer)
	c.Layers = maps.Collect(maps.All(c.Layers))
	c.Layers[name] = layer
	return c
}
