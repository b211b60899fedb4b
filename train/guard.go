package train

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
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
	// From so many it casts doubt. One that lies in a single fold is exactly 1, and is left to the other measures.
	doubtful = 1.001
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

// helped reports whether training has improved on the calibrated model.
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
	return r.strategy.prefersTrained(before, after, r.held.Len()), nil
}

// prefersTrained reports whether after is better than before, on so many samples. A few samples show
// reliably which model is nearer to float, but seldom which is better by the labels. So the loss decides
// only if its difference is significant, or if the task is new.
func (s strategy) prefersTrained(before, after foldScores, samples int) bool {
	if s.Labels && s.NewTask {
		return floats.Sum(after.loss) < floats.Sum(before.loss)
	}
	if s.Labels {
		gain := standardGain(before.loss, after.loss)
		if math.Abs(gain) > significant {
			return gain > 0
		}
	}
	nearer := standardGain(before.distance, after.distance)
	agrees := standardGain(before.disagreement, after.disagreement)
	right := standardGain(before.mistakes, after.mistakes)
	switch {
	case min(nearer, agrees, right) < -doubtful: // scores that are nearer on the whole may still lose a rare class
		return false
	case samples < folds: // so few samples must show a clear gain
		return nearer > significant
	}
	return nearer+agrees+right > 0
}

// standardGain returns the mean fall from before to after, in standard errors.
func standardGain(before, after []float64) float64 {
	falls := make([]float64, len(before))
	floats.SubTo(falls, before, after)
	mean, deviation := stat.MeanStdDev(falls, nil)
	if mean == 0 {
		return 0
	}
	return mean / stat.StdErr(deviation, float64(len(falls)))
}
