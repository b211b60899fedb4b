package train

import (
	"context"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/quantizers"
)

// The tensors of a model that has never been trained outgrow their first ranges faster than the steps
// can learn. So such a run calibrates them again, at ever longer intervals, in the first part of its steps.
const (
	followedShare = 0.3
	// Each calibration comes after followRatio times the steps of the next, and the first within firstFollow.
	followRatio, firstFollow = 0.7, 8
	// It takes followBatches batches, and at least leastSamples.
	followBatches = 2
)

// followsRanges reports whether the run calibrates its ranges again.
func (r *run) followsRanges() bool {
	return plans.Of(r.model).Target != nil && r.strategy.NewTask && !r.strategy.Guarded
}

// isFollowed reports whether a run of so many steps, which follows its ranges, calibrates before a step.
func isFollowed(step, steps int) bool {
	at := int(followedShare * float64(steps))
	for at > step && at > firstFollow {
		at = int(followRatio * float64(at))
	}
	return at == step && step > 0
}

// followRanges calibrates again the tensors whose steps are learned. After an error they are as they were.
func (r *run) followRanges(ctx context.Context) error {
	plan, before := plans.Of(r.model), map[*quantizers.OutputQuantizer]quantizers.OutputQuantizer{}
	for _, b := range plan.Blocks {
		q := b.Output
		if !q.Fixed && q.Step != 0 {
			before[q], q.Step = *q, 0
		}
	}
	r.ahead.done.Wait() // which reads the same source
	source := Sample(subsetInOrder(r.source, r.samples), max(followBatches*r.BatchSize, leastSamples))
	err := calibrateRanges(WithProgress(context.WithoutCancel(ctx), nil), r.model, source, r.liveBatch(), r.Team, false)
	if err != nil {
		for q, old := range before {
			*q = old
		}
		return err
	}
	widenTinyRanges(plan)
	return nil
}

// liveBatch returns the size of the batches whose statistics the batch norms use, or 0 for their stored ones.
func (r *run) liveBatch() int {
	if r.live() {
		return r.BatchSize
	}
	return 0
}
