package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A job takes a model to its output files. The commands train, quantize and
// convert differ only in what they do on the way.
type job struct {
	*console
	cmd          *cobra.Command
	modelFlags   modelFlags
	data         dataFlags
	quantization quantizationFlags
	outputs      outputFlags
	budget       train.Budget
	allowChance  bool

	model  *model
	config quantizers.Config
	anew   bool // the model is still to be quantized, as config says
}

func (j *job) register(c *console, cmd *cobra.Command) {
	j.console, j.cmd = c, cmd
	j.outputs.register(cmd)
	j.data.register(cmd)
	j.quantization.register(cmd)
	j.modelFlags.register(cmd)
	registerBudget(cmd, &j.budget)
	cmd.Flags().BoolVar(&j.allowChance, "allow-chance", false, "go on even if the model is at chance level on the data")
}

// inputs returns the files that the job reads, given the model's.
func (j *job) inputs(path string) []string {
	return slices.Concat(j.modelFlags.files(path), j.data.files(), []string{j.quantization.file})
}

// open checks the outputs and loads the model. With float it stays unquantized.
func (j *job) open(path string, float bool) (err error) {
	if !j.leads() {
		j.outputs = outputFlags{}
	}
	if err := j.outputs.check(j.inputs(path)); err != nil {
		return err
	}
	j.data.outputs = j.outputs.paths
	if j.model, err = j.modelFlags.load(path, &j.data); err != nil {
		return err
	}
	if float {
		return j.outputs.checkTarget("")
	}
	if j.config, j.anew, err = j.quantization.config(j.model); err != nil {
		return err
	}
	return j.outputs.checkTarget(spelledOut(j.config).Target)
}

// run scores the model, quantizes it if that is due, lets work calibrate or
// train it, scores it again and writes it.
func (j *job) run(ctx context.Context, set *data.Set, e exam, trained bool, work func() error) error {
	if err := j.fitBudget(ctx, set); err != nil {
		return err
	}
	m, fit := j.model, j.model.layers
	if j.anew {
		var err error
		if fit, err = layers.Quantize(m.layers, j.config); err != nil {
			return fmt.Errorf("%s: %w", m.path, err)
		}
	}
	before, err := j.opening(ctx, e, trained)
	if err != nil {
		return err
	}
	key := "float"
	if m.quantized() {
		key = "before"
	}
	if j.anew && m.quantized() {
		j.note(m.path + " is quantized already: starting afresh from its float weights")
	}
	if m.layers = fit; j.anew {
		j.progressf("quantizing for %s", configText(j.config))
	}
	if err := work(); err != nil {
		return err
	}
	outputs, err := j.encode(ctx, e.source)
	if err != nil {
		return err
	}
	if before.metrics == nil {
		return j.deliver(outputs, map[string]any{})
	}
	after, err := j.closing(ctx, e, before)
	if err != nil {
		return err
	}
	object := after.object()
	object[key] = before.object()
	return j.deliver(outputs, e.sign(object))
}

// encode prepares the outputs, with what the data says about the model's two ends.
func (j *job) encode(ctx context.Context, vectors data.Source) ([]output, error) {
	j.outputs.remarks, j.outputs.classes = j.data.remarks(), j.data.raw.Classes
	if given := j.data.options.Classes; given != nil {
		if j.outputs.classes = given; len(given) != j.model.classes() {
			return nil, fmt.Errorf("--classes: the model has %d classes, and %d are named", j.model.classes(), len(given))
		}
	} else if len(j.outputs.classes) != j.model.classes() {
		j.outputs.classes = nil
	}
	return j.outputs.encode(ctx, j.console, j.model, vectors)
}

// closing scores the model as it will be written.
func (j *job) closing(ctx context.Context, e exam, before score) (score, error) {
	p, err := j.model.predictor()
	if err != nil {
		return score{}, err
	}
	after, err := e.take(ctx, j.console, j.model.kind(), p)
	if err == nil && before.skill > train.ChanceSkill && after.skill < before.skill-train.ChanceSkill {
		j.note(`the model has become much worse; more bits, or "qat train" with more data or epochs or a lower --learning-rate, may mend that`)
	}
	return after, err
}

// opening scores the model as it came, and stops if one that should have been
// trained is at chance. The score is empty if the data lacks labels.
func (j *job) opening(ctx context.Context, e exam, trained bool) (score, error) {
	p, err := j.model.predictor()
	if err != nil {
		return score{}, err
	}
	s, err := e.take(ctx, j.console, j.model.kind(), p)
	switch {
	case errors.Is(err, train.ErrNoLabels):
		j.note("nothing is scored: there are no labels for the " + e.kind + "; " + labelHint)
		return score{}, nil
	case err != nil:
		return s, fmt.Errorf("%s: %w", j.data.path, err)
	case !trained || train.Untrained(j.model.layers):
		return s, nil
	}
	hint, chance, err := e.diagnose(ctx, p, s)
	if err == nil && chance && !j.allowChance {
		err = fmt.Errorf("%s; --allow-chance goes on regardless, as for a new task", hint)
	} else if hint != "" {
		j.note(hint)
	}
	return s, err
}

// calibrate sets the ranges from the training split, or the test split if that is all.
func (j *job) calibrate(ctx context.Context, set *data.Set) error {
	if set.Train == nil {
		j.note("the data has no training split, so the test split sets the ranges")
	}
	return train.Calibrate(ctx, j.model.layers, cmp.Or(set.Train, set.Test))
}

// deliver writes the outputs, and prints the result.
func (j *job) deliver(outputs []output, object map[string]any) error {
	if err := write(j.console, outputs); err != nil {
		return err
	}
	object["outputs"] = outputs
	return j.finish(object)
}

// noTestSplit is what train and quantize call samples that they have also used.
const noTestSplit = "training samples (the data has no test split)"
