package train

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/go-qat/qat/layers"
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
func HoldOut(source data.Source) (fit, held data.Source) {
	fitted, others := holdOut(source.Len())
	if len(others) == 0 {
		return source, nil
	}
	return part(source, fitted), data.Subset(source, others)
}

func holdOut(n int) (fitted, held []int) {
	drawn, keep := draw(n, n), n-min(n/heldShare, mostHeld)
	return drawn[:keep], drawn[keep:]
}

// part returns the samples at indices, placed so that [Sample] draws them in their order. Holding
// out the last that are drawn then leaves calibration the same samples.
func part(source data.Source, indices []int) data.Source {
	placed := make([]int, len(indices))
	for i, place := range draw(len(indices), len(indices)) {
		placed[place] = indices[i]
	}
	return data.Subset(source, placed)
}

// A standing is how a model does on each fold of the held samples.
type standing struct {
	distance []float64 // from the specification
	loss     []float64 // by the labels, if the course uses them
}

// helped reports whether training has improved on the calibrated model. Few samples tell
// reliably which model is nearer to float, and seldom which is better by the labels. So
// the labels decide where they show a clear difference, or are all that counts.
func (r *run) helped(ctx context.Context) (bool, error) {
	start := r.start
	if r.course.Live && !r.course.NewTask && !hasLearnedItsCodes(start) {
		var err error
		if start, err = withFreshStatistics(ctx, start, part(r.source, r.samples), r.BatchSize); err != nil {
			return false, err
		}
	}
	before, err := r.stand(ctx, r.calibrated, start)
	if err != nil {
		return false, err
	}
	after, err := r.stand(ctx, r.model, start)
	if err != nil {
		return false, err
	}
	if r.course.Labels {
		gain, noise := improvement(before.loss, after.loss)
		if r.course.NewTask || math.Abs(gain) > significant*noise {
			return gain > 0, nil
		}
	}
	gain, _ := improvement(before.distance, after.distance)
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

// stand measures m against the specification of start.
func (r *run) stand(ctx context.Context, m, start *layers.Model) (s standing, err error) {
	spec, err := specification(start)
	if err != nil {
		return s, err
	}
	p, err := NewPredictor(m)
	if err != nil {
		return s, err
	}
	imitations, n := newImitations(r.objectives, r.outputGains), r.held.Len()
	var grad []float32
	for indices := range slices.Chunk(spaced(n, n), (n+folds-1)/folds) {
		fold := data.Subset(r.held, indices)
		var distance, loss float64
		err := p.beside(ctx, spec, fold, func(b *batch, got, want [][]float32) error {
			l, err := p.padding.label(b, data.Weights(fold))
			for i := 0; i < len(r.objectives) && err == nil; i++ {
				o := &r.objectives[i]
				if err := o.prepare(l, r.course.Labels); err != nil {
					return err
				}
				o.setScores(o.scores(got))
				grad = resized(grad, len(o.batch.Outputs))
				var sum float64
				sum, err = imitations[i].measure(o, grad, o.scores(want), 1)
				if distance += sum; r.course.Labels && err == nil {
					o.batch.Gradient = grad
					sum, err = o.loss.Measure(&o.batch)
					loss += float64(o.weight) * sum
				}
			}
			return err
		})
		if err != nil {
			return s, err
		}
		s.distance, s.loss = append(s.distance, distance), append(s.loss, loss)
	}
	return s, nil
}
