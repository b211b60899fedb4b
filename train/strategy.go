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

// A strategy says what a run learns from, and how. It is chosen before the first step, from how the
// model does on the data. It is kept in the checkpoint, so its fields' names must not change.
type strategy struct {
	Labels, Teacher bool
	// NewTask says that the model as it came is no guide to what it should do.
	NewTask bool
	// Reason says why it does without the labels, or takes them for a new task.
	Reason string
	// Live says that batch norms use each batch's statistics, and are measured again at the end.
	Live bool
	// Guarded says that the model is trained already, so that training could make it worse. Its
	// learning rates are scaled to its weights, and the result must beat calibration alone.
	Guarded bool
	// Follows says that the ranges are calibrated again as the model learns.
	Follows bool
}

const (
	// evidenceSamples is how many samples are scored to choose a strategy.
	evidenceSamples = 2048
	// With fewer than plentySamples, labels alone would be learned by heart.
	plentySamples = 4096
	// Statistics are measured afresh only on freshSamples or more, in batches of freshBatch or more.
	freshSamples, freshBatch = 1024, 16
	// A new task has live statistics from statisticsSamples on.
	statisticsSamples = 32
	// Fewer than chanceSamples cannot show that a model is at chance.
	chanceSamples = 64
	// teacherSkill is the [Predictor.Skill] below which a model has most of its task still to learn.
	teacherSkill = 0.5
)

// A survey chooses a run's strategy.
type survey struct {
	Options
	model      *layers.Model
	source     data.Source // the samples that are trained on
	objectives []objective
}

// referenceModel returns the model whose answers a quantized one should give. That is its float
// form, unless it has been trained at few bits. Then it is the quantized model itself, since such
// training leaves float weights that are of no use without their quantizers.
func referenceModel(m *layers.Model) (*Predictor, error) {
	if isFineTuned(m) {
		return NewPredictor(m)
	}
	return NewFloatPredictor(m)
}

// isFineTuned reports whether the model has been through quantization-aware training.
func isFineTuned(m *layers.Model) bool { return m.History != nil && plans.Of(m).Calibrated() }

// A model's History repeats its loss under one of these names if it was trained without labels, or
// with class or sample weights.
const distillationCurve, weightedCurve = "distillation_loss", "weighted_loss"

func trainedByLabels(m *layers.Model) bool {
	return isFineTuned(m) && m.History[distillationCurve] == nil && m.History[weightedCurve] == nil
}

func (q *survey) tally(ctx context.Context, m *layers.Model, v *augmenter) ([]*tally, error) {
	p, err := referenceModel(m)
	if err != nil {
		return nil, err
	}
	return p.tally(ctx, Sample(q.source, affordable(plans.Of(m), evidenceSamples)), q.objectives, v)
}

func (q *survey) strategy(ctx context.Context) (strategy, error) {
	quantized := plans.Of(q.model).Target != nil
	needsLabels := !quantized || q.NoDistillation || q.ClassWeights != nil
	o, reason, err := q.obstacle(ctx, needsLabels)
	switch {
	case err != nil:
		return strategy{}, err
	case o == nil:
	case o.origin == unknownLoss && o.labels != absent && (needsLabels || Untrained(q.model)):
		return strategy{}, fmt.Errorf("output %q: %s, so give the loss to train by", o.Name, reason)
	case needsLabels:
		return strategy{}, fmt.Errorf("output %q: %s, and only a quantized model can learn from its float form alone",
			o.Name, reason)
	default:
		return q.floatAlone(reason), nil
	}
	if !quantized {
		return strategy{Labels: true, NewTask: true, Live: !q.KeepStatistics}, nil
	}

	tallies, err := q.tally(ctx, q.model, nil)
	if err != nil {
		return strategy{}, err
	}
	a := assess(tallies)
	switch live := q.source.Len() >= statisticsSamples; {
	case Untrained(q.model) && !(a.Skill >= teacherSkill):
		follows := !plans.Of(q.model).Calibrated()
		return strategy{Labels: true, NewTask: true, Live: live, Follows: follows, Reason: "the model is not trained yet"}, nil
	case a.Unrelated && q.NoDistillation:
		const reason = "the model is at chance on them"
		return strategy{Labels: true, NewTask: true, Live: live, Guarded: true, Reason: reason}, nil
	case a.Unrelated && a.Classifies && q.source.Len() < chanceSamples:
		return q.floatAlone("the few labels do not go with the model's answers"), nil
	case a.Unrelated && a.Classifies:
		return strategy{}, ErrOtherTask
	}
	return q.weighLabels(ctx, tallies)
}

// floatAlone returns the strategy that does without labels.
func (q *survey) floatAlone(reason string) strategy {
	if q.LabelSmoothing != 0 {
		reason += "; label smoothing has no effect on that"
	}
	if isFineTuned(q.model) {
		reason += "; this model has been trained, and is its own teacher, so train the float model instead"
	}
	return strategy{Teacher: true, Reason: reason, Guarded: true}
}

// obstacle returns an output that cannot learn from labels, and the reason. If need is set, an
// output may take the input for its labels.
func (q *survey) obstacle(ctx context.Context, need bool) (_ *objective, reason string, err error) {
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

// weighLabels settles the strategy of a trained model, given how it does by its labels.
func (q *survey) weighLabels(ctx context.Context, tallies []*tally) (c strategy, err error) {
	c = strategy{Labels: true, Teacher: !q.NoDistillation, Guarded: true}
	asked := q.NoDistillation || q.ClassWeights != nil || q.SampleWeights != nil
	for _, t := range tallies {
		asked = asked || t.origin == otherLoss
	}
	gap, shift := labelGap(tallies), operatingShift(tallies, mostOfOneClass)
	if trainedByLabels(q.model) { // so they are its task, however far it has come
		shift = ""
	}
	if gap == "" {
		fresh, err := q.tryFreshStatistics(ctx, tallies)
		if err != nil {
			return c, err
		}
		c.Live = fresh != nil
		if c.Live {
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
		easy := recipeFor(q.model).nearlyEightBits || assess(tallies).Skill < teacherSkill
		suffice := easy && q.source.Len() >= plentySamples
		c.Teacher = !suffice && !isFineTuned(q.model)
	case asked:
		c.Live = false
	default:
		c = q.floatAlone(cmp.Or(gap, shift, spoiled))
	}
	return c, nil
}

// describe says in a line what is optimized.
func (c strategy) describe(objectives []objective) string {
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
