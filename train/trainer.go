package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// A trainer takes steps of the optimizer.
type trainer struct {
	Options
	strategy    strategy
	model       *layers.Model
	program     *cpu.Program
	batch       *batch
	rows        int          // that the program runs at a time
	accumulator *accumulator // nil unless a batch has more
	objectives  []objective
	teacher     *teacher // nil without distillation
	padding     *padding
	weights     []float32 // of the source's samples; nil if all are 1
	pieces      []piece
	penalized   bool // the regularizers apply
	stepRate    float64
	taken       int // steps

	// These are of the step under way.
	loss, rate, norm float64
	gains            []float64 // for each objective, from the sum of its losses to the batch's mean
	failure          error     // of a loss

	buffer  []float32
	scratch parallel.Scratch
	// These are bound once, so that a step allocates nothing.
	regularizeTask, updateTask func(i int, s *parallel.Scratch)
}

// scoresOf returns the value that each objective reads.
func scoresOf(plan *graph.Plan, objectives []objective) []*graph.Value {
	scores := slices.Clone(plan.Outputs)
	_, logits := planOutputs(plan)
	for i := range objectives {
		if objectives[i].onLogits {
			scores[i] = logits[i]
		}
	}
	return scores
}

// compile completes a trainer that has its model, its objectives and its teacher.
func (t *trainer) compile(source data.Source) (err error) {
	plan := plans.Of(t.model)
	scores := scoresOf(plan, t.objectives)
	if t.teacher != nil && t.teacher.hint != nil {
		scores = append(scores, plan.Features())
	}
	t.program, err = cpu.Compile(plan.WithOutputs(scores...), cpu.Options{Batch: t.rows, Train: true, Seed: t.Seed})
	if err != nil {
		return err
	}
	t.program.Pace, t.program.BatchStatistics = cpu.OwnPace, t.live()
	samples, x := shardSize(t.Team, t.BatchSize), t.program.Inputs
	if t.splits() {
		t.accumulator, x = t.newAccumulator(samples), data.Buffers(inputsOf(t.model), samples)
	}
	t.batch = newBatch(source, x, samples)
	t.weights = data.Weights(source)
	t.gains = make([]float64, len(t.objectives))
	t.regularizeTask, t.updateTask = t.regularizePiece, t.updatePiece
	// The float model was trained with the regularizers, which would only draw a student away from it.
	t.penalized = t.strategy.Labels
	t.padding, err = newPadding(t.model, samples)
	return err
}

// read reads this rank's shard of a batch.
func (t *trainer) read(indices []int, v *augmenter, seed uint64) error {
	return shareError(t.Team, t.batch.read(shard(t.Team, t.program, indices), v, seed))
}

// step trains on the batch that has been read, and returns its loss times its
// number of samples. If it fails, no weight has changed.
func (t *trainer) step(rate float64) (loss float64, err error) {
	if err := shareError(t.Team, t.setTargets(t.batch)); err != nil {
		return 0, err
	}
	t.setGains()
	// Dropout would make a student unlike a teacher that has none.
	if t.strategy.Labels {
		t.program.Noise = (t.Seed<<32 + uint64(t.taken)) | 1<<63
	}
	if err := t.backward(); err != nil {
		return 0, err
	}
	if t.program.Shard.Idle() {
		t.loss = 0
	}
	sumOverRanks(t.Team, &t.loss)
	t.rate, t.norm = rate, t.regularize()
	if math.IsNaN(t.loss*0) || math.IsNaN(t.norm*0) {
		return 0, t.diverged()
	}
	t.taken++
	t.update()
	return t.loss * t.samples(), nil
}

// backward sets the loss of the batch, and the gradients.
func (t *trainer) backward() error {
	if t.splits() {
		return t.accumulate()
	}
	rows := len(t.batch.indices)
	if t.teacher != nil {
		if err := shareError(t.Team, t.consultTeacher(rows)); err != nil {
			return err
		}
	}
	err := t.program.Backward(rows, t.measure)
	return shareError(t.Team, cmp.Or(err, t.failure))
}

