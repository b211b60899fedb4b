package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// A run is a call of Fit.
type run struct {
	trainer
	source     data.Source // the training split
	samples    []int       // of it, less those held out
	validation data.Source
	augmenter  *augmenter

	// A guarded run ends with the calibrated model, unless training does better on the held samples.
	start, calibrated *layers.Model
	held              data.Source
	outputWeights     []partWeights

	uncalibrated []*graph.Block // whose results came without a range

	deployedFrom int // the first step on the target's arithmetic
	progress     Progress
	history      *History
	lossSum      float64 // over the epoch so far
	stopped      bool    // by a callback
	last, best   epochEnd
	checkpointer *checkpointer
	ahead        lookahead
}

// newRun sets a run up, and puts it where its checkpoint left it, if it has one. A
// preset strategy takes the place of the one that the model and the data call for.
func newRun(
	ctx context.Context, m *layers.Model, set *data.Set, given Options, k *checkpointer, preset *strategy,
) (*run, error) {
	r := &run{trainer: trainer{model: m}, history: new(History), checkpointer: k}
	if err := given.Validate(); err != nil {
		return nil, err
	}
	if m.Stateful() {
		return nil, ErrStateful
	}
	if err := m.UpdateFrozen(); err != nil {
		return nil, err
	}
	if err := r.split(set, given); err != nil {
		return nil, err
	}
	var err error
	if r.Options, err = k.open(m, r.source, given, len(r.samples)); err != nil {
		return nil, err
	}
	r.objectives, err = newObjectives(outputsOf(m), r.source, request{
		loss: r.Loss, custom: r.Losses, smoothing: r.LabelSmoothing, classWeights: r.ClassWeights, training: true,
		predictor: sync.OnceValues(func() (*Predictor, error) { return NewFloatPredictor(m) }),
	})
	if err := shareError(r.Team, err); err != nil {
		return nil, err
	}
	if err := r.chooseStrategy(ctx, preset); err != nil {
		return nil, err
	}
	if err := r.chooseRows(false); err != nil {
		return nil, err
	}
	if err := r.prepareModel(ctx); err != nil {
		return nil, err
	}
	if err := r.chooseRows(true); err != nil {
		return nil, err
	}
	if err := shareError(r.Team, r.compile(r.source)); err != nil {
		return nil, err
	}
	r.setRates()

	for i := range r.objectives {
		r.history.Losses = append(r.history.Losses, losses.Name(r.objectives[i].chosen))
	}
	r.history.Distilled, r.last = r.strategy.Teacher, r.epochEnd()
	if r.Patience > 0 {
		r.best = r.epochEnd()
	}
	r.progress = Progress{
		Model:   m,
		History: r.history,
		First:   true,
		Epoch:   1,
		Epochs:  r.Epochs,
		Steps:   r.Epochs * r.stepsPerEpoch(),
	}
	err = k.restore(r)
	r.history.Objective = r.strategy.describe(r.objectives)
	r.history.MicroBatch = 0
	if r.splits() {
		r.history.MicroBatch = r.rows
	}
	r.history.held = r.validation
	if len(r.samples) < r.source.Len() && r.validation == nil {
		r.history.held = r.held
	}
	return r, err
}

// split matches the data to the model, and sets the validation samples apart.
func (r *run) split(set *data.Set, o Options) (err error) {
	inputs, outputs := inputsOf(r.model), outputsOf(r.model)
	if r.source, err = matchBoth(set.Train, inputs, outputs); err != nil {
		return err
	}
	n := r.source.Len()
	if o.SampleWeights != nil {
		if r.source, err = data.Weighted(r.source, o.SampleWeights); err != nil {
			return err
		}
	}
	r.samples = draw(n, n)
	switch held := int(math.Ceil(o.ValidationSplit * float64(n))); {
	case held >= n:
		return fmt.Errorf("a validation split of %v leaves none of %d samples to train on", o.ValidationSplit, n)
	case held > 0:
		r.samples, r.validation = r.samples[held:], data.Subset(r.source, r.samples[:held])
	case set.Validation != nil:
		r.validation, err = matchBoth(set.Validation, inputs, outputs)
	case o.Patience > 0 || len(o.Metrics) > 0:
		return errors.New("early stopping and metrics need a validation split or validation data")
	}
	return err
}

