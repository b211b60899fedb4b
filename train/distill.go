package train

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

const (
	// teacherSkill is the least [Predictor.Skill] at which a float model is worth imitating.
	teacherSkill = 0.5
	// teacherShare of each output's gradient comes from the teacher, if there are labels too.
	teacherShare = 0.5
)

// A teacher is the float form of a quantized model, as it was before training.
type teacher struct {
	recipe
	program *graph.Program // nil if it is frozen
	frozen  *frozenTeacher
	// answers are the scores of each objective, and then the features if there is a hint.
	answers [][]float32
	hint    *hint
	soft    []float32 // room for one objective's scores and their gradient
}

// newTeacher returns nil if m has nothing to learn from its float form. A run that
// is resumed keeps the teacher that it had.
func newTeacher(ctx context.Context, m *layers.Model, source data.Source, objectives []objective, o Options, resumed bool) (*teacher, error) {
	unlabelled := slices.IndexFunc(objectives, func(o objective) bool { return o.labels == absent })
	if m.Plan().Target == nil || o.NoDistillation {
		if unlabelled >= 0 {
			return nil, fmt.Errorf("output %q: the data has no labels, and only a quantized model can learn from its float form", objectives[unlabelled].Name)
		}
		return nil, nil
	}
	t, classifies := &teacher{recipe: recipeFor(m)}, !slices.ContainsFunc(objectives, func(o objective) bool { return !o.kind.classifies() })
	if t.nearlyBytes && unlabelled < 0 && !resumed {
		return nil, nil
	}
	float, err := m.Clone()
	if err != nil {
		return nil, err
	}
	rows := shardSize(o.Team, o.BatchSize)
	if unlabelled < 0 {
		p, err := floatPredictor(float, rows)
		if err != nil {
			return nil, err
		}
		p.Team = o.Team
		if skill, err := p.Skill(ctx, source, o.Loss); err != nil || skill < teacherSkill {
			return nil, err
		}
	}

	plan := float.FloatPlan()
	outputs := scoresOf(plan, objectives)
	for _, v := range outputs {
		t.soft = make([]float32, max(len(t.soft), 2*rows*v.Size()))
	}
	// Per axis, the student's features may have other scales than the teacher's.
	if features := plan.Features(); t.hintWeight > 0 && features != nil && classifies && !perAxis(m) {
		t.hint, outputs = newHint(features.Shape, t.hintWeight), append(outputs, features)
	}
	if t.program, err = graph.Compile(plan.WithOutputs(outputs...), graph.Options{Batch: rows, Coarse: true}); err != nil {
		return nil, err
	}
	// Stored statistics are often stale. With the batch's own, the float model
	// gives better answers, and the student learns half a point more.
	t.program.BatchStatistics = unlabelled < 0 && source.Len() >= statisticsSamples
	// A student with 16-bit values can tell finer differences than an 8-bit teacher shows.
	if t.answers = t.program.Outputs; !t.nearlyBytes && m.Quantization().ActivationBits <= 8 {
		return t, t.freeze(ctx, float, outputs, source, o)
	}
	return t, nil
}

// answer runs the teacher on the student's batch.
func (t *teacher) answer(student *graph.Program, rows int) error {
	if t.frozen != nil {
		t.frozen.answer(student.Inputs, rows)
		return nil
	}
	for i, x := range student.Inputs {
		copy(t.program.Inputs[i], x)
	}
	t.program.Shard = student.Shard
	return t.program.Forward(rows)
}

// teach mixes into grad, the gradient of objective i by its labels, the pull of
// the teacher's answers. It returns the loss by those.
func (t *teacher) teach(i int, o *objective, grad, scores, weights []float32) float64 {
	answers, soft, pull := t.answers[i][:len(scores)], t.soft[:len(scores)], t.soft[len(scores):][:len(scores)]
	temperature := float32(1)
	if o.kind.classifies() {
		temperature = t.temperature
	}
	kernel.Scale(answers, 1/temperature, answers)
	for row := range slices.Chunk(answers, o.width) {
		o.kind.predict(row, row)
	}
	kernel.Scale(soft, 1/temperature, scores)
	loss := o.meter.measure(pull, soft, answers, weights)
	if o.labels == absent {
		kernel.Scale(grad, temperature, pull)
	} else {
		kernel.Combine(grad, 1-teacherShare, grad, teacherShare*temperature, pull)
	}
	return loss
}

// A hint pulls the student's last feature map towards the teacher's. It compares
// sums over cells of 2×2 pixels, which leaves single codes free to round.
type hint struct {
	weight          float32
	channels, cells int
	cellOf          []int // for each pixel
	scratch         kernel.Scratch
}

func newHint(shape []int, weight float32) *hint {
	height, width := shape[0], shape[1]
	h := &hint{weight: weight, channels: shape[2], cells: (height + 1) / 2 * ((width + 1) / 2)}
	for pixel := range height * width {
		h.cellOf = append(h.cellOf, pixel/width/2*((width+1)/2)+pixel%width/2)
	}
	return h
}

// gradient sets grad to that of each sample's squared error, relative to the mean
// energy of its two maps, and times its weight if there are any.
func (h *hint) gradient(grad, got, want, weights []float32) {
	size, s := len(h.cellOf)*h.channels, &h.scratch
	s.Reset()
	miss, target := kernel.Borrow[float32](s, h.cells*h.channels), kernel.Borrow[float32](s, h.cells*h.channels)
	for at := 0; at < len(grad); at += size {
		h.pool(miss, got[at:])
		h.pool(target, want[at:])
		energy := float32(kernel.SumSquares(miss, s)+kernel.SumSquares(target, s))/2 + 0x1p-60
		gain := 2 * h.weight / energy
		if weights != nil {
			gain *= weights[at/size]
		}
		kernel.Combine(miss, gain, miss, -gain, target)
		for pixel, cell := range h.cellOf {
			copy(grad[at+pixel*h.channels:][:h.channels], miss[cell*h.channels:])
		}
	}
}

func (h *hint) pool(sums, features []float32) {
	clear(sums)
	for pixel, cell := range h.cellOf {
		sum := sums[cell*h.channels:][:h.channels]
		kernel.Add(sum, sum, features[pixel*h.channels:])
	}
}
