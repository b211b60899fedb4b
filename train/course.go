package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// A course is what a run learns from, and how. It is settled before the first step, from
// what the model does on the data, and is kept in the checkpoint.
type course struct {
	Labels, Teacher bool
	// NewTask says that the model as it came is no guide to what it should do.
	NewTask bool
	// Reason says why it does without the labels, or takes them for a new task.
	Reason string
	// Live says that batch norms go by each batch, and are measured afresh.
	Live bool
	// Guarded says that the model has something to lose. It is paced, and is judged against calibration.
	Guarded bool
}

const (
	// evidenceSamples show what the model does on the data.
	evidenceSamples = 2048
	// With fewer than plentySamples, labels alone would be learned by heart.
	plentySamples = 4096
	// Statistics are measured afresh only on freshSamples or more, in batches of freshBatch or more.
	freshSamples, freshBatch = 1024, 16
	// A new task has live statistics from statisticsSamples on.
	statisticsSamples = 32
	// teacherSkill is the [Predictor.Skill] below which a model has most of its task still to learn.
	teacherSkill = 0.5
)

// An inquiry finds a run's course.
type inquiry struct {
	Options
	model      *layers.Model
	source     data.Source // the samples that are trained on
	objectives []objective
}

// specification returns what a quantized model is to be like: its float form or, once it has been trained, itself.
// Training at few bits leaves the float weights of no use alone.
func specification(m *layers.Model) (*Predictor, error) {
	if hasLearnedItsCodes(m) {
		return NewPredictor(m)
	}
	return NewFloatPredictor(m)
}

func hasLearnedItsCodes(m *layers.Model) bool { return m.History != nil && m.Plan().Calibrated() }

func (q *inquiry) tally(ctx context.Context, m *layers.Model, v *variation) ([]*tally, error) {
	p, err := specification(m)
	if err != nil {
		return nil, err
	}
	return p.tally(ctx, Sample(q.source, affordable(m.Plan(), evidenceSamples)), q.objectives, v)
}

func (q *inquiry) course(ctx context.Context) (course, error) {
	quantized := q.model.Plan().Target != nil
	needsLabels := !quantized || q.NoDistillation || q.ClassWeights != nil
	o, reason, err := q.obstacle(ctx, needsLabels)
	switch {
	case err != nil:
		return course{}, err
	case o == nil:
	case o.origin == unknownLoss && o.labels != absent && (needsLabels || Untrained(q.model)):
		return course{}, fmt.Errorf("output %q: %s, so give the loss to train by", o.Name, reason)
	case needsLabels:
		return course{}, fmt.Errorf("output %q: %s, and only a quantized model can learn from its float form alone", o.Name, reason)
	default:
		return q.floatAlone(reason), nil
	}
	if !quantized {
		return course{Labels: true, NewTask: true, Live: true}, nil
	}

	tallies, err := q.tally(ctx, q.model, nil)
	if err != nil {
		return course{}, err
	}
	a := assess(tallies)
	switch live := q.source.Len() >= statisticsSamples; {
	case Untrained(q.model) && !(a.Skill >= teacherSkill):
		return course{Labels: true, NewTask: true, Live: live, Reason: "the model is not trained yet"}, nil
	case a.Unrelated && q.NoDistillation:
		return course{Labels: true, NewTask: true, Live: live, Guarded: true, Reason: "the model is at chance on them"}, nil
	case a.Unrelated && a.Classifies:
		return course{}, ErrOtherTask
	}
	return q.weighLabels(ctx, tallies)
}

// floatAlone returns the course that does without labels.
func (q *inquiry) floatAlone(reason string) course {
	if q.LabelSmoothing != 0 {
		reason += "; label smoothing has no effect on that"
	}
	return course{Teacher: true, Reason: reason, Guarded: true}
}

// obstacle returns an output that cannot learn from labels, and why. With need, the input may serve as labels.
func (q *inquiry) obstacle(ctx context.Context, need bool) (_ *objective, reason string, err error) {
	for i := range q.objectives {
		switch o := &q.objectives[i]; {
		case o.origin == unknownLoss && o.weight != 0:
			return o, fmt.Sprintf("the saved loss %q is not one of Keras's", o.saved.Name), nil
		case o.labels == absent:
			return o, "the data has no labels", nil
		case o.labels != firstInput || isBlank(q.model):
		case !need:
			return o, "the data has no labels", nil
		case q.Loss == "" && q.Losses == nil:
			if tallies, err := q.tally(ctx, q.model, nil); err != nil || !tallies[i].reproduces() {
				return o, "the data has no labels", err
			}
		}
	}
	return nil, "", nil
}

