package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// Options say how to train. The zero value is one epoch with the default recipe.
type Options struct {
	Epochs    int
	BatchSize int // the default is 64
	// MicroBatch is the most samples that are run at a time. The gradients of a larger batch are added up,
	// which gives the same training but for rounding. By default a batch is split only if memory is short.
	// One whose statistics the batch norms use cannot be split, and is then refused with [ErrOutOfMemory].
	MicroBatch int `resume:"free"`
	// LearningRate defaults to 1e-3 for a float model. For a quantized one it is
	// higher the fewer bits there are.
	LearningRate float64
	// Optimizer defaults to Adam, and Schedule to Cosine. A float model that was saved
	// with an optimizer goes on with that, and with its rate, its schedule and its clipping.
	Optimizer Optimizer
	Schedule  Schedule
	// Loss names one of Keras's losses, or one for each output, as [losses.Parse] reads
	// them. The default is the model's saved loss, or else follows from its last activation and the labels.
	Loss string
	// Losses has a loss of one's own in its place, or one for each output. Where the labels
	// are class numbers or have the output's size, the targets get the output's shape.
	Losses []losses.Loss
	// Metrics are scored on the validation samples, beside the usual ones.
	Metrics map[string]Metric `resume:"free"`
	// Augment varies the samples, and moves masks with them. A distilled model ends on samples without shifts.
	Augment data.Augmentation
	// Vary, if not nil, then changes each training sample's inputs and targets in place. If it
	// draws only from rng, runs repeat and resume to the bit. It is called from several goroutines.
	Vary func(x, y [][]float32, rng *rand.Rand)
	Seed uint64

	// NoDistillation trains a quantized model on the labels alone, whatever they ask of it.
	// By default it keeps to what the float model does, as [Fit] describes.
	NoDistillation bool
	// KeepStatistics has the batch norms of a float model use their stored statistics, and leave them as they are.
	KeepStatistics bool
	// LabelSmoothing moves so much of each class target to the other classes.
	LabelSmoothing float64
	// ClassWeights weighs the loss of each sample, or of each pixel of a mask, by its class. SampleWeights
	// goes by a sample's index in the training split, and replaces the data's own weights.
	ClassWeights, SampleWeights []float32
	// ClipNorm, if not zero, bounds the norm of all gradients together.
	ClipNorm float64

	// ValidationSplit is the share of the training split that is held out and
	// scored after each epoch. It replaces the set's Validation.
	ValidationSplit float64
	// Patience, if not zero, stops after so many epochs without a lower
	// validation loss, and returns to the weights that had the lowest.
	Patience int

	// Checkpoint, if not empty, is a folder in which the run is saved: at its
	// start, after each epoch, every CheckpointInterval (by default a minute), and
	// when it is canceled. A run that is there already is an error, unless Resume
	// is set. Resume goes on from it, or begins if there is none. The model, the
	// data and the options above must then be those that the run began with.
	Checkpoint         string        `resume:"free"`
	CheckpointInterval time.Duration `resume:"free"`
	Resume             bool          `resume:"free"`

	// Team, if not nil, shares each batch among its ranks. All call Fit alike, and
	// end with the same model. Only rank 0 runs the callbacks and writes.
	Team Team `resume:"free"`

	rateIsDefault bool
	continues     bool // with the saved optimizer
	updateRules   updateRules

	Callbacks []Callback `resume:"free"`
}

// A Callback is called once before the first step, and after each. An error
// stops the training, and is returned unless it is [ErrStop].
type Callback func(*Progress) error

// Progress is the state of a training run.
type Progress struct {
	Model         *layers.Model
	History       *History // of the finished epochs, those before a resumption included
	Epoch, Epochs int      // Epoch counts from 1
	Step, Steps   int      // taken so far, and in all
	// Loss is the mean over the epoch so far, by the labels if the run learns from them, and
	// without regularization.
	Loss         float64
	LearningRate float64
	// First is set in the call before the first step. Step is then 0, unless the
	// run is resumed.
	First bool
	// Finished is set after the last step of an epoch, and otherwise nil.
	Finished *Epoch
}

// A History records a training run.
type History struct {
	Epochs []Epoch
	// Losses names the loss of each output.
	Losses []string
	// Distilled reports whether the float model's answers were among the targets.
	Distilled bool
	// Objective says in a line what is optimized, and why if that is not the labels.
	Objective string
	// Reverted reports that training did not help, so that the model is left as calibrated.
	Reverted bool
	// MicroBatch is how many samples are run at a time, or 0 if batches are not split.
	MicroBatch int

	held data.Source
}

