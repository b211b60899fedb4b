package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// ErrDiverged is the cause when a loss or a gradient is not finite. The model
// then holds the weights of the last finished epoch.
var ErrDiverged = errors.New("training diverged")

// Fit trains a model on the set's training split, and never reads the test
// split. A quantized model is calibrated first, if it has not been.
func Fit(ctx context.Context, m *layers.Model, set *data.Set, o Options) (*History, error) {
	k := new(keeper)
	defer k.close()
	r, err := newRun(ctx, m, set.Train, o, k)
	if err != nil {
		return nil, err
	}
	if err := r.notify(ctx); err != nil {
		return nil, err
	}
	for !r.done() {
		if err := r.epoch(ctx); err != nil {
			if errors.Is(err, ErrDiverged) {
				r.last.restore(m)
			}
			return r.history, err
		}
	}
	if r.Patience > 0 {
		r.best.restore(m)
	}
	m.History = r.history.Curves()
	return r.history, nil
}

// A run is a call of Fit.
type run struct {
	*trainer
	samples    []int // of the training split, less those held out
	validation data.Source
	progress   Progress
	history    *History
	lossSum    float64 // over the epoch so far
	last, best snapshot
	keeper     *keeper
	ahead      lookahead
}

func newRun(ctx context.Context, m *layers.Model, source data.Source, o Options, k *keeper) (*run, error) {
	o, err := o.withDefaults(m)
	if err != nil {
		return nil, err
	}
	if source, err = match(source, inputsOf(m)); err != nil {
		return nil, err
	}
	if o.SampleWeights != nil && len(o.SampleWeights) != source.Len() {
		return nil, fmt.Errorf("want %d sample weights, got %d", source.Len(), len(o.SampleWeights))
	}
	objectives, err := newObjectives(outputsOf(m), source, o.Loss)
	if err != nil {
		return nil, err
	}
	r := &run{samples: draw(source.Len(), source.Len()), history: new(History), keeper: k}
	if held := int(math.Ceil(o.ValidationSplit * float64(source.Len()))); held >= source.Len() {
		return nil, fmt.Errorf("a validation split of %v leaves none of %d samples to train on", o.ValidationSplit, source.Len())
	} else if held > 0 {
		r.samples, r.validation = r.samples[held:], data.Subset(source, r.samples[:held])
	}
	o.BatchSize = min(o.BatchSize, len(r.samples))
	if err := k.open(m, source, &o); err != nil {
		return nil, err
	}

	liveBatch := o.BatchSize
	if m.Plan().Target != nil && len(r.samples) < statisticsSamples {
		liveBatch = 0
	}
	teacher, err := newTeacher(ctx, m, data.Subset(source, r.samples), objectives, o, k.found != nil)
	if err != nil {
		return nil, err
	}
	if plan := m.Plan(); plan.Target != nil && !plan.Calibrated() {
		if perAxis(m) {
			if err := equalize(ctx, m, data.Subset(source, r.samples)); err != nil {
				return nil, err
			}
		}
		if err := calibrate(ctx, m, data.Subset(source, r.samples), liveBatch, o.Team); err != nil {
			return nil, err
		}
	}
	widenTinyRanges(m.Plan())
	if r.trainer, err = newTrainer(m, source, objectives, teacher, o); err != nil {
		return nil, err
	}
	r.program.BatchStatistics = liveBatch > 0
	for _, objective := range objectives {
		r.history.Losses = append(r.history.Losses, objective.kind.String())
	}
	r.history.Distilled, r.last = teacher != nil, takeSnapshot(m)
	if o.Patience > 0 {
		r.best = takeSnapshot(m)
	}
	r.progress = Progress{Model: m, History: r.history, First: true, Epoch: 1, Epochs: o.Epochs, Steps: o.Epochs * r.stepsPerEpoch()}
	return r, k.restore(r)
}

func (r *run) stepsPerEpoch() int { return (len(r.samples) + r.BatchSize - 1) / r.BatchSize }

// augmentation returns that of a step. A student that is fine-tuned briefly
// underfits, so it ends on samples that lie where those it will be given do.
func (r *run) augmentation(step int) data.Augmentation {
	a, left := r.Augment, r.progress.Steps-step
	if r.teacher != nil && left <= min(int(plainShare*float64(r.progress.Steps)), plainEpochs*r.stepsPerEpoch()) {
		a.Shift = false
	}
	return a
}

