package train

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/go-qat/qat/internal/plans"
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

func hasLearnedItsCodes(m *layers.Model) bool { return m.History != nil && plans.Of(m).Calibrated() }

// A model's History has its loss under one of these names too, if that was not by plain labels.
const distillationCurve, weightedCurve = "distillation_loss", "weighted_loss"

func taughtByLabels(m *layers.Model) bool {
	return hasLearnedItsCodes(m) && m.History[distillationCurve] == nil && m.History[weightedCurve] == nil
}

func (q *inquiry) tally(ctx context.Context, m *layers.Model, v *variation) ([]*tally, error) {
	p, err := specification(m)
	if err != nil {
		return nil, err
	}
	return p.tally(ctx, Sample(q.source, affordable(plans.Of(m), evidenceSamples)), q.objectives, v)
}

func (q *inquiry) course(ctx context.Context) (course, error) {
	quantized := plans.Of(q.model).Target != nil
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
	if hasLearnedItsCodes(q.model) {
		reason += "; this model has been trained, and is its own teacher, so train the float model instead"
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
	gap, shift := labelGap(tallies), operatingShift(tallies, mostOfOneClass)
	if taughtByLabels(q.model) { // so they are its task, however far it has come
		shift = ""
	}
	if gap == "" {
		fresh, err := q.tryFreshStatistics(ctx, tallies)
		if err != nil {
			return c, err
		}
		if c.Live = fresh != nil; c.Live {
			tallies, shift = fresh, ""
		}
	}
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