// An Epoch records one pass over the data.
type Epoch struct {
	Loss       float64
	Validation Metrics // nil without a validation split
}

// Validate reports a setting that no model could be trained with.
func (o Options) Validate() error {
	switch {
	case min(o.Epochs, o.BatchSize, o.Patience) < 0 || !(min(o.LearningRate, o.ClipNorm) >= 0):
		return fmt.Errorf("want no negative epochs, batch size, patience, learning rate or clip norm, "+
			"got %d, %d, %d, %v and %v",
			o.Epochs, o.BatchSize, o.Patience, o.LearningRate, o.ClipNorm)
	case o.MicroBatch < 0:
		return fmt.Errorf("want no negative micro-batch, got %d", o.MicroBatch)
	case !(min(o.ValidationSplit, o.LabelSmoothing) >= 0 && max(o.ValidationSplit, o.LabelSmoothing) < 1):
		return fmt.Errorf("want a validation split and label smoothing from 0 to below 1, got %v and %v",
			o.ValidationSplit, o.LabelSmoothing)
	case o.Loss != "" && o.Losses != nil || slices.Contains(o.Losses, nil):
		return errors.New("want a loss by name or losses of one's own, none of them nil, and not both")
	case slices.ContainsFunc(o.ClassWeights, func(w float32) bool { return !(w >= 0 && w <= math.MaxFloat32) }):
		return fmt.Errorf("want no negative class weights, got %v", o.ClassWeights)
	case o.Resume && o.Checkpoint == "":
		return errors.New("resuming needs a checkpoint folder")
	}
	if o.Loss == "" {
		return nil
	}
	_, err := losses.Parse(o.Loss)
	return err
}

// withDefaults fills in the defaults, given the model, its saved optimizer and the number of samples.
func (o Options) withDefaults(m *layers.Model, saved layers.Optimizer, samples int) (_ Options, err error) {
	if len(o.Losses) == 0 {
		o.Losses = nil
	}
	o.Team, o.CheckpointInterval = orAlone(o.Team), cmp.Or(o.CheckpointInterval, time.Minute)
	o.Epochs, o.BatchSize = cmp.Or(o.Epochs, 1), min(cmp.Or(o.BatchSize, 64), samples)
	// A quantized model's optimizer was chosen for training from scratch.
	o.continues = o.Optimizer == nil && saved.Name != "" && plans.Of(m).Target == nil
	if o.continues {
		if err := o.continueWith(saved, o.Epochs*((samples+o.BatchSize-1)/o.BatchSize)); err != nil {
			return o, err
		}
	}
	if o.Optimizer == nil {
		o.Optimizer = Adam{}
	}
	o.rateIsDefault = o.LearningRate == 0
	if o.rateIsDefault {
		o.LearningRate = defaultRate(m)
	}
	if o.Schedule == nil {
		o.Schedule = Cosine
	}
	return o, nil
}

// continueWith continues a saved optimizer for a number of steps. Options that are set take precedence.
func (o *Options) continueWith(saved layers.Optimizer, steps int) (err error) {
	if o.Optimizer, err = NewOptimizer(saved); err != nil {
		return fmt.Errorf("cannot go on with the saved optimizer, so name another: %w", err)
	}
	o.updateRules = savedUpdateRules(saved)
	if o.ClipNorm == 0 {
		o.ClipNorm = settingsOf(saved.Settings).number("global_clipnorm", 0)
	} else {
		o.updateRules.ClipEach, o.updateRules.ClipValue = 0, 0
	}
	if o.LearningRate != 0 {
		return nil
	}
	rateAt, err := savedRate(saved)
	if err != nil {
		return err
	}
	each := max(o.updateRules.Accumulate, 1)
	rate := func(step int) float64 { return rateAt(float64((saved.Iterations + step) / each)) }
	for step := range steps {
		o.LearningRate = max(o.LearningRate, rate(step))
	}
	if !(o.LearningRate > 0 && o.LearningRate <= math.MaxFloat32) {
		return fmt.Errorf("the saved schedule has come to the rate %v after %d steps: give a learning rate",
			o.LearningRate, saved.Iterations)
	}
	peak := o.LearningRate
	if o.Schedule == nil {
		o.Schedule = func(done float64) float64 { return rate(int(math.Round(done*float64(steps)))) / peak }
	}
	return nil
}
