package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var schedules = map[string]train.Schedule{"cosine": train.Cosine, "constant": train.Constant}

type trainJob struct {
	job
	transferFlags
	options                           train.Options
	float                             bool
	optimizer, schedule, augment, log string
	noise                             string
}

func trainCommand(c *console) *cobra.Command {
	j := new(trainJob)
	cmd := modelCommand(c, &cobra.Command{
		Use:   "train MODEL --data PATH -o FILE",
		Short: "Quantize, calibrate, fine-tune, evaluate and write a model",
		Example: `  qat train model.keras --data data.npz -o model.tflite
  qat train model.h5 --data photos/ --input-scale 1/255 --augment flip,shift \
      --weight-bits 4 --activation-bits 4 -o model4.keras -o model4.c
  qat train new.keras --data walk.csv --label activity --window 26 --float --epochs 30 -o trained.keras
  qat train mobilenet.keras --data flowers/ --new-head --freeze '*' -o flowers.tflite`,
	}, j.train)
	j.register(c, cmd)
	require(cmd, "data")

	flags, o := cmd.Flags(), &j.options
	flags.BoolVar(&j.float, "float", false, "train without quantization")
	flags.IntVar(&o.Epochs, "epochs", 5, "pass over the data `N` times")
	flags.IntVar(&o.BatchSize, "batch-size", 64, "take `N` samples a step")
	flags.IntVar(&o.MicroBatch, "micro-batch", 0,
		"run at most `N` samples at a time, and add up their gradients (default: as many as fit in memory)")
	flags.Float64Var(&o.LearningRate, "learning-rate", 0,
		"start at `RATE` (default: from 1e-4 at 8 bits to 2e-3 at 2; at least 1e-3 if untrained; in float the saved one)")
	flags.StringVar(&j.optimizer, "optimizer", "",
		"`NAME` of one of Keras's optimizers, such as adam, adamw, sgd or rmsprop "+
			"(default: adam; in float the saved one)")
	flags.StringVar(&j.schedule, "schedule", "",
		"`NAME` of the learning rate's schedule: cosine or constant (default: cosine; in float the saved one)")
	registerLoss(cmd, &o.Loss)
	flags.StringVar(&j.augment, "augment", "", "vary the samples by a `LIST` of flip, shift and gain")
	flags.StringVar(&j.noise, "noise", "", "mix the WAV files in `DIR` into the training sound")
	flags.BoolVar(&o.NoDistillation, "no-distillation", false,
		"learn from the labels alone, even where they ask for another task than the float model's")
	flags.Float64Var(&o.LabelSmoothing, "label-smoothing", 0, "move a `SHARE` of each label to the other classes")
	flags.Float32SliceVar(&o.ClassWeights, "class-weights", nil, "weigh the classes' losses by a `LIST` such as 1,5")
	flags.Float64Var(&o.ClipNorm, "clip-norm", 0, "limit the gradient's norm to `NORM`")
	flags.Float64Var(&o.ValidationSplit, "validation-split", 0,
		"hold out a `SHARE` of the training samples, and score it after each epoch")
	flags.StringVar(&j.data.options.ValidationPath, "validation-data", "",
		"score the data at `PATH` after each epoch, and hold out none")
	flags.IntVar(&o.Patience, "patience", 0, "stop after `N` epochs without a lower validation loss, and keep the best")
	j.registerTransfer(cmd)
	j.registerCheckpoints(cmd)
	flags.Lookup("class-weights").DefValue = ""
	cmd.MarkFlagsMutuallyExclusive("validation-split", "validation-data")
	offer(cmd, "optimizer", train.OptimizerNames()...)
	offer(cmd, "schedule", slices.Sorted(maps.Keys(schedules))...)
	offer(cmd, "augment", "flip", "shift", "flip,shift", "gain", "shift,gain")
	return cmd
}

