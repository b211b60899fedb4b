package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// Metrics are a model's scores on some data. They always hold "loss", without
// regularization. A classifier adds "accuracy", from 0 to 1, with "top5_accuracy"
// if it has over ten classes or "auc" if it has two; any other model adds "mse"
// and "mae". With several outputs each name but "loss" follows "output/".
type Metrics map[string]float64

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
	metrics, _, err := p.Score(ctx, source, loss)
	return metrics, err
}

// Score returns the metrics and the [Predictor.Skill] on all of a source.
func (p *Predictor) Score(ctx context.Context, source data.Source, loss string) (metrics Metrics, skill float64, err error) {
	source, err = match(source, p.inputs)
	if err != nil {
		return nil, 0, err
	}
	objectives, err := newObjectives(p.outputs, source, loss)
	if err != nil {
		return nil, 0, err
	}
	tallies, err := p.tally(ctx, source, objectives)
	if err != nil {
		return nil, 0, err
	}
	metrics, skill = Metrics{}, 1
	for _, t := range tallies {
		prefix := ""
		if len(tallies) > 1 {
			prefix = t.Name + "/"
		}
		metrics["loss"] += t.loss / float64(source.Len())
		for name, value := range t.metrics() {
			metrics[prefix+name] = value
		}
		if skill = min(skill, t.skill()); math.IsInf(skill, 0) {
			skill = math.NaN()
		}
	}
	return metrics, skill, nil
}

func (p *Predictor) tally(ctx context.Context, source data.Source, objectives []objective) ([]tally, error) {
	tallies := make([]tally, len(objectives))
	for i, o := range objectives {
		if o.labels == absent {
			return nil, fmt.Errorf("output %q: %w", o.Name, ErrNoLabels)
		}
		tallies[i] = tally{objective: o, targetSums: make([]float64, o.width)}
	}
	targets, grads := data.Buffers(p.outputFields(), p.size), data.Buffers(p.outputFields(), p.size)
	team := orAlone(p.Team)
	lo, hi := kernel.Split(source.Len(), team.Size(), team.Rank())
	err := p.each(ctx, data.Subset(source, spaced(source.Len(), source.Len())[lo:hi]), func(b *batch, results [][]float32) error {
		for i := range tallies {
			t := &tallies[i]
			n := len(b.indices) * t.Size()
			if err := t.targets(targets[i][:n], b); err != nil {
				return err
			}
			t.loss += t.meter.measure(grads[i], t.scores(results)[:n], targets[i], nil)
			t.add(results[i][:n], targets[i])
		}
		return nil
	})
	if err := agree(team, err); err != nil {
		return nil, err
	}
	for i := range tallies {
		tallies[i].pool(team)
	}
	return tallies, nil
}

// scores returns what the loss reads among a predictor's results.
func (o *objective) scores(results [][]float32) []float32 {
	if o.onLogits {
		return results[len(results)/2+o.field]
	}
	return results[o.field]
}

// A tally sums one output's scores.
type tally struct {
	objective
	loss, right, inTop, squares, sizes float64
	rows, targetSquares                float64
	targetSums                         []float64
	ranked                             []ranked // of a choice between two classes
	random                             rand.PCG
}

type ranked struct {
	score    float32
	positive bool
}

