package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// Metrics are a model's scores on some data. Shares run from 0 to 1.
//
//   - "loss" is what Keras's evaluate gives, without regularization. It is absent if the
//     model was saved with a loss of the user's own, and no other is given.
//   - A classifier has "accuracy", "precision", "recall" and "f1", with "top5_accuracy" if
//     it has over ten classes, "auc" if it has two, and "iou" if it gives masks.
//   - Any other model has "mse" and "mae". An autoencoder whose samples are labelled 0 or 1
//     has the "auc" of its error.
//
// With several outputs each name but "loss" follows "output/".
type Metrics map[string]float64

// Headlines returns the names that are worth showing, sorted. It leaves out precision, recall
// and F1 where all are within two points of the accuracy, as for classes of like size.
func (m Metrics) Headlines() []string {
	byClass := []string{"precision", "recall", "f1"}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(name string) bool {
		prefix := name[:strings.LastIndex(name, "/")+1]
		differs := func(other string) bool { return math.Abs(m[prefix+other]-m[prefix+"accuracy"]) > 0.02 }
		return slices.Contains(byClass, name[len(prefix):]) && !slices.ContainsFunc(byClass, differs)
	})
}

// A Metric scores a model by its outputs for all samples, and the data's targets as they are stored.
type Metric func(outputs, targets []tensor.Tensor) float64

// ErrNoLabels is the cause when an output cannot be scored for lack of labels.
var ErrNoLabels = errors.New("the data has no labels to score it against")

// Evaluate scores a model on a source. A quantized model is frozen for it.
func Evaluate(ctx context.Context, m *layers.Model, source data.Source) (Metrics, error) {
	p, err := NewPredictor(m)
	if err != nil {
		return nil, err
	}
	return p.Evaluate(ctx, source, "")
}

// Evaluate scores the model on a source. The loss is chosen as [Options.Loss] is.
func (p *Predictor) Evaluate(ctx context.Context, source data.Source, loss string) (Metrics, error) {
	a, err := p.Assess(ctx, source, loss)
	return a.Metrics, err
}

// Score returns the metrics and the [Predictor.Skill] on all of a source.
func (p *Predictor) Score(
	ctx context.Context, source data.Source, loss string,
) (metrics Metrics, skill float64, err error) {
	a, err := p.Assess(ctx, source, loss)
	return a.Metrics, a.Skill, err
}

// Assess scores the model on all of a source, and says how well it knows the task. Without labels,
// an output is scored against the input only if it does reproduce that, or a loss is given.
func (p *Predictor) Assess(ctx context.Context, source data.Source, loss string) (Assessment, error) {
	source, err := p.match(data.Labelled(source))
	if err != nil {
		return Assessment{}, err
	}
	objectives, err := newObjectives(p.outputs, source, request{loss: loss, custom: p.Losses, predictor: p.self})
	if err != nil {
		return Assessment{}, err
	}
	tallies, err := p.tally(ctx, source, objectives, nil)
	if err != nil {
		return Assessment{}, err
	}
	for _, t := range tallies {
		if t.labels == firstInput && loss == "" && p.Losses == nil && !p.blank && !t.reproduces() {
			return Assessment{}, fmt.Errorf("output %q: %w", t.Name, ErrNoLabels)
		}
	}
	a := assess(tallies)
	return a, p.addMetrics(ctx, source, a.Metrics)
}

func (p *Predictor) self() (*Predictor, error) { return p, nil }

// addMetrics adds the user's own.
func (p *Predictor) addMetrics(ctx context.Context, source data.Source, metrics Metrics) error {
	if len(p.Metrics) == 0 {
		return nil
	}
	_, fields := source.Fields()
	outputs, targets := make([][]float32, len(p.outputs)), make([][]float32, len(fields))
	err := p.each(ctx, source, nil, func(b *batch, results [][]float32) error {
		for i, out := range p.outputs {
			outputs[i] = append(outputs[i], results[i][:len(b.indices)*out.Size()]...)
		}
		for i, y := range rowsOf(b.y, fields, 0, len(b.indices)) {
			targets[i] = append(targets[i], y...)
		}
		return nil
	})
	if err = shareError(orAlone(p.Team), err); err != nil {
		return err
	}
	n := source.Len()
	for name, metric := range p.Metrics {
		metrics[name] = metric(tensors(outputs, fieldsOf(p.outputs), n), tensors(targets, fields, n))
	}
	return nil
}

