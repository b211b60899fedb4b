package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/quantizers"
)

// The tensors of a model that has never been trained outgrow their first ranges faster than learning
// can widen those. So its ranges follow it: the run calibrates them again, at ever longer intervals.
const (
	// The last time is at followedShare of the run. Each earlier one is at followRatio of the
	// next one's step, back to step firstFollow or before.
	followedShare, followRatio, firstFollow = 0.3, 0.7, 8
	// An earlier one takes one sample for each followCost that have been trained on.
	followCost = 4
)

func (r *run) lastFollow() int { return int(followedShare * float64(r.progress.Steps)) }

// recalibratesNow reports whether the ranges are to follow the model before its next step.
func (r *run) recalibratesNow() bool {
	if !r.strategy.Follows {
		return false
	}
	step, at := r.progress.Step, r.lastFollow()
	for at > step && at > firstFollow {
		at = int(followRatio * float64(at))
	}
	return at == step && step > 0
}

// followRanges calibrates again the tensors that came without a range, and whose steps are learned.
// After an error they are as they were.
func (r *run) followRanges(ctx context.Context) error {
	before := map[*quantizers.OutputQuantizer]quantizers.OutputQuantizer{}
	for _, b := range r.uncalibrated {
		q := b.Output
		if !q.Fixed && q.Step != 0 {
			before[q], q.Step = *q, 0
		}
	}
	source, step := subsetInOrder(r.source, r.samples), r.progress.Step
	if step < r.lastFollow() {
		source = Sample(source, max(step*r.BatchSize/followCost, leastSamples))
	}
	r.ahead.done.Wait() // the lookahead reads the same source
	err := calibrateRanges(WithProgress(context.WithoutCancel(ctx), nil), r.model, source, r.liveBatch(), r.Team, false)
	if err == nil {
		widenTinyRanges(plans.Of(r.model))
		return nil
	}
	for q, old := range before {
		*q = old
	}
	if errors.Is(err, errNotFinite) {
		return fmt.Errorf("%w at step %d: %w; try a lower learning rate", ErrDiverged, step, err)
	}
	return err
}

// liveBatch returns the size of the batches whose statistics the batch norms use, or 0 for their stored ones.
func (r *run) liveBatch() int {
	if r.live() {
		return r.BatchSize
	}
	return 0
}