// weighLabels settles the course of a trained model, given how it does by its labels.
func (q *inquiry) weighLabels(ctx context.Context, tallies []*tally) (c course, err error) {
	c = course{Labels: true, Teacher: !q.NoDistillation, Guarded: true}
	asked := q.NoDistillation || q.ClassWeights != nil || q.SampleWeights != nil
	for _, t := range tallies {
		asked = asked || t.origin == otherLoss
	}
	gap := labelGap(tallies)
	if gap == "" {
		if c.Live, tallies, err = q.tryFreshStatistics(ctx, tallies); err != nil {
			return c, err
		}
	}
	shift := operatingShift(tallies)
	spoiled, err := q.spoilsLabels(ctx, tallies)
	switch {
	case err != nil:
		return c, err
	case q.NoDistillation || asked && shift != "":
		c.Teacher, c.NewTask = false, true
	case gap+shift+spoiled == "":
		easy := recipeFor(q.model).nearlyBytes || assess(tallies).Skill < teacherSkill
		suffice := easy && q.source.Len() >= plentySamples
		c.Teacher = !suffice && !hasLearnedItsCodes(q.model)
	case asked:
		c.Live = false
	default:
		c = q.floatAlone(cmp.Or(gap, shift, spoiled))
	}
	return c, nil
}

// labelGap says what the labels leave open about the model's task, if anything.
func labelGap(tallies []*tally) string {
	for _, t := range tallies {
		seen, expected, all := t.classesSeen()
		switch {
		case t.origin == assumedLoss:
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
func operatingShift(tallies []*tally) string {
	for _, t := range tallies {
		// With more classes, more of their offsets are a little off.
		most, mostOfOne := 0.1, 0.1
		if t.chooses() && t.width > 2 {
			most, mostOfOne = 0.25, 1.0/3
			if t.origin == evidentLoss { // which may not be the one that it was trained with
				mostOfOne = 0.2
			}
		}
		switch overall, worst := t.imbalance(); {
		case t.answers == opaque:
		case t.answers == numbers && t.form.Axis == 0 && math.Abs(t.slope()-1) > 0.1, t.missesAClass():
			return "the labels ask for other answers than the model gives"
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

// tryFreshStatistics reports whether the batch norms may be measured afresh, and returns how the model
// then does. They must rest on many samples and make the model better or, at few bits, leave it as good.
func (q *inquiry) tryFreshStatistics(ctx context.Context, stored []*tally) (bool, []*tally, error) {
	if q.source.Len() < freshSamples || q.BatchSize < freshBatch || !hasStatistics(q.model) {
		return false, stored, nil
	}
	if hasLearnedItsCodes(q.model) { // they are its last run's
		return !recipeFor(q.model).nearlyBytes && operatingShift(stored) == "", stored, nil
	}
	fresh, err := withFreshStatistics(ctx, q.model, q.source, q.BatchSize)
	if err != nil {
		return false, nil, err
	}
	tallies, err := q.tally(ctx, fresh, nil)
	if err != nil {
		return false, nil, err
	}
	before, after, slack := assess(stored).Metrics["loss"], assess(tallies).Metrics["loss"], 0.1
	if recipeFor(q.model).nearlyBytes {
		slack = -0.05
	}
	if !(after <= before+slack*math.Abs(before)) || operatingShift(tallies) != "" {
		return false, stored, nil
	}
	return true, tallies, nil
}

// describe says in a line what is optimized.
func (c course) describe(objectives []objective) string {
	var parts []string
	for i := range objectives {
		o := &objectives[i]
		text := losses.Format(o.chosen)
		if len(objectives) > 1 {
			text += fmt.Sprintf(" for %q", o.Name)
		}
		parts = append(parts, text)
	}
	labels := strings.Join(parts, " and ") + " by the labels"
	if objectives[0].labels == firstInput {
		labels = strings.Join(parts, " and ") + " against the input"
	}
	switch {
	case !c.Labels:
		return "closeness to the float model alone, since " + c.Reason
	case c.Teacher:
		return labels + ", and closeness to the float model"
	case c.Reason != "":
		return labels + ", as a new task, since " + c.Reason
	}
	return labels
}
