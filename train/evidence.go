package train

import (
	"context"
	"fmt"
	"math"

	"github.com/go-qat/qat/train/data"
)

// A model that was trained to the end on some labels has gradients that cancel over the samples.
// These bound the share that may remain before the labels count as those of another task.
const (
	mostImbalance = 0.1
	// With more than two classes, more of the biases are a little off.
	mostOfManyClasses, mostOfOneClass = 0.25, 0.2
	// Fresh statistics in place of stale ones move the offsets by themselves.
	mostOfOneWhenStale = 1.0 / 3
	// Wrong labels pull all scores towards zero.
	mostScaleGradient = 0.5
)

// labelGap returns why the labels do not define the model's whole task, or "" if they do.
func labelGap(tallies []*tally) string {
	for _, t := range tallies {
		seen, expected, all := t.classesSeen()
		switch {
		case t.origin == assumedLoss, t.origin == evidentLoss && t.activation == "" && !(t.skill() >= teacherSkill):
			return "the model was saved without a loss"
		case t.weight == 0:
			return fmt.Sprintf("the loss gives output %q no weight", t.Name)
		case t.chooses() && float64(seen) < 0.95*float64(expected):
			return fmt.Sprintf("the labels have only %d of the %d classes", seen, all)
		case t.chooses() && t.count == 1 && t.hasRareClass():
			return "a class is rare, so that the labels would move the model's operating point"
		}
	}
	return ""
}

// operatingShift returns how training on the labels would move the model's operating point, or ""
// if it would not. It would if the model was trained with class weights, by another loss, on
// another mix of classes, or on labels in another order or unit.
func operatingShift(tallies []*tally, ofOneClass float64) string {
	for _, t := range tallies {
		most, mostOfOne := mostImbalance, mostImbalance
		if t.chooses() && t.width > 2 {
			most, mostOfOne = mostOfManyClasses, ofOneClass
		}
		switch overall, worst := t.imbalance(); {
		case t.answers == opaque:
		case t.answers == numbers && t.form.Axis == 0 && math.Abs(t.slope()-1) > 0.1, t.missesAClass():
			return "the labels ask for other answers than the model gives"
		case t.probabilities() != "" && t.scaleGradient > mostScaleGradient*t.scaleGradientSizes:
			return "the labels contradict answers that the model is sure of"
		case overall > most || worst > mostOfOne:
			return "the labels would move the model's operating point"
		}
	}
	return ""
}

// spoilsLabels returns how the augmentation makes the labels wrong, or "" if it does not. A flip,
// for one, spoils a bounding box and the classes left and right.
func (q *survey) spoilsLabels(ctx context.Context, plain []*tally) (string, error) {
	if q.Augment == (data.Augmentation{}) {
		return "", nil
	}
	inputs, _ := q.source.Fields()
	v, err := newAugmenter(Options{Augment: q.Augment}, inputs, q.objectives)
	if err != nil {
		return "the labels cannot be shifted with the inputs", nil //nolint:nilerr // the float model's answers can
	}
	varied, err := q.tally(ctx, q.model, v)
	for i, t := range varied {
		before, after := plain[i].skill(), t.skill()
		if after < before/2 || t.answers == numbers && v.targets[i].Shape == nil && 1-after > 2*(1-before) {
			return "the augmentation does not keep the labels true", nil
		}
	}
	return "", err
}

// tryFreshStatistics scores the model with its batch norms measured again on this data. It returns
// nil if the stored statistics must stay. New ones need many samples, and must make the model better
// or, at few bits, leave it about as good.
func (q *survey) tryFreshStatistics(ctx context.Context, stored []*tally) ([]*tally, error) {
	narrow := !recipeFor(q.model).nearlyEightBits
	switch {
	case q.source.Len() < freshSamples || q.BatchSize < freshBatch || !hasStatistics(q.model):
		return nil, nil
	case isFineTuned(q.model) && narrow && operatingShift(stored, mostOfOneClass) == "":
		return stored, nil // its last run measured them on the quantized model
	case isFineTuned(q.model):
		return nil, nil
	}
	m, err := withFreshStatistics(ctx, q.model, q.source, q.BatchSize)
	if err != nil {
		return nil, err
	}
	fresh, err := q.tally(ctx, m, nil)
	if err != nil {
		return nil, err
	}
	before := assess(stored).Metrics["loss"]
	change := (assess(fresh).Metrics["loss"] - before) / math.Abs(before)
	better := change <= -0.05 && operatingShift(fresh, mostOfOneWhenStale) == ""
	asGood := change <= 0.1 && operatingShift(fresh, mostOfOneClass) == ""
	if better || narrow && asGood {
		return fresh, nil
	}
	return nil, nil
}
