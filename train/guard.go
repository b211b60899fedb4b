package train

import (
	"context"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/go-qat/qat/train/data"
)

const (
	// One sample in heldShare is held out, and at most mostHeld.
	heldShare, mostHeld = 8, 1024
	// The held samples are cut into folds, whose losses show how much is chance.
	folds = 16
	// A difference counts from so many standard errors on.
	significant = 2
)

// HoldOut splits a source as [Fit] does for a quantized model: into samples to calibrate and
// train on, and an eighth, at most 1,024, to judge by. Held is nil if there are under eight.
// Of [data.Recordings] it holds out whole ones or, if there are under eight, stretches from all over each.
func HoldOut(source data.Source) (fit, held data.Source) {
	if data.InRecordings(source) {
		return holdOutRecordings(source)
	}
	fitted, others := holdOut(source.Len())
	if len(others) == 0 {
		return source, nil
	}
	return subsetInOrder(source, fitted), data.Subset(source, others)
}

func holdOut(n int) (fitted, held []int) {
	drawn, keep := draw(n, n), n-min(n/heldShare, mostHeld)
	return drawn[:keep], drawn[keep:]
}

// subsetInOrder returns the samples at indices, arranged so that [Sample] draws them in that order. So
// calibration sees the same samples whether or not the last ones are held out.
func subsetInOrder(source data.Source, indices []int) data.Source {
	placed := make([]int, len(indices))
	for i, place := range draw(len(indices), len(indices)) {
		placed[place] = indices[i]
	}
	return data.Subset(source, placed)
}

// judge ends a guarded run. It restores the teacher's decision thresholds, and then sets
// [History.Reverted] if the calibrated model is still the better one.
func (r *run) judge(ctx context.Context) error {
	var verdict struct {
		State  modelState
		Helped bool
	}
	err := onRankZero(r.Team, &verdict, func() (err error) {
		if r.strategy.Teacher && !r.strategy.Live {
			if err := r.keepThresholds(ctx); err != nil {
				return err
			}
		}
		verdict.State = stateOf(r.model)
		verdict.Helped, err = r.helped(ctx)
		return err
	})
	r.history.Reverted = !verdict.Helped
	if err != nil {
		return err
	}
	return verdict.State.restore(r.model)
}

// helped reports whether training has improved on the calibrated model. A few samples show reliably
// which model is nearer to float, but seldom which is better by the labels. So the labels decide
// only if their difference is significant, or if the task is new.
func (r *run) helped(ctx context.Context) (bool, error) {
	start := r.start
	if r.strategy.Live && !r.strategy.NewTask && !isFineTuned(start) {
		var err error
		if start, err = withFreshStatistics(ctx, start, subsetInOrder(r.source, r.samples), r.BatchSize); err != nil {
			return false, err
		}
	}
	before, err := r.scoreFolds(ctx, r.calibrated, start)
	if err != nil {
		return false, err
	}
	after, err := r.scoreFolds(ctx, r.model, start)
	if err != nil {
		return false, err
	}
	if r.strategy.Labels {
		gain, noise := improvement(before.loss, after.loss)
		if r.strategy.NewTask || math.Abs(gain) > significant*noise {
			return gain > 0, nil
		}
	}
	// Scores that are nearer on the whole may still lose a rare class. In doubt, calibration wins.
	worse := func(before, after []float64) bool {
		gain, noise := improvement(before, after)
		return gain < -noise
	}
	if worse(before.disagreement, after.disagreement) || worse(before.mistakes, after.mistakes) {
		return false, nil
	}
	gain, noise := improvement(before.distance, after.distance)
	if r.held.Len() < folds { // so few samples must show a clear gain
		return gain > significant*noise, nil
	}
	return gain > 0, nil
}

// improvement returns the mean fall from before to after, and its standard error.
func improvement(before, after []float64) (gain, noise float64) {
	falls := make([]float64, len(before))
	for i := range falls {
		falls[i] = before[i] - after[i]
	}
	mean, deviation := stat.MeanStdDev(falls, nil)
	return mean, deviation / math.Sqrt(float64(len(falls)))
}
