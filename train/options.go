package train

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// Options say how to train. The zero value is one epoch with the default recipe.
type Options struct {
	Epochs    int
	BatchSize int // the default is 64
	// LearningRate defaults to 1e-3 for a float model. For a quantized one it is
	// higher the fewer bits there are.
	LearningRate float64
	// Optimizer defaults to Adam. A float model that was saved with Adam, AdamW
	// or SGD goes on with that and its learning rate.
	Optimizer Optimizer
	Schedule  Schedule // the default is Cosine
	// Loss is crossentropy, binary_crossentropy, mse, mae or huber, or Keras's
	// name for one. The default is the model's saved loss, or else follows from
	// its last activation and the labels.
	Loss string
	// Augment varies the samples. A distilled model ends on samples without shifts.
	Augment data.Augmentation
	Seed    uint64

	// NoDistillation trains a quantized model on the labels alone. By default
	// it learns as much from the float model's answers, if that model has learned
	// the task, and from them alone if the data has no labels. A model of 7 or 8
	// bits needs no teacher beside its labels.
	NoDistillation bool
	// LabelSmoothing moves so much of each class target to the other classes.
	LabelSmoothing float64
	// ClassWeights weighs each sample's loss by its class, and SampleWeights by
	// its index in the training split.
	ClassWeights, SampleWeights []float32
	// ClipNorm, if not zero, bounds the norm of all gradients together.
	ClipNorm float64

	// ValidationSplit is the share of the training split that is held out and
	// scored after each epoch.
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

	Callbacks []Callback `resume:"free"`
}

// A Callback is called once before the first step, and after each. An error
// stops the training.
type Callback func(*Progress) error

// Progress is the state of a training run.
type Progress struct {
	Model         *layers.Model
	History       *History // of the finished epochs, those before a resumption included
	Epoch, Epochs int      // Epoch counts from 1
	Step, Steps   int      // taken so far, and in all
	// Loss is the mean over the epoch so far, by the labels if there are any, and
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
		return fmt.Errorf("want no negative epochs, batch size, patience, learning rate or clip norm, got %d, %d, %d, %v and %v",
			o.Epochs, o.BatchSize, o.Patience, o.LearningRate, o.ClipNorm)
	case !(min(o.ValidationSplit, o.LabelSmoothing) >= 0 && max(o.ValidationSplit, o.LabelSmoothing) < 1):
		return fmt.Errorf("want a validation split and label smoothing from 0 to below 1, got %v and %v", o.ValidationSplit, o.LabelSmoothing)
	case o.Patience > 0 && o.ValidationSplit == 0:
		return errors.New("early stopping needs a validation split")
	case o.Resume && o.Checkpoint == "":
		return errors.New("resuming needs a checkpoint folder")
	}
	if o.Loss == "" {
		return nil
	}
	_, err := parseLoss(o.Loss)
	return err
}

func (o Options) withDefaults(m *layers.Model) (Options, error) {
	if err := o.Validate(); err != nil {
		return o, err
	}
	o.Team, o.CheckpointInterval = orAlone(o.Team), cmp.Or(o.CheckpointInterval, time.Minute)
	o.Epochs, o.BatchSize = cmp.Or(o.Epochs, 1), cmp.Or(o.BatchSize, 64)
	if o.Optimizer == nil {
		var rate float64
		o.Optimizer, rate = savedOptimizer(m)
		o.LearningRate = cmp.Or(o.LearningRate, rate)
	}
	if o.rateIsDefault = o.LearningRate == 0; o.rateIsDefault {
		o.LearningRate = defaultRate(m)
	}
	if o.Schedule == nil {
		o.Schedule = Cosine
	}
	return o, nil
}

func savedOptimizer(m *layers.Model) (o Optimizer, rate float64) {
	switch saved := m.Compiled.Optimizer; {
	case m.Plan().Target != nil: // its rate was chosen for training from scratch
	case saved.Name == "sgd":
		return SGD{saved.Momentum, saved.Nesterov, saved.WeightDecay}, saved.LearningRate
	case saved.Name == "adam" || saved.Name == "adamw":
		return Adam{saved.Beta1, saved.Beta2, saved.Epsilon, saved.WeightDecay}, saved.LearningRate
	}
	return Adam{}, 0
}

// savedLoss returns the loss that an output was saved with, if we have it.
func savedLoss(m *layers.Model, output int) layers.Loss {
	if output < len(m.Compiled.Losses) {
		if _, err := parseLoss(m.Compiled.Losses[output].Name); err == nil {
			return m.Compiled.Losses[output]
		}
	}
	return layers.Loss{}
}
