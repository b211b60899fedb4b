package train

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// ErrDiverged is the cause when a loss or a gradient is not finite. The model
// then holds the weights of the last finished epoch.
var ErrDiverged = errors.New("training diverged")

// ErrOtherTask is returned for a trained classifier that is at chance on the training labels,
// unless [Options.NoDistillation] asks for a new task.
var ErrOtherTask = errors.New("the model is at chance level on the training labels: " +
	"check them, or train without distillation for a new task")

// ErrStop, from a [Callback], ends a run early and well: [Fit] finishes the model, and returns no error.
var ErrStop = errors.New("training was stopped")

// Fit trains a model on the set's training split, and never reads the test
// split. A quantized model is calibrated first, if it has not been.
//
// A quantized model is trained to do what its float form does. It learns from the labels only if
// their loss is known and they ask for what the model already does, and otherwise from the float
// model alone; [History.Objective] says which. It ends as [Calibrate] would have left it, unless
// training does better on the validation samples, or on those of [HoldOut].
func Fit(ctx context.Context, m *layers.Model, set *data.Set, o Options) (*History, error) {
	k := new(checkpointer)
	defer k.close()
	r, err := newRun(ctx, m, set, o, k, nil)
	if err != nil {
		return nil, err
	}
	if err := r.notify(ctx); err != nil {
		return nil, err
	}
	for !r.done() {
		if err := r.epoch(ctx); err != nil {
			if errors.Is(err, ErrDiverged) {
				err = errors.Join(err, r.last.restore(m))
			}
			return r.history, err
		}
	}
	if err := r.finish(context.WithoutCancel(ctx)); err != nil {
		return r.history, err
	}
	return r.history, plans.Of(m).Record()
}

// finish leaves the best that the run has found in the model.
func (r *run) finish(ctx context.Context) error {
	m := r.model
	r.takeAverages()
	if r.Patience > 0 && len(r.history.Epochs) > 0 {
		if err := r.best.restore(m); err != nil {
			return err
		}
	} else if plans.Of(m).Target != nil && !r.program.Deployed && r.stopped {
		if err := r.deploy(); err != nil {
			return err
		}
	}
	if r.strategy.Guarded {
		if err := r.judge(ctx); err != nil {
			return err
		}
		if r.history.Reverted {
			return adopt(m, r.calibrated)
		}
	}
	m.History = r.history.Curves()
	if !r.strategy.Labels {
		m.History[distillationCurve] = m.History["loss"]
	} else if r.ClassWeights != nil || r.weights != nil {
		m.History[weightedCurve] = m.History["loss"]
	}
	r.record(&m.Compiled)
	return nil
}

// record notes what the model has now been trained with, for the next run and for Keras.
func (r *run) record(c *layers.Compiled) {
	if r.continues {
		c.Optimizer.Iterations += r.taken
	}
	if !r.strategy.Labels || r.Loss == "" && r.Losses == nil {
		return
	}
	c.Losses = nil
	for i := range r.objectives {
		c.Losses = append(c.Losses, r.objectives[i].forKeras())
	}
}

func (r *run) stepsPerEpoch() int { return (len(r.samples) + r.BatchSize - 1) / r.BatchSize }

// augmentation returns the augmentation of a step. A student that is fine-tuned briefly underfits,
// so its last steps see samples without shifts, like those that it will be given.
func (r *run) augmentation(step int) *augmenter {
	plainSteps := min(int(plainShare*float64(r.progress.Steps)), plainEpochs*r.stepsPerEpoch())
	if r.teacher != nil && r.progress.Steps-step <= plainSteps {
		return r.augmenter.withoutShifts()
	}
	return r.augmenter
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
	for seen := p.Step % r.stepsPerEpoch() * r.BatchSize; seen < len(order) && !r.stopped; {
		if plans.Of(r.model).Target != nil && !r.program.Deployed && p.Step >= r.deployedFrom {
			if err := r.deploy(); err != nil {
				return err
			}
		}
		if r.recalibratesNow() {
			if err := r.followRanges(ctx); err != nil {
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

// deploy ends the first part of training. It fixes the steps and folds the batch norms. Live
// ones are measured afresh, since the moving statistics lag behind weights that jump between codes.
func (r *run) deploy() error {
	if err := plans.Of(r.model).Settle(); err != nil {
		return err
	}
	r.program.Noise = 0
	if r.program.BatchStatistics {
		batches := slices.Chunk(r.samples[:min(statisticsBatches*r.BatchSize, len(r.samples))], r.BatchSize)
		err := measureStatistics(r.Team, r.program, batches, func(indices []int) (int, error) {
			err := r.read(indices, r.augmentation(r.progress.Step), r.Seed)
			return len(r.batch.indices), err
		})
		if err != nil {
			return err
		}
	}
	r.program.BatchStatistics, r.program.Deployed = false, true
	return nil
}

func (r *run) finishEpoch(ctx context.Context) error {
	epoch := Epoch{Loss: r.progress.Loss}
	if r.validation != nil {
		var err error
		if epoch.Validation, err = r.validate(ctx); err != nil {
			return err
		}
	}
	r.history.Epochs = append(r.history.Epochs, epoch)
	r.progress.Finished, r.lossSum, r.last = &epoch, 0, r.epochEnd()
	if r.Patience > 0 && r.history.best() == len(r.history.Epochs)-1 {
		r.best = r.last
	}
	return nil
}

// validate scores the model on the validation samples. Its "loss" is the one that the run lowers.
func (r *run) validate(ctx context.Context) (Metrics, error) {
	p, err := NewPredictor(r.model)
	if err := shareError(r.Team, err); err != nil {
		return nil, err
	}
	p.Team, p.Losses, p.Metrics = r.Team, r.Losses, r.Metrics
	p.blank = r.strategy.Labels // so the input is the target, if there is no other
	metrics, err := p.Evaluate(ctx, r.validation, r.Loss)
	if r.strategy.Labels || !r.strategy.Guarded || err != nil && !errors.Is(err, ErrNoLabels) {
		return metrics, err
	}
	metrics = maps.Collect(maps.All(metrics))
	var loss float64
	err = onRankZero(r.Team, &loss, func() error {
		s, err := r.scoreFolds(ctx, r.model, r.start)
		loss = floats.Sum(s.distance) / float64(r.held.Len())
		return err
	})
	metrics["loss"] = loss
	return metrics, err
}

func (r *run) done() bool {
	return r.progress.Step == r.progress.Steps || r.stopped || r.patienceSpent()
}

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
	stops := 0.0
	for _, callback := range r.Callbacks {
		if err == nil && r.Team.Rank() == 0 {
			err = callback(&r.progress)
		}
		if errors.Is(err, ErrStop) {
			stops, err = 1, nil
		}
	}
	sumOverRanks(r.Team, &stops)
	r.stopped, r.progress.First = stops > 0, false
	if err == nil && !r.done() {
		err = ctx.Err()
	}
	age := r.CheckpointInterval
	if err = shareError(r.Team, err); err != nil && r.progress.Step == 0 && !errors.Is(err, context.Canceled) {
		return err // a run that is refused must not stand in the next one's way
	} else if err != nil || r.progress.Finished != nil || r.stopped {
		age = 0
	}
	// A failure to save comes first: a run that was merely stopped is safe.
	return cmp.Or(shareError(r.Team, r.checkpointer.save(r, age)), err)
}
