package train

import (
	"context"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/train/data"
)

// teacherShare of each output's gradient comes from the teacher, if there are labels too.
const teacherShare = 0.5

// A teacher gives the answers that a quantized model learns to match. As a rule it is the model's
// float form, as it was before training.
type teacher struct {
	recipe
	program *cpu.Program // nil if it is frozen
	frozen  *frozenTeacher
	// answers are the scores of each objective, and then the features if there is a hint.
	answers       [][]float32
	teacherLosses []teacherLoss
	hint          *hint

	gradient []float32 // a buffer for one objective's gradient
	norms    [2]float64
	scratch  parallel.Scratch
}

func (r *run) newTeacher(ctx context.Context, source data.Source) (*teacher, error) {
	t := &teacher{recipe: recipeFor(r.model), teacherLosses: newTeacherLosses(r.objectives, r.outputWeights)}
	float, err := r.model.Clone()
	if err != nil {
		return nil, err
	}
	rows, plan := r.rows, plans.Float(float)
	outputs := scoresOf(plan, r.objectives)
	if isFineTuned(float) {
		t.frozen = freezeTeacher(float, outputs, rows)
		if t.frozen != nil {
			t.answers = t.frozen.answers
			return t, nil
		}
	}
	classifies := !slices.ContainsFunc(t.teacherLosses, func(tl teacherLoss) bool { return tl.activation == "" })
	// Per axis, the student's features may have other scales than the teacher's.
	features := plan.Features()
	if t.hintWeight > 0 && features != nil && classifies && !perAxis(r.model) {
		t.hint, outputs = newHint(features.Shape, t.hintWeight), append(outputs, features)
	}
	// A teacher of lower precision will do only beside labels, and for a student that is less precise still.
	rough := r.strategy.Labels && classifies && !t.nearlyEightBits && r.model.Quantization().ActivationBits <= 8
	t.program, err = cpu.Compile(plan.WithOutputs(outputs...), cpu.Options{Batch: rows, Coarse: rough})
	if err != nil {
		return nil, err
	}
	t.program.BatchStatistics, t.answers = r.live(), t.program.Outputs
	if rough {
		return t, t.freeze(ctx, float, outputs, source, r)
	}
	return t, nil
}

// answer runs the teacher on the student's batch.
func (t *teacher) answer(student *cpu.Program, rows int) error {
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

// teach returns the distillation loss of an objective's batch, and sets grad to its gradient.
func (t *teacher) teach(o *objective, grad []float32) (float64, error) {
	return t.teacherLosses[o.index].measure(o, grad, t.answers[o.index], t.temperature)
}

// mix blends the gradient of the distillation loss into that of the labels. Unless both losses are
// cross entropies their units differ, so the teacher's gradient is first scaled to the same norm.
func (t *teacher) mix(o *objective, team Team, idle bool) error {
	grad := o.batch.Gradient
	t.gradient = resized(t.gradient, len(grad))
	_, err := t.teach(o, t.gradient)
	strength := 1.0
	if !o.entropy {
		t.scratch.Reset()
		t.norms = [2]float64{}
		if !idle {
			t.norms = [2]float64{kernel.SumSquares(grad, &t.scratch), kernel.SumSquares(t.gradient, &t.scratch)}
		}
		team.Sum(t.norms[:])
		strength = min(math.Sqrt(t.norms[0]/(t.norms[1]+math.SmallestNonzeroFloat32)), math.MaxFloat32)
	}
	kernel.Combine(grad, 1-teacherShare, grad, float32(teacherShare*strength), t.gradient)
	return err
}

// A hint pulls the student's last feature map towards the teacher's. It compares
// sums over cells of 2×2 pixels, which leaves single codes free to round.
type hint struct {
	weight          float32
	channels, cells int
	cellOf          []int // for each pixel
	scratch         parallel.Scratch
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
	miss, target := parallel.Borrow[float32](s, h.cells*h.channels), parallel.Borrow[float32](s, h.cells*h.channels)
	for at := 0; at < len(grad); at += size {
		h.pool(miss, got[at:])
		h.pool(target, want[at:])
		energy := float32(kernel.SumSquares(miss, s)+kernel.SumSquares(target, s))/2 + 0x1p-60
		gain := 2 * h.weight / energy
		if len(weights) == len(grad)/size {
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
