package train

import (
	"context"
	"fmt"
	"math"

	"github.com/go-qat/qat/train/data"
)

// These bound the share of a loss's gradient that does not cancel over the samples.
const (
	mostImbalance = 0.1
	// With more than two classes, more of the offsets are a little off.
	mostOfManyClasses, mostOfOneClass = 0.25, 0.2
	// Fresh statistics in place of stale ones move the offsets by themselves.
	mostOfOneWhenStale = 1.0 / 3
	// Wrong labels pull all scores towards zero.
	mostDamping = 0.5
)

// labelGap says what the labels leave open about the model's task, if anything.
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

// operatingShift says if the labels would move the model's operating point, as they do if it was
// trained with class weights, by another loss, on another mix of classes, or on labels in another order or unit.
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
		case t.chances() != "" && t.damping > mostDamping*t.dampingStrain:
			return "the labels contradict answers that the model is sure of"
		case overall > most || worst > mostOfOne:
			return "the labels would move the model's operating point"
		}
	}
	return ""
}

// spoilsLabels says if the augmentation makes the labels wrong, as a flip does to a box, or to left and right.
func (q *inquiry) spoilsLabels(ctx context.Context, plain []*tally) (string, error) {
	if q.Augment == (data.Augmentation{}) {
		return "", nil
	}
	v, err := newVariation(Options{Augment: q.Augment}, inputsOf(q.model), q.objectives)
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

// tryFreshStatistics returns how the model does with its batch norms measured afresh, or nil if they
// must stay. They need many samples, and must make the model better or, at few bits, leave it as good.
func (q *inquiry) tryFreshStatistics(ctx context.Context, stored []*tally) ([]*tally, error) {
	narrow := !recipeFor(q.model).nearlyBytes
	switch {
	case q.source.Len() < freshSamples || q.BatchSize < freshBatch || !hasStatistics(q.model):
		return nil, nil
	case hasLearnedItsCodes(q.model) && narrow && operatingShift(stored, mostOfOneClass) == "":
		return stored, nil // which its last run measured, on these very codes
	case hasLearnedItsCodes(q.model):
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
	if change <= -0.05 && operatingShift(fresh, mostOfOneWhenStale) == "" || narrow && change <= 0.1 && operatingShift(fresh, mostOfOneClass) == "" {
		return fresh, nil
	}
	return nil, nil
}