// parse completes the options from the flags.
func (j *trainJob) parse() (err error) {
	o := &j.options
	o.Seed, o.Schedule = j.seed, schedules[strings.ToLower(j.schedule)]
	if j.optimizer != "" {
		named := layers.Optimizer{Name: j.optimizer}
		if strings.EqualFold(named.Name, "sgd") {
			named.Momentum = 0.9
		}
		if o.Optimizer, err = train.NewOptimizer(named); err != nil {
			return usagef("--optimizer: %w", err)
		}
	}
	switch o.Augment, err = data.ParseAugmentation(j.augment); {
	case err != nil && strings.Contains(j.augment, "noise"):
		return usagef("--augment: %w; --noise DIR adds noise", err)
	case err != nil:
		return usagef("--augment: %w", err)
	case o.Schedule == nil && j.schedule != "":
		return usagef("--schedule: want cosine or constant, got %q", j.schedule)
	case j.cut != "" && !j.newHead:
		return usagef("--cut has no effect without --new-head")
	case o.Epochs < 1:
		return usagef("--epochs: want at least 1, got %d; \"qat quantize\" does without training", o.Epochs)
	case o.BatchSize < 1:
		return usagef("--batch-size: want at least 1, got %d", o.BatchSize)
	case o.LearningRate == 0 && j.cmd.Flags().Changed("learning-rate"):
		return usagef("--learning-rate: want more than 0")
	}
	if err := o.Validate(); err != nil {
		return usageError{err}
	}
	if j.noise != "" {
		if o.Augment.Noise, err = data.OpenNoise(j.noise); err != nil {
			return fmt.Errorf("--noise: %w", err)
		}
	}
	if j.float {
		return refuseQuantization(j.cmd, "with --float", "logits", "no-distillation")
	}
	return nil
}

func (j *trainJob) train(ctx context.Context, path string) error {
	if err := j.parseCheckpoints(j.inputs(path)); err != nil {
		return err
	}
	if err := j.parse(); err != nil {
		return err
	}
	if err := j.open(path, j.float); err != nil {
		return err
	}
	if err := j.model.needLayers("training"); err != nil {
		return err
	}
	if j.float && j.model.quantized() {
		return fmt.Errorf("%s is quantized: --float needs the float model that it was made from", path)
	}
	if err := j.transfer(); err != nil {
		return err
	}
	j.note(j.model.layers.Notes()...)
	return j.data.use(j.console, j.model, func(set *data.Set) error {
		if set.Train == nil {
			return fmt.Errorf("%s has only a test split, and nothing to train on", j.data.path)
		}
		if j.options.Patience > 0 && j.options.ValidationSplit == 0 && set.Validation == nil {
			return usagef("--patience: early stopping needs a validation split or --validation-data")
		}
		if err := j.fitHead(ctx, set); err != nil {
			return err
		}
		e := newTestSet(set, noTestSplit, j.options.Loss, &j.data)
		j.options.Callbacks = append(j.options.Callbacks, j.rehearsal(ctx, e), j.reporter())
		return j.run(ctx, set, e, !j.float, j.fit)
	})
}

// rehearsal returns a callback that encodes the outputs before the first step,
// so that a refusal costs no training. The target's other formats get a note.
func (j *trainJob) rehearsal(ctx context.Context, e testSet) train.Callback {
	done := false
	return func(*train.Progress) (err error) {
		if !done {
			_, err = j.encode(ctx, e.source)
			if err == nil && j.model.frozen != nil {
				for _, refusal := range report.TryExports(j.model.frozen).Refusals {
					j.note("this model will not export to " + refusal)
				}
			}
		}
		done = true
		return err
	}
}

// reporter returns a callback that shows the progress, and a line for each epoch.
func (j *trainJob) reporter() train.Callback {
	show := j.progress()
	var start time.Time
	return func(p *train.Progress) error {
		if start.IsZero() {
			start = time.Now()
		}
		line := fmt.Sprintf("epoch %d/%d, loss %.4g", p.Epoch, p.Epochs, p.Loss)
		if p.Finished == nil {
			show(line, p.Step, p.Steps)
			return nil
		}
		if p.Finished.Validation != nil {
			line += ", validation " + metricsText(p.Finished.Validation)
		}
		j.progressf("%s, %v", line, time.Since(start).Round(time.Second/100))
		start = time.Now()
		return nil
	}
}
