package train

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sort"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/plans"
)

// A footprint estimates the bytes that a run will take, beyond those that it holds.
type footprint struct {
	fixed     int // whatever the batch
	perSample int // of this rank's share of the batch, however that is split
	// student is the plan that is trained, and teacher the one that runs beside it, or nil.
	student, teacher *graph.Plan
	strategy         strategy
}

// bytes returns what it takes to train on so many samples, rows at a time.
func (f *footprint) bytes(samples, rows int) (int, error) {
	total := f.fixed + samples*f.perSample
	if rows < samples {
		total += f.student.KernelBytes() // the sums of the gradients
	}
	for _, plan := range []*graph.Plan{f.student, f.teacher} {
		if plan == nil {
			continue
		}
		program, err := cpu.Compile(plan, cpu.Options{Batch: rows, Train: plan == f.student})
		if err != nil {
			return 0, err
		}
		total += program.Bytes()
	}
	if f.strategy.Follows { // so that the student is calibrated again while it trains
		batch := watchBatch(f.student, 0)
		if f.strategy.Live && rows == samples {
			batch = watchBatch(f.student, samples)
		}
		program, err := cpu.Compile(f.student, cpu.Options{Batch: batch, Float: true, Unread: true})
		if err != nil {
			return 0, err
		}
		total += program.Bytes()
	}
	return total, nil
}

// bound returns a figure that is quick to find, and well above that of bytes.
func (f *footprint) bound(samples int) int {
	const bytesPerElement, kernelCopies = 32, 64
	_, computed := f.student.Elements()
	return f.fixed + samples*(f.perSample+bytesPerElement*computed) + kernelCopies*f.student.KernelBytes()
}

// largest returns the largest n up to most for which need is within room, or 0.
func largest(most, room int, need func(n int) (int, error)) int {
	exceeds := func(n int) bool {
		bytes, err := need(n)
		return errors.Is(err, ErrOutOfMemory) || bytes > room // any other error comes again when the run is compiled
	}
	if !exceeds(most) {
		return most
	}
	return sort.Search(most-1, func(i int) bool { return exceeds(i + 1) })
}

// footprint returns that of the run. Once it is prepared, it holds its copies of the model.
func (r *run) footprint(prepared bool) *footprint {
	f := &footprint{student: plans.Of(r.model), strategy: r.strategy}
	if r.strategy.Teacher && (!prepared || r.teacher.frozen == nil) {
		f.teacher = plans.Float(r.model)
	}

	// These count copies of the weights.
	const scoring, calibration = 3, 4
	state := max(r.Optimizer.Slots(), Adam{}.Slots()) + 1 // with the last epoch's weights
	for _, kept := range []bool{r.Patience > 0, r.updateRules.Accumulate > 1, r.updateRules.Average > 0} {
		if kept {
			state++
		}
	}
	passing := scoring
	if r.Checkpoint != "" {
		// With the weights as they are and as they began, the state is gathered and then encoded.
		passing = 2*(state+2) + 1
	}
	copies := state + passing + 1 // with the scales of the rates
	if r.strategy.Guarded && !prepared {
		copies += calibration
	}
	f.fixed = copies * f.student.KernelBytes()

	// The next batch is read while this one trains. The losses keep a few tensors for each output.
	outputCopies := 2
	if r.strategy.Teacher {
		outputCopies += 4
	}
	if r.coupled() {
		outputCopies += 3
	}
	inputs, targets := r.source.Fields()
	f.perSample = 2*sampleBytes(inputs) + 2*sampleBytes(targets) + outputCopies*sampleBytes(fieldsOf(outputsOf(r.model)))
	return f
}

// chooseRows settles how many samples the program takes at a time, or refuses the run. It is called
// before the model is prepared, so that a refusal wastes no time, and after, when the widths are known.
func (r *run) chooseRows(prepared bool) error {
	rows, err := r.rowsThatFit(prepared)
	if err := shareError(r.Team, err); err != nil {
		return err
	}
	least := []float64{-float64(rows)}
	r.Team.Max(least)
	r.rows = int(-least[0])
	return nil
}

// rowsThatFit returns the most samples that this rank can run at a time, in parts of equal size.
func (r *run) rowsThatFit(prepared bool) (int, error) {
	samples, whole := shardSize(r.Team, r.BatchSize), r.strategy.Live && hasStatistics(r.model)
	most := samples
	if prepared {
		most = r.rows
	} else if r.MicroBatch > 0 {
		most = min(most, r.MicroBatch)
	}
	if whole && most < samples {
		return 0, fmt.Errorf("want no micro-batch, got one of %d: %s", r.MicroBatch, unsplittable)
	}

	f := r.footprint(prepared)
	bound := f.bound(samples)
	room, err := memory.Room(bound)
	if err != nil || bound <= memory.Preferred(room) {
		return most, err
	}
	if f.student.Target != nil && !f.student.Calibrated() {
		standIn, err := r.model.Clone()
		if err != nil {
			return 0, err
		}
		f.student = plans.Of(standIn)
		if err := assumeRanges(f.student, rand.New(rand.NewPCG(1, 1))); err != nil {
			return 0, err
		}
	}

	// need is for a whole share of the batch, split as finely as it may be.
	need := func(samples int) (int, error) {
		if whole {
			return f.bytes(samples, samples)
		}
		return f.bytes(samples, 1)
	}
	if largest(1, room, func(int) (int, error) { return need(samples) }) == 0 {
		return 0, r.refusal(room, whole, need)
	}
	if whole {
		return samples, nil
	}
	split := func(rows int) (int, error) { return f.bytes(samples, rows) }
	rows := largest(most, memory.Preferred(room), split)
	if rows == 0 {
		rows = max(largest(most, room, split), 1)
	}
	if rows == most {
		return most, nil
	}
	parts := (samples + rows - 1) / rows
	return (samples + parts - 1) / parts, nil
}

const unsplittable = "batch norms use the statistics of each batch, so splitting it would change the training"

// refusal says what a run lacks, and which batch would fit.
func (r *run) refusal(room int, whole bool, need func(samples int) (int, error)) error {
	samples := shardSize(r.Team, r.BatchSize)
	fits := largest(samples, memory.Dependable(room), need)
	if fits == 0 {
		fits = largest(1, room, need)
	}
	advice := fmt.Sprintf("a batch size of %d fits", fits*r.Team.Size())
	if fits == 0 {
		samples, advice = 1, "no batch size fits: use more memory, smaller inputs or a smaller model"
	} else if whole {
		advice = unsplittable + "; " + advice
	}
	work := fmt.Sprintf("training at batch size %d", min(samples*r.Team.Size(), r.BatchSize))
	bytes, err := need(samples)
	if err != nil {
		return fmt.Errorf("%s: %w; %s", work, err, advice)
	}
	return fmt.Errorf("%w; %s", memory.Shortage(work, bytes, room), advice)
}
