package train

import (
	"context"
	"slices"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// A standing is how a model does on each fold of the held samples.
type standing struct {
	distance []float64 // from the specification
	loss     []float64 // by the labels, if the course uses them
	// These are the discord of a classifier's answers with the specification's, and with any labels.
	discord, mistakes []float64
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
	for indices := range slices.Chunk(spaced(n, n), (n+folds-1)/folds) {
		fold, marks := data.Subset(r.held, indices), make([]mark, len(r.objectives))
		err := p.beside(ctx, spec, fold, func(b *batch, got, want [][]float32) error {
			l, err := p.padding.label(b, data.Weights(fold))
			for i := 0; i < len(marks) && err == nil; i++ {
				err = marks[i].add(&r.objectives[i], &imitations[i], l, r.course.Labels, got, want)
			}
			return err
		})
		if err != nil {
			return s, err
		}
		var distance, loss, discord, mistakes float64
		for _, m := range marks {
			distance, loss = distance+m.distance, loss+m.loss
			discord, mistakes = discord+m.withFloat.discord(), mistakes+m.withLabels.discord()
		}
		s.distance, s.loss = append(s.distance, distance), append(s.loss, loss)
		s.discord, s.mistakes = append(s.discord, discord), append(s.mistakes, mistakes)
	}
	return s, nil
}

// A mark is how one output does on one fold.
type mark struct {
	distance, loss        float64
	withFloat, withLabels overlap
}

// add takes some samples, with the results of the model and of its specification. The loss counts only with byLabels.
func (m *mark) add(o *objective, im *imitation, l labelled, byLabels bool, got, want [][]float32) error {
	if o.chances() != "" {
		answers := o.turn(nil, got[o.index])
		m.withFloat.add(o, answers, o.turn(nil, want[o.index]), o.threshold())
		// Labels that are not trained by may make no sense, and then have no say.
		if (o.labels == dense || o.labels == classNumber) && o.prepare(l, true) == nil {
			m.withLabels.add(o, answers, o.batch.Targets, 0.5)
		}
	}
	if err := o.prepare(l, byLabels); err != nil {
		return err
	}
	o.setScores(o.scores(got))
	o.batch.Gradient = make([]float32, len(o.batch.Outputs))
	sum, err := im.measure(o, o.batch.Gradient, o.scores(want), 1)
	if m.distance += sum; byLabels && err == nil {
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
	flags, own := o.chances() == "sigmoid", o.threshold()
	for row := range len(got) / o.width {
		a, b := got[row*o.width:][:o.width], want[row*o.width:][:o.width]
		if slices.Max(b) == 0 && !flags { // an ignored class
			continue
		}
		ours, theirs := classOf(a), classOf(b)
		for c := range o.width {
			said, meant := c == ours, c == theirs
			if flags {
				said, meant = a[c] > own, b[c] > threshold
			}
			if said && meant {
				v.both[c]++
			}
			if said || meant {
				v.either[c]++
			}
		}
	}
}

// discord returns the share of those rows where only one has it: the mean over the classes or, as
// for the metrics, that of the second of two.
func (v *overlap) discord() (mean float64) {
	both, either := v.both, v.either
	if len(both) == 2 {
		both, either = both[1:], either[1:]
	}
	for c, n := range either {
		mean += (n - both[c]) / max(n, 1) / float64(len(either))
	}
	return mean
}
