package train

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/train/losses"
)

// A tally sums one output's scores.
type tally struct {
	*objective
	samples, total float64 // total adds up the loss of each sample's group
	group          group

	seen, right, inTop float64 // rows, and those that are answered rightly
	// These are sums over elements, of y and of its target t.
	sumY, sumT, sumYY, sumTT, sumYT, squares, sizes float64
	soft                                            float64 // targets of a yes or no that lie between
	// For each class, or each column of yes and no: how often it is the label, the answer, and both.
	actual, predicted, hits []float64
	// For each channel, the sums of the loss's gradient, of its size and of its square.
	gradientSums, gradientSizes, gradientSquares []float64
	// The sums over the rows of the loss's gradient by a factor on all scores, and of its size.
	scaleGradient, scaleGradientSizes float64

	ranked  []ranked // of choices between two classes
	offered uint64
	random  rand.PCG
	buffer  []float32
}

// A group is the samples that Keras would measure as one batch.
type group struct {
	samples    int
	sum, share float64
	waiting    losses.Batch // if the loss needs them all at once
}

type ranked struct {
	score    float32
	positive bool
}

func newTally(o *objective) *tally {
	t := &tally{objective: o}
	for _, sums := range t.byChannel() {
		*sums = make([]float64, o.width)
	}
	return t
}

func (t *tally) byChannel() []*[]float64 {
	return []*[]float64{&t.actual, &t.predicted, &t.hits, &t.gradientSums, &t.gradientSizes, &t.gradientSquares}
}

// add scores some samples, given a predictor's results. It scores the model's very
// outputs, so that ties among codes count as they would on the device.
func (t *tally) add(l labelled, results [][]float32, endsGroup bool) error {
	if err := t.prepare(l, true); err != nil {
		return err
	}
	if t.answers != opaque {
		t.buffer = resized(t.buffer, len(results[t.index]))
		outputs := t.channelsLast(t.buffer, results[t.index])
		t.addRows(outputs)
		if t.anomalies {
			t.rankErrors(outputs, l.y[t.index])
		}
	}
	t.setScores(t.scores(results))
	if err := t.addLoss(endsGroup); err != nil {
		return fmt.Errorf("output %q: %w", t.Name, err)
	}
	return nil
}

func (t *tally) addLoss(endsGroup bool) error {
	g, b := &t.group, t.batch
	g.samples, g.share = g.samples+b.Samples, g.share+t.share()
	w := &g.waiting
	if t.form.Coupled {
		w.Outputs = append(w.Outputs, b.Outputs...)
		w.Targets = append(w.Targets, b.Targets...)
		w.Weights = append(w.Weights, b.Weights...)
		if !endsGroup {
			return nil
		}
		b.Samples, b.Outputs, b.Targets, b.Weights = g.samples, w.Outputs, w.Targets, w.Weights
	}
	t.buffer = resized(t.buffer, len(b.Outputs))
	b.Gradient = t.buffer
	sum, err := t.loss.Measure(&b)
	for at := 0; at < len(b.Gradient); at += t.width {
		row := b.Gradient[at:][:t.width]
		scaleGradient := float64(kernel.Dot(row, b.Outputs[at:][:t.width]))
		t.scaleGradient = t.scaleGradient + scaleGradient
		t.scaleGradientSizes = t.scaleGradientSizes + math.Abs(scaleGradient)
		for c, v := range row {
			slope := float64(v)
			t.gradientSums[c] = t.gradientSums[c] + slope
			t.gradientSizes[c] = t.gradientSizes[c] + math.Abs(slope)
			t.gradientSquares[c] = t.gradientSquares[c] + slope*slope
		}
	}
	g.sum += sum
	if endsGroup {
		if t.weight != 0 {
			t.total += g.sum * t.gain(g.share) * float64(g.samples)
		}
		t.samples, *g = t.samples+float64(g.samples), group{}
	}
	return err
}

func (t *tally) addRows(outputs []float32) {
	for row := range len(outputs) / t.width {
		if t.counted != nil && t.counted[row] == 0 {
			continue
		}
		y, target := outputs[row*t.width:][:t.width], t.batch.Targets[row*t.width:][:t.width]
		t.seen++
		for i, v := range y {
			got, want := float64(v), float64(target[i])
			t.squares, t.sizes = t.squares+(got-want)*(got-want), t.sizes+math.Abs(got-want)
			t.sumY, t.sumT = t.sumY+got, t.sumT+want
			t.sumYY, t.sumTT, t.sumYT = t.sumYY+got*got, t.sumTT+want*want, t.sumYT+got*want
		}
		switch t.answers {
		case oneClass:
			t.addChoice(y, classOf(target))
		case yesOrNo:
			t.addFlags(y, target)
		}
	}
}

