package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

// A Budget bounds the memory of a model's C export, in bytes. Zero is no bound.
type Budget struct {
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
// outputs change least on some samples of the source, which needs no labels. The
// weights yield to the flash. If RAM is short, the export is made compact, and then
// the activations yield. No layer gets more bits than c gives it, and those that c
// names keep theirs. If nothing fits, the error has the least that would.
func (b Budget) Choose(ctx context.Context, m *layers.Model, c quantizers.Config, source data.Source) (quantizers.Config, error) {
	source, err := match(source, inputsOf(m))
	if err != nil {
		return c, err
	}
	source = Sample(source, sensitivitySamples)
	chosen, err := fitFlash(ctx, m, c, source, b.Flash)
	if err != nil || b.RAM == 0 {
		return chosen, err
	}
	switch need, err := Footprint(ctx, m, chosen); {
	case err != nil || need.RAM <= b.RAM:
		return chosen, err
	case !c.Compact:
		c.Compact = true // which takes more flash
		return b.Choose(ctx, m, c, source)
	}
	return fitRAM(ctx, m, chosen, source, b.RAM)
}

// Footprint returns the least budget that holds m when it is quantized as c says.
func Footprint(ctx context.Context, m *layers.Model, c quantizers.Config) (Budget, error) {
	frozen, err := Rehearse(ctx, m, c)
	if err != nil {
		return Budget{}, err
	}
	need, err := footprint(frozen)
	for _, l := range frozen.Layers {
		if w := l.Weights(); w != nil {
			need.Flash += channelBytes * len(w.Channels)
		}
	}
	return need, err
}

func footprint(frozen *integer.Model) (Budget, error) {
	flash, err := csource.CortexM4.Flash(frozen)
	if err != nil {
		return Budget{}, err
	}
	return Budget{flash, csource.RAM(frozen)}, nil
}

// Hold makes a frozen model compact if its RAM is short, and fails if it does not
// fit then. Its integers stay as they are.
func (b Budget) Hold(frozen *integer.Model) error {
	switch need, err := footprint(frozen); {
	case err != nil:
		return err
	case b.Flash > 0 && need.Flash > b.Flash:
		return fmt.Errorf("the model needs %d bytes of flash at its widths, and the budget is %d", need.Flash, b.Flash)
	case b.RAM == 0 || need.RAM <= b.RAM:
		return nil
	case frozen.Compact:
		return fmt.Errorf("the model needs %d bytes of RAM at its widths, and the budget is %d", need.RAM, b.RAM)
	}
	frozen.Compact = true
	return b.Hold(frozen)
}

// withLayer returns c with one layer's widths changed.
func withLayer(c quantizers.Config, name string, change func(*quantizers.LayerConfig)) quantizers.Config {
	layer := c.Layers[name]
	change(&layer)
	c.Layers = maps.Collect(maps.All(c.Layers))
	c.Layers[name] = layer
	return c
}

// logits returns what goes into the activations of a plan's outputs, for all samples.
func logits(ctx context.Context, plan *graph.Plan, source data.Source) (all []float32, err error) {
	values := slices.Clone(plan.Outputs)
	for i, v := range values {
		_, values[i] = plan.Activation(v)
	}
	program, err := cpu.Compile(plan.WithOutputs(values...), cpu.Options{Batch: plan.BatchFor(64), Coarse: true})
	if err != nil {
		return nil, err
	}
	// Training will take up a shift of a channel's mean or gain, as these do.
	program.BatchStatistics = true
	b := newBatch(source, program.Inputs, program.Batch)
	for indices := range slices.Chunk(spaced(source.Len(), source.Len()), program.Batch) {
		if err := errors.Join(ctx.Err(), b.read(indices, nil, 0)); err != nil {
			return nil, err
		}
		if err := program.Forward(len(indices)); err != nil {
			return nil, err
		}
		for i, v := range values {
			all = append(all, program.Outputs[i][:len(indices)*v.Size()]...)
		}
	}
	return all, nil
}

// squaredDistance returns how far the logits of a plan lie from want.
func squaredDistance(ctx context.Context, plan *graph.Plan, source data.Source, want []float32) (sum float64, err error) {
	got, err := logits(ctx, plan, source)
	for i, v := range got {
		sum += float64(v-want[i]) * float64(v-want[i])
	}
	return sum, err
}