// add scores the model's very outputs, so that ties among codes count as they
// would on the device.
func (t *tally) add(outputs, targets []float32) {
	for at := 0; at < len(outputs); at += t.width {
		y, target := outputs[at:][:t.width], targets[at:][:t.width]
		t.rows++
		for i, v := range y {
			miss, want := float64(v-target[i]), float64(target[i])
			t.squares, t.sizes = t.squares+miss*miss, t.sizes+math.Abs(miss)
			t.targetSquares, t.targetSums[i] = t.targetSquares+want*want, t.targetSums[i]+want
		}
		switch {
		case !t.chooses():
			continue
		case t.kind == binaryCrossEntropy && t.labels != classNumber:
			threshold := float32(0)
			if t.onLogits {
				threshold = 0.5
			}
			for i, v := range y {
				if (v > threshold) == (target[i] > 0.5) {
					t.right += 1 / float64(t.width)
				}
			}
		default:
			class, ahead := classOf(target), 0
			for i, v := range y {
				if !(v <= y[class]) || v == y[class] && i < class {
					ahead++
				}
			}
			t.right, t.inTop = t.right+float64(1-min(ahead, 1)), t.inTop+float64(1-min(ahead/5, 1))
		}
		if t.width == 1 {
			t.rank(ranked{y[0], classOf(target) == 1})
		} else if t.width == 2 && t.kind == crossEntropy {
			t.rank(ranked{y[1] - y[0], classOf(target) == 1})
		}
	}
}

// maxRanked bounds the memory for "auc". A mask has a choice for each pixel.
const maxRanked = 1 << 20

// rank keeps all choices, or else a uniform sample of them.
func (t *tally) rank(r ranked) {
	if len(t.ranked) < maxRanked {
		t.ranked = append(t.ranked, r)
	} else if i := t.random.Uint64() % uint64(t.rows); i < maxRanked {
		t.ranked[i] = r
	}
}

// chooses reports whether the output picks classes.
func (o *objective) chooses() bool {
	return o.labels == classNumber || o.labels == dense && (o.kind.classifies() || o.activation == "softmax")
}

func (t *tally) metrics() Metrics {
	if !t.chooses() {
		n := t.rows * float64(t.width)
		return Metrics{"mse": t.squares / n, "mae": t.sizes / n}
	}
	m := Metrics{"accuracy": t.right / t.rows}
	if t.width > 10 && t.kind == crossEntropy {
		m["top5_accuracy"] = t.inTop / t.rows
	}
	if auc := areaUnderCurve(t.ranked); !math.IsNaN(auc) {
		m["auc"] = auc
	}
	return m
}

// areaUnderCurve returns the chance that a positive outscores a negative, a tie
// counting half. It is NaN unless there are both.
func areaUnderCurve(all []ranked) float64 {
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Compare(a.score, b.score) })
	var wins, positives, negatives, tiedPositives, tiedNegatives float64
	for i, r := range all {
		if r.positive {
			tiedPositives++
		} else {
			tiedNegatives++
		}
		if i+1 == len(all) || all[i+1].score != r.score {
			wins += tiedPositives * (negatives + tiedNegatives/2)
			positives, negatives, tiedPositives, tiedNegatives = positives+tiedPositives, negatives+tiedNegatives, 0, 0
		}
	}
	return wins / (positives * negatives)
}

// skill returns how much of the gap from the best constant answer to a perfect
// one the output closes: 0 is chance, and 1 is no error.
func (t *tally) skill() float64 {
	if t.chooses() {
		chance := slices.Max(t.targetSums) / t.rows
		if t.kind == binaryCrossEntropy && t.labels != classNumber {
			chance = 0
			for _, sum := range t.targetSums {
				chance += max(sum/t.rows, 1-sum/t.rows) / float64(t.width)
			}
		}
		return (t.right/t.rows - chance) / (1 - chance)
	}
	// One constant for all elements: on samples that are much alike, such as the
	// windows of one recording, a constant for each would beat a good model.
	total := 0.0
	for _, sum := range t.targetSums {
		total += sum
	}
	return 1 - t.squares/(t.targetSquares-total*total/(t.rows*float64(t.width)))
}

// Skill returns how much of the gap between the best constant answer and a
// perfect one the model closes on some samples of the source, for its worst
// output. A model at chance scores about 0 or less, and a perfect one 1. It is
// NaN if the labels are all alike.
func (p *Predictor) Skill(ctx context.Context, source data.Source, loss string) (float64, error) {
	source, err := match(source, p.inputs)
	if err != nil {
		return 0, err
	}
	_, skill, err := p.Score(ctx, Sample(source, calibrationSamples), loss)
	return skill, err
}