// consultTeacher has any teacher answer the program's inputs.
func (t *trainer) consultTeacher(rows int) error {
	if t.teacher == nil {
		return nil
	}
	return t.teacher.answer(t.program, rows)
}

// samples returns the size of the whole batch.
func (t *trainer) samples() float64 {
	return float64(cmp.Or(t.program.Shard.Total, len(t.batch.indices)))
}

func (t *trainer) setTargets(b *batch) error {
	l, err := t.padding.label(b, t.weights)
	for i := 0; i < len(t.objectives) && err == nil; i++ {
		err = t.objectives[i].prepare(l, t.strategy.Labels)
	}
	return err
}

func (t *trainer) setGains() {
	for i := range t.objectives {
		t.gains[i] = t.objectives[i].share()
		if t.program.Shard.Idle() {
			t.gains[i] = 0
		}
	}
	t.Team.Sum(t.gains)
	for i, share := range t.gains {
		t.gains[i] = t.objectives[i].gain(share)
		if !t.strategy.Labels {
			t.gains[i] = 1 / t.samples()
		}
	}
}

// measure is the program's [cpu.Loss].
func (t *trainer) measure(scores, grads [][]float32) {
	t.loss, t.failure = 0, nil
	for i := range t.objectives {
		o := &t.objectives[i]
		o.setScores(scores[i])
		o.batch.Gradient = grads[i]
		if o.needsTranspose() {
			t.buffer = resized(t.buffer, len(grads[i]))
			o.batch.Gradient = t.buffer
		}
		sum, err := t.measureOutput(o)
		if err != nil && t.failure == nil {
			t.failure = fmt.Errorf("output %q: %w", o.Name, err)
		}
		if o.needsTranspose() {
			transpose(grads[i], t.buffer, o.inner, o.width)
		}
		t.loss += sum * t.gains[i]
		kernel.Scale(grads[i], float32(t.gains[i]), grads[i])
	}
	last := len(t.objectives)
	if last < len(scores) {
		t.teacher.hint.gradient(grads[last], scores[last], t.teacher.answers[last], t.objectives[0].batch.Weights)
		kernel.Scale(grads[last], float32(1/t.samples()), grads[last])
	}
}

// measureOutput sets the gradient of an objective's batch. It returns the loss by the
// labels or, if the strategy does without them, by the teacher.
func (t *trainer) measureOutput(o *objective) (float64, error) {
	if !t.strategy.Labels {
		return t.teacher.teach(o, o.batch.Gradient)
	}
	sum, err := o.loss.Measure(&o.batch)
	if t.teacher != nil {
		err = cmp.Or(err, t.teacher.mix(o, t.Team, t.program.Shard.Idle()))
	}
	return sum, err
}

// forward runs the program on the batch, for what observes it.
func (t *trainer) forward() error {
	if !t.splits() {
		return t.program.Forward(len(t.batch.indices))
	}
	for _, part := range t.microBatches() {
		if err := t.program.Forward(len(part.indices)); err != nil {
			return err
		}
	}
	return nil
}

// diverged names the first layer whose result is not finite, or else the last
// weight whose gradient is not.
func (t *trainer) diverged() error {
	where := ""
	t.program.Pace, t.program.Observe = nil, func(b *graph.Block, values []float32) {
		if where == "" && !kernel.Finite(values) {
			where = fmt.Sprintf("the output of layer %q", b.Name())
		}
	}
	if err := t.forward(); err != nil {
		return err
	}
	for _, p := range slices.Backward(t.pieces) {
		if where == "" && math.IsNaN(p.squares*0) {
			where = fmt.Sprintf("the gradient of %q", p.Name)
		}
	}
	if where == "" {
		where = "the loss"
	}
	return fmt.Errorf("%w at step %d: %s is not finite; try a lower learning rate, or check the data's scale",
		ErrDiverged, t.taken+1, where)
}
