package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// A trainer takes steps of the optimizer.
type trainer struct {
	Options
	model      *layers.Model
	program    *graph.Program
	batch      *batch
	objectives []objective
	teacher    *teacher // nil without distillation
	targets    [][]float32
	weights    []float32 // of the batch's samples; nil if all are 1
	pieces     []piece
	taken      int // steps

	loss, rate, norm float64 // of the step under way
	// These are bound once, so that a step allocates nothing.
	regularizeTask, updateTask func(i int, s *kernel.Scratch)
}

// A piece is the part of a variable that one thread updates.
type piece struct {
	*graph.Variable
	w, grad []float32
	slots   [2][]float32
	squares float64 // of grad
}

const pieceSize = 1 << 14

// scoresOf returns the value that each objective reads.
func scoresOf(plan *graph.Plan, objectives []objective) []*graph.Value {
	scores := slices.Clone(plan.Outputs)
	for i, objective := range objectives {
		if objective.onLogits {
			_, scores[i] = plan.Activation(scores[i])
		}
	}
	return scores
}

func newTrainer(m *layers.Model, source data.Source, objectives []objective, teacher *teacher, o Options) (*trainer, error) {
	plan := m.Plan()
	scores := scoresOf(plan, objectives)
	if teacher != nil && teacher.hint != nil {
		scores = append(scores, plan.Features())
	}
	rows := shardSize(o.Team, o.BatchSize)
	program, err := graph.Compile(plan.WithOutputs(scores...), graph.Options{Batch: rows, Train: true, Seed: o.Seed})
	if err != nil {
		return nil, err
	}
	program.Pace = graph.OwnPace
	t := &trainer{Options: o, model: m, program: program, batch: newBatch(source, program.Inputs, rows), objectives: objectives, teacher: teacher}
	t.regularizeTask, t.updateTask = t.regularizePiece, t.updatePiece
	for _, out := range program.Outputs[:len(objectives)] {
		t.targets = append(t.targets, make([]float32, len(out)))
	}
	if o.ClassWeights != nil || o.SampleWeights != nil {
		t.weights = make([]float32, rows)
	}
	for _, v := range program.Variables {
		for lo := 0; lo < len(v.Data); lo += pieceSize {
			hi := min(lo+pieceSize, len(v.Data))
			t.pieces = append(t.pieces, piece{Variable: v, w: v.Data[lo:hi], grad: v.Grad[lo:hi], slots: [2][]float32{kernel.Make[float32](hi - lo), kernel.Make[float32](hi - lo)}})
		}
	}
	return t, nil
}

// read reads this rank's shard of a batch.
func (t *trainer) read(indices []int, augment data.Augmentation, seed uint64) error {
	return agree(t.Team, t.batch.read(shard(t.Team, t.program, indices), augment, seed))
}

// step trains on the batch that has been read, and returns the sum of its
// samples' losses. If it fails, no weight has changed.
func (t *trainer) step(rate float64) (loss float64, err error) {
	rows := len(t.batch.indices)
	if err := agree(t.Team, t.setTargets(rows)); err != nil {
		return 0, err
	}
	t.program.Noise = (t.Seed<<32 + uint64(t.taken)) | 1<<63
	if err := t.program.Backward(rows, t.measure); err != nil {
		return 0, err
	}
	if t.program.Shard.Idle() {
		t.loss = 0
	}
	add(t.Team, &t.loss)
	if t.rate, t.norm = rate, t.regularize(); math.IsNaN(t.loss*0) || math.IsNaN(t.norm*0) {
		return 0, t.diverged(rows)
	}
	t.taken++
	kernel.Parallel(len(t.pieces), t.updateTask)
	t.model.Constrain()
	return t.loss, nil
}

// measure is the program's [graph.Loss].
func (t *trainer) measure(scores, grads [][]float32) {
	t.loss = 0
	for i := range t.objectives {
		o := &t.objectives[i]
		if o.labels != absent {
			t.loss += o.meter.measure(grads[i], scores[i], t.targets[i], t.weights)
		}
		if t.teacher == nil {
			continue
		}
		if loss := t.teacher.teach(i, o, grads[i], scores[i], t.weights); o.labels == absent {
			t.loss += loss
		}
	}
	if last := len(t.objectives); last < len(scores) {
		t.teacher.hint.gradient(grads[last], scores[last], t.teacher.answers[last], t.weights)
	}
	for _, grad := range grads {
		kernel.Scale(grad, 1/float32(cmp.Or(t.program.Shard.Total, len(t.batch.indices))), grad)
	}
}

