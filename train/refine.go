package train

import (
	"context"
	"errors"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// watch runs a quantized model in float on some samples, and shows f each
// block's result.
func watch(
	ctx context.Context, m *layers.Model, source data.Source, samples int, f func(b *graph.Block, values []float32),
) error {
	source, err := match(source, inputsOf(m))
	if err != nil {
		return err
	}
	program, err := cpu.Compile(plans.Of(m), cpu.Options{Batch: plans.Of(m).BatchFor(64), Float: true})
	if err != nil {
		return err
	}
	program.Observe = f
	b := newBatch(source, program.Inputs, program.Batch)
	for indices := range drawBatches(ctx, "fitting the weights", plans.Of(m), source, samples, program.Batch) {
		if err := errors.Join(ctx.Err(), b.read(indices, nil, 0)); err != nil {
			return err
		}
		if err := program.Forward(len(indices)); err != nil {
			return err
		}
	}
	return nil
}

// equalize evens out the channels of each tensor where the float model allows it.
func equalize(ctx context.Context, m *layers.Model, source data.Source) error {
	pairs := slices.DeleteFunc(plans.Of(m).Pairs(*m.Quantization()), graph.Pair.Stepped)
	peaks := map[*graph.Block][]float32{}
	if len(pairs) == 0 {
		return nil
	}
	for _, pair := range pairs {
		peaks[pair.Producer] = make([]float32, pair.Producer.Out.Channels())
	}
	err := watch(ctx, m, source, calibrationSamples/2, func(b *graph.Block, values []float32) {
		all := peaks[b]
		if all != nil {
			batch := make([]float32, len(all))
			kernel.MaxAbs(batch, values)
			kernel.Max(all, batch)
		}
	})
	for _, pair := range pairs {
		if err == nil && kernel.Finite(peaks[pair.Producer]) {
			pair.Equalize(peaks[pair.Producer])
		}
	}
	return err
}

// perAxis reports whether a quantized model wants a binary point for each channel
// of some tensor, which equalizing gives it.
func perAxis(m *layers.Model) bool {
	for _, l := range m.Quantization().Layers {
		if l.PerAxis {
			return true
		}
	}
	return false
}

// round adapts the rounding of some blocks' weights to their inputs.
func round(ctx context.Context, m *layers.Model, source data.Source, blocks []*graph.Block) error {
	plan := plans.Of(m)
	deployment, err := plan.Deploy()
	if err != nil {
		return err
	}
	rounders, readers := map[*graph.Block]*graph.Rounder{}, map[*graph.Value][]*graph.Rounder{}
	pruned := plans.Pruned(m)
	for _, b := range blocks {
		weights, _ := b.Kernel()
		rounders[b] = graph.NewRounder(b, slices.Contains(pruned, weights))
		readers[b.In[0]] = append(readers[b.In[0]], rounders[b])
	}
	err = watch(ctx, m, source, calibrationSamples, func(b *graph.Block, values []float32) {
		parallel.For(len(readers[b.Out]), func(i int, s *parallel.Scratch) { readers[b.Out][i].Record(values, s) })
	})
	for _, b := range blocks {
		if err == nil {
			rounders[b].Round(plan.Target, deployment.Formats[b.In[0]], deployment.Formats[b.Out])
		}
	}
	return err
}
