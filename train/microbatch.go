package train

import (
	"cmp"
	"iter"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/kernel"
)

// An accumulator is what a trainer needs to run a batch as several micro-batches.
type accumulator struct {
	sums [][]float32 // of each variable's gradients
	// For a loss that couples the samples, these hold each of the program's outputs for the whole batch.
	scores, gradients, answers [][]float32
}

func (t *trainer) newAccumulator(samples int) *accumulator {
	a := new(accumulator)
	for _, v := range t.program.Variables {
		a.sums = append(a.sums, make([]float32, len(v.Grad)))
	}
	if !t.coupled() {
		return a
	}
	for i := range t.program.Outputs {
		size := samples * t.outputSize(i)
		a.scores, a.gradients = append(a.scores, make([]float32, size)), append(a.gradients, make([]float32, size))
		if t.teacher != nil {
			a.answers = append(a.answers, make([]float32, size))
		}
	}
	return a
}

// splits reports whether a batch is run as several micro-batches.
func (t *trainer) splits() bool { return t.rows < shardSize(t.Team, t.BatchSize) }

// live reports whether programs use each batch's statistics. A run that splits has no norm that would.
func (t *trainer) live() bool { return t.strategy.Live && !t.splits() }

// coupled reports whether the gradient of one sample's outputs depends on the other samples: by
// its loss, or because the teacher's gradient is scaled to that of the labels.
func (t *trainer) coupled() bool {
	return t.strategy.Labels && slices.ContainsFunc(t.objectives, func(o objective) bool {
		return o.form.Coupled || t.strategy.Teacher && !o.entropy
	})
}

func (t *trainer) outputSize(i int) int { return len(t.program.Outputs[i]) / t.program.Batch }

// microBatches gives the program each micro-batch in turn, and yields it with its first row in the batch.
// Random draws follow from a sample's place in the whole batch, so they are those of an unsplit run.
func (t *trainer) microBatches() iter.Seq2[int, *batch] {
	return func(yield func(int, *batch) bool) {
		whole, shard, total := t.batch, t.program.Shard, int(t.samples())
		defer func() { t.program.Shard = shard }()
		for lo := 0; lo < len(whole.indices); lo += t.rows {
			hi := min(lo+t.rows, len(whole.indices))
			part := batch{
				x: rowsOf(whole.x, whole.inputs, lo, hi), y: rowsOf(whole.y, whole.targets, lo, hi),
				indices: whole.indices[lo:hi],
			}
			for i, x := range part.x {
				copy(t.program.Inputs[i], x)
			}
			t.program.Shard = cpu.Shard{First: shard.First + lo, Rows: hi - lo, Total: total}
			if !yield(lo, &part) {
				return
			}
		}
	}
}

// accumulate leaves the loss and the gradients as one backward pass over the whole batch would.
func (t *trainer) accumulate() (err error) {
	for _, sum := range t.accumulator.sums {
		clear(sum)
	}
	if t.coupled() {
		err = t.accumulateCoupled()
	} else {
		err = t.accumulateSeparately()
	}
	if err := shareError(t.Team, err); err != nil {
		return err
	}
	for i, v := range t.program.Variables {
		if t.program.Shard.Idle() {
			clear(t.accumulator.sums[i])
		}
		t.Team.StartSum(v.Grad, t.accumulator.sums[i])
	}
	t.Team.Wait()
	return nil
}

// accumulateSeparately measures the loss of each micro-batch by itself.
func (t *trainer) accumulateSeparately() error {
	total := 0.0
	for _, part := range t.microBatches() {
		rows := len(part.indices)
		if err := cmp.Or(t.setTargets(part), t.consultTeacher(rows)); err != nil {
			return err
		}
		err := t.addGradients(rows, t.measure)
		if err := cmp.Or(err, t.failure); err != nil {
			return err
		}
		total += t.loss
	}
	t.loss = total
	return nil
}

// accumulateCoupled measures the loss of the whole batch, which takes one more forward pass.
func (t *trainer) accumulateCoupled() (err error) {
	a := t.accumulator
	for lo, part := range t.microBatches() {
		rows := len(part.indices)
		err = cmp.Or(err, t.consultTeacher(rows), t.program.Forward(rows))
		for i, scores := range t.outputRows(a.scores, lo, lo+rows) {
			copy(scores, t.program.Outputs[i])
		}
		for i, answers := range t.outputRows(a.answers, lo, lo+rows) {
			copy(answers, t.teacher.answers[i])
		}
	}
	if t.teacher != nil {
		own := t.teacher.answers
		t.teacher.answers = a.answers
		defer func() { t.teacher.answers = own }()
	}
	// The ranks measure together, so one that has failed must take part too.
	samples := len(t.batch.indices)
	t.measure(t.outputRows(a.scores, 0, samples), t.outputRows(a.gradients, 0, samples))
	if err := cmp.Or(err, t.failure); err != nil {
		return err
	}

	for lo, part := range t.microBatches() {
		rows := len(part.indices)
		err := t.addGradients(rows, func(_, gradients [][]float32) {
			for i, measured := range t.outputRows(a.gradients, lo, lo+rows) {
				copy(gradients[i], measured)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// outputRows returns the samples from lo to hi of a buffer for each of the program's outputs.
func (t *trainer) outputRows(buffers [][]float32, lo, hi int) (rows [][]float32) {
	for i, buffer := range buffers {
		rows = append(rows, buffer[lo*t.outputSize(i):hi*t.outputSize(i)])
	}
	return rows
}

// addGradients runs a micro-batch forward and backward, and adds its gradients to the sums.
func (t *trainer) addGradients(rows int, loss cpu.Loss) error {
	err := t.program.Backward(rows, loss)
	for i, v := range t.program.Variables {
		kernel.Add(t.accumulator.sums[i], t.accumulator.sums[i], v.Grad)
	}
	return err
}