// epoch trains to the end of the current epoch. The order of its samples follows
// from the seed and its number alone.
func (r *run) epoch(ctx context.Context) error {
	p := &r.progress
	p.Epoch = p.Step/r.stepsPerEpoch() + 1
	rng := rand.New(rand.NewPCG(r.Seed, uint64(p.Epoch)))
	order, augmentSeed := slices.Clone(r.samples), rng.Uint64()
	rng.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })

	defer r.ahead.done.Wait()
	for seen := p.Step % r.stepsPerEpoch() * r.BatchSize; seen < len(order); {
		if r.model.Plan().Target != nil && !r.program.Deployed && p.Step >= int((1-deployedShare)*float64(p.Steps)) {
			if err := r.deploy(); err != nil {
				return err
			}
		}
		indices := order[seen:min(seen+r.BatchSize, len(order))]
		rest := order[seen+len(indices):]
		if err := r.readAhead(indices, rest[:min(r.BatchSize, len(rest))], augmentSeed); err != nil {
			return err
		}
		p.LearningRate = r.LearningRate * r.Schedule(float64(p.Step)/float64(p.Steps))
		loss, err := r.step(p.LearningRate)
		if err != nil {
			return err
		}
		seen, r.lossSum = seen+len(indices), r.lossSum+loss
		p.Step, p.Loss, p.Finished = p.Step+1, r.lossSum/float64(seen), nil
		if seen == len(order) {
			if err := r.finishEpoch(context.WithoutCancel(ctx)); err != nil {
				return err
			}
		}
		if err := r.notify(ctx); err != nil {
			return err
		}
	}
	return nil
}

// deploy ends the live part of training. It fixes the steps, measures the batch
// norms' statistics afresh, since the moving ones lag behind weights that jump
// between codes, and folds them.
func (r *run) deploy() error {
	if err := r.model.Plan().Settle(); err != nil {
		return err
	}
	r.program.Noise = 0
	err := measureStatistics(r.program, slices.Chunk(r.samples[:min(statisticsBatches*r.BatchSize, len(r.samples))], r.BatchSize), func(indices []int) (int, error) {
		err := r.read(indices, r.augmentation(r.progress.Step), r.Seed)
		return len(r.batch.indices), err
	})
	if err == nil {
		r.program.BatchStatistics, r.program.Deployed = false, true
	}
	return err
}

// measureStatistics sets a program's batch norms to their mean statistics over some
// batches. read fills the inputs, and returns the rows that it has filled.
func measureStatistics(p *graph.Program, batches iter.Seq[[]int], read func(indices []int) (int, error)) error {
	seen := 0
	for indices := range batches {
		rows, err := read(indices)
		if err != nil {
			return err
		}
		seen += len(indices)
		p.Pace = func(float32) float32 { return float32(len(indices)) / float32(seen) }
		if err := p.Forward(rows); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) finishEpoch(ctx context.Context) error {
	epoch := Epoch{Loss: r.progress.Loss}
	if r.validation != nil {
		p, err := NewPredictor(r.model)
		if err == nil {
			p.Team = r.Team
			epoch.Validation, err = p.Evaluate(ctx, r.validation, r.Loss)
		}
		if err != nil {
			return err
		}
	}
	r.history.Epochs = append(r.history.Epochs, epoch)
	r.progress.Finished, r.lossSum, r.last = &epoch, 0, takeSnapshot(r.model)
	if r.Patience > 0 && r.history.best() == len(r.history.Epochs)-1 {
		r.best = r.last
	}
	return nil
}

func (r *run) done() bool { return r.progress.Step == r.progress.Steps || r.patienceSpent() }

func (r *run) patienceSpent() bool {
	return r.Patience > 0 && len(r.history.Epochs)-1-r.history.best() >= r.Patience
}

// best returns the index of the epoch with the lowest validation loss.
func (h *History) best() (best int) {
	for i, e := range h.Epochs {
		if e.Validation["loss"] < h.Epochs[best].Validation["loss"] {
			best = i
		}
	}
	return best
}

// notify runs between steps, the only place where a run is saved or stopped.
// The callbacks come first, so that logs are never behind the checkpoint.
func (r *run) notify(ctx context.Context) (err error) {
	for _, callback := range r.Callbacks {
		if err == nil && r.Team.Rank() == 0 {
			err = callback(&r.progress)
		}
	}
	if r.progress.First = false; err == nil && !r.done() {
		err = ctx.Err()
	}
	age := r.CheckpointInterval
	if err = agree(r.Team, err); err != nil && r.progress.Step == 0 && !errors.Is(err, context.Canceled) {
		return err // a run that is refused must not stand in the next one's way
	} else if err != nil || r.progress.Finished != nil {
		age = 0
	}
	// A failure to save comes first: a run that was merely stopped is safe.
	return cmp.Or(agree(r.Team, r.keeper.save(r, age)), err)
}
