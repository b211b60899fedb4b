package train

import (
	"context"
	"slices"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// foldScores say how a model does on each fold of the held samples.
type foldScores struct {
	distance []float64 // from the reference model
	loss     []float64 // by the labels, if the strategy uses them
	// These are how much a classifier's answers differ from the reference model's, and from any labels.
	disagreement, mistakes []float64
}

// scoreFolds measures m against the reference model of start.
func (r *run) scoreFolds(ctx context.Context, m, start *layers.Model) (s foldScores, err error) {
	spec, err := referenceModel(start)
	if err != nil {
		return s, err
	}
	p, err := NewPredictor(m)
	if err != nil {
		return s, err
	}
	teacherLosses, n := newTeacherLosses(r.objectives, r.outputWeights), r.held.Len()
	for indices := range slices.Chunk(upTo(n), (n+folds-1)/folds) {
		fold, scores := data.Subset(r.held, indices), make([]foldScore, len(r.objectives))
		err := p.runBoth(ctx, spec, fold, func(b *batch, got, want [][]float32) error {
			l, err := p.padding.label(b, data.Weights(fold))
			for i := 0; i < len(scores) && err == nil; i++ {
				err = scores[i].add(&r.objectives[i], &teacherLosses[i], l, r.strategy.Labels, got, want)
			}
			return err
		})
		if err != nil {
			return s, err
		}
		var distance, loss, disagreement, mistakes float64
		for _, m := range scores {
			distance, loss = distance+m.distance, loss+m.loss
			disagreement, mistakes = disagreement+m.withFloat.disagreement(), mistakes+m.withLabels.disagreement()
		}
		s.distance, s.loss = append(s.distance, distance), append(s.loss, loss)
		s.disagreement, s.mistakes = append(s.disagreement, disagreement), append(s.mistakes, mistakes)
	}
	return s, nil
}

// A foldScore is how one output does on one fold.
type foldScore struct {
	distance, loss        float64
	withFloat, withLabels overlap
}

// add takes some samples, with the results of the model and of its reference model. The loss counts only with byLabels.
func (m *foldScore) add(o *objective, tl *teacherLoss, l labelled, byLabels bool, got, want [][]float32) error {
	if o.probabilities() != "" {
		answers := o.channelsLast(nil, got[o.index])
		m.withFloat.add(o, answers, o.channelsLast(nil, want[o.index]), o.threshold())
		// Labels that the run does not learn from may be invalid, and are then left out.
		if (o.labels == dense || o.labels == classNumber) && o.prepare(l, true) == nil {
			m.withLabels.add(o, answers, o.batch.Targets, 0.5)
		}
	}
	if err := o.prepare(l, byLabels); err != nil {
		return err
	}
	o.setScores(o.scores(got))
	o.batch.Gradient = make([]float32, len(o.batch.Outputs))
	sum, err := tl.measure(o, o.batch.Gradient, o.scores(want), 1)
	m.distance += sum
	if byLabels && err == nil {
		sum, err = o.loss.Measure(&o.batch)
		m.loss += float64(o.weight) * sum
	}
	return err
}

// An overlap counts, for each class, the rows where both of two lists of answers have it, and where either does.
type overlap struct{ both, either []float64 }

// add takes an output, and others that say yes above a threshold. Both have their classes last.
func (v *overlap) add(o *objective, got, want []float32, threshold float32) {
	if v.both == nil {
		v.both, v.either = make([]float64, o.width), make([]float64, o.width)
	}
	flags, own := o.probabilities() == "sigmoid", o.threshold()
	for row := range len(got) / o.width {
		a, b := got[row*o.width:][:o.width], want[row*o.width:][:o.width]
		if slices.Max(b) == 0 && !flags { // an ignored class
			continue
		}
		ours, theirs := classOf(a), classOf(b)
		for c := range o.width {
			predicted, meant := c == ours, c == theirs
			if flags {
				predicted, meant = a[c] > own, b[c] > threshold
			}
			if predicted && meant {
				v.both[c]++
			}
			if predicted || meant {
				v.either[c]++
			}
		}
	}
}

// disagreement returns 1 less the intersection over union, averaged over the classes. Of two classes
// only the second counts, as for the metrics.
func (v *overlap) disagreement() (mean float64) {
	both, either := v.both, v.either
	if len(both) == 2 {
		both, either = both[1:], either[1:]
	}
	for c, n := range either {
		mean += (n - both[c]) / max(n, 1) / float64(len(either))
	}
	return mean
}
