package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// registerCheckpoints adds the flags for checkpoints and logs.
func (j *trainJob) registerCheckpoints(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &j.options
	flags.StringVar(&o.Checkpoint, "checkpoint", "",
		"save the run in `DIR` after each epoch, now and then, and on Ctrl-C")
	flags.DurationVar(&o.CheckpointInterval, "checkpoint-interval", time.Minute,
		"save at least once in this `DURATION`")
	flags.BoolVar(&o.Resume, "resume", false, "go on from the checkpoint, if there is one")
	flags.StringVar(&j.log, "log", "", "write history.csv and TensorBoard's events to `DIR`")
	cobra.CheckErr(errors.Join(cmd.MarkFlagDirname("checkpoint"), cmd.MarkFlagDirname("log")))
}

// parseCheckpoints checks those flags, and adds the loggers. Inputs are the files that are read.
func (j *trainJob) parseCheckpoints(inputs []string) error {
	o := &j.options
	if o.CheckpointInterval <= 0 {
		return usagef("--checkpoint-interval: want a positive duration such as 30s, got %v", o.CheckpointInterval)
	}
	if o.Checkpoint == "" {
		if err := refuse(j.cmd, "without --checkpoint", "resume", "checkpoint-interval"); err != nil {
			return err
		}
	}
	if j.log == "" || !j.leads() {
		return nil
	}
	if err := os.MkdirAll(j.log, 0o755); err != nil {
		return err
	}
	table := filepath.Join(j.log, "history.csv")
	o.Callbacks = append(o.Callbacks, train.CSVLogger(table), train.TensorBoard(j.log))
	return checkPaths([]string{table}, inputs)
}

// fit is the work that trains the model. It reports what the model learns from, where a run is
// resumed or interrupted, and whether training failed to help.
func (j *trainJob) fit(ctx context.Context, set *data.Set, object map[string]any) (data.Source, error) {
	o, last := j.options, new(train.Progress)
	o.Team = j.team
	o.NoDistillation = o.NoDistillation || j.allowChance && j.unrelated && !j.float
	o.Callbacks = append([]train.Callback{func(p *train.Progress) error {
		last = p
		if p.First {
			j.progressf("optimizing: %s", p.History.Objective)
		}
		if p.First && p.History.MicroBatch > 0 && p.History.MicroBatch != o.MicroBatch {
			j.note(fmt.Sprintf("a whole batch does not fit in memory, so its gradients are added up in parts, "+
				"as with --micro-batch %d; that changes only their rounding", p.History.MicroBatch))
		}
		if p.First && p.Step > 0 {
			j.progressf("resuming at step %d of %d", p.Step, p.Steps)
		}
		return nil
	}}, o.Callbacks...)
	history, err := train.Fit(ctx, j.model.layers, set, o)
	if errors.Is(err, context.Canceled) && o.Checkpoint != "" && last.Step > 0 {
		j.progressf("saved step %d of %d in %s: --resume goes on from there", last.Step, last.Steps, o.Checkpoint)
	}
	if errors.Is(err, train.ErrOtherTask) {
		return nil, fmt.Errorf("%s: %w (--no-distillation)", j.data.path, err)
	} else if err != nil {
		return nil, err
	}
	object["objective"], object["training_helped"] = history.Objective, !history.Reverted
	if history.Reverted {
		j.resultf("training did not help on the held-out samples, so the model is written as it was before it")
		if history.Distilled {
			j.note("more --epochs or a smaller --batch-size give it more steps; " +
				"--no-distillation adapts a model to new labels")
		}
	}
	return history.HeldOut(), nil
}
