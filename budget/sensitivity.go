package budget

import (
	"context"
	"errors"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/train/data"
)

// batchSize is the most samples that are run together.
const batchSize = 64

// logits returns what goes into the activations of a plan's outputs, for all samples.
func logits(ctx context.Context, plan *graph.Plan, source data.Source) (all []float32, err error) {
	values := slices.Clone(plan.Outputs)
	for i, v := range values {
		_, values[i] = plan.Activation(v)
	}
	program, err := cpu.Compile(plan.WithOutputs(values...), cpu.Options{Batch: plan.BatchFor(batchSize), Coarse: true})
	if err != nil {
		return nil, err
	}
	// Training will make up for a shift in a channel's mean or gain, and so do the
	// batch's own statistics.
	program.BatchStatistics = true
	samples := make([]int, source.Len())
	for i := range samples {
		samples[i] = i
	}
	for indices := range slices.Chunk(samples, program.Batch) {
		if err := errors.Join(ctx.Err(), source.Read(indices, program.Inputs, nil)); err != nil {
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
func squaredDistance(ctx context.Context, plan *graph.Plan, source data.Source, want []float32) (float64, error) {
	got, err := logits(ctx, plan, source)
	sum := 0.0
	for i, v := range got {
		sum += float64(v-want[i]) * float64(v-want[i])
	}
	return sum, err
}