func (t *trainer) setTargets(rows int) error {
	for i, o := range t.objectives {
		if err := o.targets(t.targets[i][:rows*o.Size()], t.batch); err != nil {
			return err
		}
	}
	if err := t.weigh(); err != nil {
		return err
	}
	for i, o := range t.objectives {
		if smoothing := cmp.Or(t.LabelSmoothing, o.saved.LabelSmoothing); smoothing > 0 && o.kind.classifies() {
			classes := [...]int{crossEntropy: o.width, binaryCrossEntropy: 2}[o.kind]
			for j, v := range t.targets[i] {
				t.targets[i][j] += float32(smoothing) * (1/float32(classes) - v)
			}
		}
	}
	if t.teacher == nil {
		return nil
	}
	return t.teacher.answer(t.program, rows)
}

func (t *trainer) weigh() error {
	o := t.objectives[0]
	for row, index := range t.batch.indices[:min(len(t.weights), len(t.batch.indices))] {
		t.weights[row] = 1
		if t.SampleWeights != nil {
			t.weights[row] = t.SampleWeights[index]
		}
		if t.ClassWeights == nil {
			continue
		}
		if classes := max(o.width, 2); !o.chooses() || o.Size() != o.width || len(t.ClassWeights) != classes {
			return fmt.Errorf("output %q: class weights need one class for each sample and %d weights, got %d", o.Name, classes, len(t.ClassWeights))
		}
		t.weights[row] *= t.ClassWeights[classOf(t.targets[0][row*o.width:][:o.width])]
	}
	return nil
}

// regularize adds the penalties' gradients, and returns the norm of the weights' gradients.
func (t *trainer) regularize() float64 {
	kernel.Parallel(len(t.pieces), t.regularizeTask)
	sum := 0.0
	for i := range t.pieces {
		if p := &t.pieces[i]; p.Param != nil || math.IsNaN(p.squares*0) {
			sum += p.squares
		}
	}
	return math.Sqrt(sum)
}

func (t *trainer) regularizePiece(i int, s *kernel.Scratch) {
	p := &t.pieces[i]
	if w := p.Param; w != nil && w.L2 != 0 {
		kernel.Combine(p.grad, 1, p.grad, 2*w.L2, p.w)
	}
	if w := p.Param; w != nil && w.L1 != 0 {
		for j, v := range p.w {
			p.grad[j] += w.L1 * v / max(v, -v, math.SmallestNonzeroFloat32)
		}
	}
	p.squares = kernel.SumSquares(p.grad, s)
}

func (t *trainer) updatePiece(i int, s *kernel.Scratch) {
	switch p := &t.pieces[i]; {
	case p.Param != nil:
		if t.ClipNorm > 0 && t.norm > t.ClipNorm {
			kernel.Scale(p.grad, float32(t.ClipNorm/t.norm), p.grad)
		}
		t.Optimizer.update(p.w, p.grad, p.slots, t.rate, t.taken)
	case !t.program.Deployed:
		change := kernel.Borrow[float32](s, len(p.w))
		clear(change)
		Adam{}.update(change, p.grad, p.slots, stepRate*t.rate/t.LearningRate, t.taken)
		for j, c := range change {
			p.w[j] *= 1 + c + c*c/2
		}
	}
}

// diverged names the first layer whose result is not finite, or else the last
// weight whose gradient is not.
func (t *trainer) diverged(rows int) error {
	where := ""
	t.program.Pace, t.program.Observe = nil, func(b *graph.Block, values []float32) {
		if where == "" && !kernel.Finite(values) {
			where = fmt.Sprintf("the output of layer %q", b.Name())
		}
	}
	if err := t.program.Forward(rows); err != nil {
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
	return fmt.Errorf("%w at step %d: %s is not finite; try a lower learning rate, or check the data's scale", ErrDiverged, t.taken+1, where)
}