// groupSamples is the batch of Keras's evaluate. Some losses depend on which samples share one.
const groupSamples = 32

// tally runs the model on a matched source, whose samples are varied unless v is nil.
func (p *Predictor) tally(
	ctx context.Context, source data.Source, objectives []objective, v *augmenter,
) ([]*tally, error) {
	tallies := make([]*tally, len(objectives))
	for i := range objectives {
		o := &objectives[i]
		if o.labels == absent {
			return nil, fmt.Errorf("output %q: %w", o.Name, ErrNoLabels)
		}
		tallies[i] = newTally(&objectives[i])
	}
	team := orAlone(p.Team)
	n := source.Len()
	lo, hi := parallel.Split((n+groupSamples-1)/groupSamples, team.Size(), team.Rank())
	part := data.Subset(source, upTo(n)[min(lo*groupSamples, n):min(hi*groupSamples, n)])
	weights, done := data.Weights(part), 0
	err := p.each(ctx, part, v, func(b *batch, results [][]float32) error {
		all, err := p.padding.label(b, weights)
		for lo := 0; lo < len(b.indices) && err == nil; {
			hi := min(lo+groupSamples-done%groupSamples, len(b.indices))
			done += hi - lo
			l, outputs := all.part(b, p.outputs, lo, hi), rowsOf(results, slices.Repeat(fieldsOf(p.outputs), 2), lo, hi)
			for _, t := range tallies {
				if err == nil {
					err = t.add(l, outputs, done%groupSamples == 0 || done == part.Len())
				}
			}
			lo = hi
		}
		return err
	})
	if err := shareError(team, err); err != nil {
		return nil, err
	}
	for _, t := range tallies {
		t.pool(team)
	}
	return tallies, nil
}

// subsetInOrder returns the samples from lo to hi of the batch b.
func (l labelled) part(b *batch, outputs []output, lo, hi int) labelled {
	l.indices, l.x, l.y = l.indices[lo:hi], rowsOf(l.x, b.inputs, lo, hi), rowsOf(l.y, b.targets, lo, hi)
	l.padding = slices.Clone(l.padding)
	for i, mask := range l.padding {
		shape := outputs[i].Shape
		if mask != nil {
			l.padding[i] = mask[lo*shapes.Size(shape[:len(shape)-1]):]
		}
	}
	return l
}

// An Assessment says how well a model knows the task of some data. Outputs whose
// loss has no weight have no say in it.
type Assessment struct {
	Metrics Metrics
	// Skill is that of [Predictor.Skill].
	Skill float64
	// Association says how closely the worst output follows the labels, whatever its threshold,
	// offset or scale: from 1 down to 0 for not at all.
	Association float64
	// Unrelated says that there are samples enough to tell that no output follows its labels.
	Unrelated bool
	// Classifies says that every output is known to choose classes.
	Classifies bool
}

func assess(tallies []*tally) Assessment {
	a := Assessment{Metrics: Metrics{"loss": 0}, Skill: 1, Association: 1, Classifies: true}
	a.Unrelated = slices.ContainsFunc(tallies, func(t *tally) bool { return t.weight != 0 })
	for _, t := range tallies {
		prefix := ""
		if len(tallies) > 1 {
			prefix = t.Name + "/"
		}
		a.Metrics["loss"] += t.total / t.samples
		for name, value := range t.metrics() {
			a.Metrics[prefix+name] = value
		}
		if t.weight == 0 {
			continue
		}
		a.Skill = min(a.Skill, t.skill())
		if math.IsInf(a.Skill, 0) {
			a.Skill = math.NaN()
		}
		association, unrelated := t.association()
		a.Association, a.Unrelated = min(a.Association, association), a.Unrelated && unrelated
		a.Classifies = a.Classifies && t.chooses() && (t.activation != "" || t.origin < evidentLoss)
	}
	if slices.ContainsFunc(tallies, func(t *tally) bool { return t.origin == unknownLoss && t.weight != 0 }) {
		delete(a.Metrics, "loss")
	}
	return a
}