func (t *tally) addChoice(y []float32, class int) {
	ahead := 0
	for i, v := range y {
		if !(v <= y[class]) || v == y[class] && i < class {
			ahead++
		}
	}
	t.actual[class]++
	t.predicted[classOf(y)%t.width]++
	if ahead == 0 {
		t.right++
		t.hits[class]++
	}
	if ahead < 5 {
		t.inTop++
	}
	if t.width == 2 {
		t.rank(y[1]-y[0], class == 1)
	}
}

func (t *tally) addFlags(y, target []float32) {
	threshold := t.threshold()
	for i, v := range y {
		predicted, actual := v > threshold, target[i] > 0.5
		if predicted == actual {
			t.right += 1 / float64(t.width)
		}
		if predicted {
			t.predicted[i]++
		}
		if actual {
			t.actual[i]++
		}
		if predicted && actual {
			t.hits[i]++
		}
		if !isWhole(target[i]) {
			t.soft++
		}
		t.rank(v, actual)
	}
}

// rankErrors ranks the samples as anomalies by their squared error.
func (t *tally) rankErrors(outputs, labels []float32) {
	for i, label := range labels {
		sum := float32(0)
		for j := i * t.Size(); j < (i+1)*t.Size(); j++ {
			sum += (outputs[j] - t.batch.Targets[j]) * (outputs[j] - t.batch.Targets[j])
		}
		t.rank(sum, label == 1)
	}
}

// maxRanked bounds the memory for "auc". A mask has a choice for each pixel.
const maxRanked = 1 << 20

// rank keeps all choices, or else a uniform sample of them.
func (t *tally) rank(score float32, positive bool) {
	t.offered++
	if len(t.ranked) < maxRanked {
		t.ranked = append(t.ranked, ranked{score, positive})
		return
	}
	i := t.random.Uint64() % t.offered
	if i < maxRanked {
		t.ranked[i] = ranked{score, positive}
	}
}

// chooses reports whether the output picks classes.
func (o *objective) chooses() bool { return o.answers == oneClass || o.answers == yesOrNo }

func (t *tally) metrics() Metrics {
	m := Metrics{}
	if t.answers == numbers || t.answers == yesOrNo && t.soft > 0 || t.labels == dense && t.form.Task == losses.Values {
		n := t.seen * float64(t.width)
		m["mse"], m["mae"] = t.squares/n, t.sizes/n
	}
	auc, _ := areaUnderCurve(t.ranked)
	if !math.IsNaN(auc) {
		m["auc"] = auc
	}
	if !t.chooses() {
		return m
	}
	m["accuracy"] = t.right / t.seen
	if t.width > 10 && t.answers == oneClass {
		m["top5_accuracy"] = t.inTop / t.seen
	}
	// Of two classes only the second counts, and each yes counts alike. More classes are averaged.
	actual, predicted, hits := t.actual, t.predicted, t.hits
	if t.answers == yesOrNo {
		actual = []float64{floats.Sum(actual)}
		predicted = []float64{floats.Sum(predicted)}
		hits = []float64{floats.Sum(hits)}
	} else if t.width == 2 {
		actual, predicted, hits = actual[1:], predicted[1:], hits[1:]
	}
	sums, present := Metrics{}, 0.0
	for c, hit := range hits {
		ignored := len(hits) > 2 && t.form.IgnoreClass != nil && c == *t.form.IgnoreClass
		if ignored || actual[c]+predicted[c] == 0 {
			continue
		}
		present++
		sums["precision"] += hit / max(predicted[c], 1)
		sums["recall"] += hit / max(actual[c], 1)
		sums["f1"] += 2 * hit / (actual[c] + predicted[c])
		if t.count > 1 {
			sums["iou"] += hit / (actual[c] + predicted[c] - hit)
		}
	}
	for name, sum := range sums {
		m[name] = sum / present
	}
	return m
}

// areaUnderCurve returns the chance that a positive outscores a negative, a tie counting
// half, and its standard error for scores that are random. It is NaN unless there are both.
func areaUnderCurve(all []ranked) (area, noise float64) {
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
	return wins / (positives * negatives), math.Sqrt((1/positives + 1/negatives) / 12)
}