// chooseStrategy settles the strategy, and holds out the samples that a guarded one is judged on.
func (r *run) chooseStrategy(ctx context.Context, preset *strategy) (err error) {
	preset = cmp.Or(preset, r.checkpointer.strategy)
	if preset != nil {
		r.strategy = *preset
	} else {
		q := survey{r.Options, r.model, subsetInOrder(r.source, r.samples), r.objectives}
		err = onRankZero(r.Team, &r.strategy, func() (err error) {
			r.strategy, err = q.strategy(ctx)
			if errors.Is(err, ErrOutOfMemory) { // trying fresh statistics takes whole batches, so say which fits
				r.strategy = strategy{Labels: true, Teacher: true, Live: true, Guarded: true}
				_, refusal := r.rowsThatFit(false)
				return cmp.Or(refusal, err)
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	switch fitted, held := holdOut(r.source.Len()); {
	case !r.strategy.Guarded:
	case r.validation != nil:
		r.held = Sample(r.validation, 4*mostHeld)
	case len(held) == 0:
		r.held = r.source
	default:
		r.samples, r.held = fitted, data.Subset(r.source, held)
	}
	r.BatchSize = min(r.BatchSize, len(r.samples))
	labelled := r.objectives
	if !r.strategy.Labels {
		labelled = nil
	}
	inputs, _ := r.source.Fields()
	r.augmenter, err = newAugmenter(r.Options, inputs, labelled)
	return err
}

// prepareModel calibrates a quantized model, and gives it its teacher.
func (r *run) prepareModel(ctx context.Context) (err error) {
	m, source := r.model, subsetInOrder(r.source, r.samples)
	if plans.Of(m).Target == nil {
		return nil
	}
	r.uncalibrated = slices.DeleteFunc(slices.Clone(plans.Of(m).Blocks), func(b *graph.Block) bool { return b.Output.Step != 0 })
	if r.strategy.Guarded {
		if err := r.calibrateCopy(ctx, source); err != nil {
			return err
		}
	}
	if r.strategy.Teacher {
		if r.teacher, err = r.newTeacher(ctx, source); err != nil {
			return err
		}
	}
	switch {
	case plans.Of(m).Calibrated():
	case r.strategy.Guarded && !r.strategy.Live:
		err = adopt(m, r.calibrated)
	default:
		err = r.setRanges(ctx, source)
	}
	widenTinyRanges(plans.Of(m))
	q := r.checkpointer.quantizers
	if q != nil && err == nil {
		err = r.checkpointer.explain(damaged(m.SetQuantizerState(q)))
	}
	return err
}

// setRanges calibrates the model's quantizers for training, and leaves its weights as they are.
func (r *run) setRanges(ctx context.Context, source data.Source) error {
	if r.calibrated != nil {
		plans.Of(r.model).KeepWidths(plans.Of(r.calibrated))
	}
	return calibrateRanges(ctx, r.model, source, r.liveBatch(), r.Team, perAxis(r.model))
}

// calibrateCopy keeps the model as it came, and as [Calibrate] leaves it.
func (r *run) calibrateCopy(ctx context.Context, source data.Source) (err error) {
	if r.start, err = r.model.Clone(); err != nil {
		return err
	}
	if r.calibrated, err = r.model.Clone(); err != nil {
		return err
	}
	var result struct {
		State   modelState
		Weights []partWeights
	}
	err = onRankZero(r.Team, &result, func() error {
		if err := Calibrate(ctx, r.calibrated, source); err != nil {
			return err
		}
		spec, err := referenceModel(r.start)
		if err == nil {
			result.State = stateOf(r.calibrated)
			result.Weights, err = outputWeights(ctx, spec, plans.Of(r.calibrated), source, r.objectives)
		}
		return err
	})
	r.outputWeights = result.Weights
	if err != nil {
		return err
	}
	return result.State.restore(r.calibrated)
}

// setRates gives each weight its learning rate, and chooses the step at which batch norms are folded.
func (r *run) setRates() {
	r.cutPieces(rateScales(r.model, r.strategy.Guarded))
	steps := r.Epochs * r.stepsPerEpoch()
	r.stepRate, r.deployedFrom = stepRate, int((1-deployedShare)*float64(steps))
	// Calibration fitted the weights to their steps, and a short run cannot fit them to other steps.
	if r.strategy.Guarded && !r.strategy.Live {
		r.stepRate *= min(float64(steps)/longRun, 1)
		r.deployedFrom = min(r.deployedFrom, steps-leastDeployed)
	}
}
