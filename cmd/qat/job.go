package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/budget"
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
	budget       budget.Limits
	allowChance  bool

	model        *model
	config       quantizers.Config
	mustQuantize bool // the model is still to be quantized, as config says
	afresh       bool // and keeps no step that it has learned

	unrelated bool // the model's outputs do not follow the labels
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
		j.outputs = outputFlags{streaming: j.outputs.streaming}
	}
	if err := cmp.Or(j.outputs.streaming.check(), j.outputs.check(j.inputs(path))); err != nil {
		return err
	}
	j.data.outputs = j.outputs.paths
	if j.model, err = j.modelFlags.load(path, &j.data); err != nil {
		return err
	}
	if err := j.outputs.checkSoftmax(j.model); err != nil {
		return err
	}
	if float {
		return j.outputs.checkTarget("")
	}
	if j.config, j.mustQuantize, err = j.quantization.config(j.model); err != nil {
		return err
	}
	if err := j.outputs.checkTarget(spelledOut(j.config).Target); err != nil {
		return err
	}
	j.noteUnpairedStates()
	return j.rehearseStreaming(j.cmd.Context())
}

// A work calibrates or trains the job's model. It adds to the result's object, and
// returns the samples that it has held out, if any.
type work func(ctx context.Context, set *data.Set, object map[string]any) (held data.Source, err error)

// run scores the model, quantizes it if that is due, lets work calibrate or
// train it, scores it again, compares it with what it was, and writes it.
func (j *job) run(ctx context.Context, set *data.Set, e testSet, quantizes bool, work work) error {
	if err := j.fitBudget(ctx, set); err != nil {
		return err
	}
	m := j.model
	fit, err := j.quantized()
	if err != nil {
		return fmt.Errorf("%s: %w", m.path, err)
	}
	original, err := m.predictor()
	if err != nil {
		return err
	}
	before, err := j.scoreOriginal(ctx, e, original, quantizes)
	if err != nil {
		return err
	}
	key := "float"
	if m.quantized() {
		key = "before"
	}
	spec, err := m.reference(original)
	if err != nil {
		return err
	}
	untrained := train.Untrained(m.layers)
	m.layers = fit
	if j.mustQuantize {
		j.progressf("quantizing for %s", configText(j.config))
	}
	object := map[string]any{}
	held, err := work(ctx, set, object)
	if err != nil {
		return err
	}
	if quantizes {
		j.note(m.layers.QuantizationNotes()...)
		if err := j.tellWidened(ctx, object); err != nil {
			return err
		}
	}
	outputs, err := j.encode(ctx, e.source)
	if err != nil {
		return err
	}
	result, err := m.predictor()
	if err != nil {
		return err
	}
	worse := false
	if before.Metrics != nil {
		after, err := e.score(ctx, j.console, m.kind(), result)
		if err != nil && !errors.Is(err, train.ErrNoLabels) { // an autoencoder may have ceased to be one
			return err
		}
		worse = before.Skill > train.ChanceSkill && after.Skill < before.Skill-train.ChanceSkill
		maps.Copy(e.describe(object), metricsObject(after.Metrics))
		object[key] = metricsObject(before.Metrics)
		if err := j.scoreStream(ctx, e, object); err != nil {
			return err
		}
	}
	// An untrained model is no standard for one that has learned from labels.
	fromScratch := untrained && m.learnedFromLabels()
	if quantizes && !fromScratch {
		samples := unseen(set, held, e.loss)
		worst, err := j.compare(ctx, result, spec, samples, object)
		if err != nil {
			return err
		}
		if err := j.checkFunction(ctx, worst, result, spec, samples); err != nil {
			return err
		}
		worse = worse || worst.Lost() && (before.Metrics == nil || m.layers.History == nil)
	}
	if worse {
		j.note(`the model has become much worse; more bits, or "qat train" with more data or epochs, may mend that`)
	}
	return j.deliver(outputs, object)
}

// quantized returns the model with the job's settings.
func (j *job) quantized() (*layers.Model, error) {
	switch m := j.model; {
	case !j.mustQuantize:
		return m.layers, nil
	case m.quantized() && !j.afresh:
		j.note(m.path + " is quantized already: it keeps its steps where the widths stay")
		return layers.Requantize(m.layers, j.config)
	case m.quantized():
		j.note(m.path + " is quantized already: starting afresh from its float weights")
	}
	return layers.Quantize(j.model.layers, j.config)
}

// encode prepares the outputs, with what the data says about the model's inputs and outputs.
func (j *job) encode(ctx context.Context, vectors data.Source) ([]output, error) {
	j.outputs.remarks, j.outputs.budget = j.data.remarks(), j.budget
	if err := j.model.setScaling(j.data.scaling, j.data.sampleRate()); err != nil {
		return nil, err
	}
	if err := j.nameClasses(); err != nil {
		return nil, err
	}
	return j.outputs.encode(ctx, j.console, j.model, vectors)
}

// scoreOriginal scores the model as it was loaded. A model that is to be quantized should be trained
// already, so the job stops if it is at chance. There are no metrics if the data lacks labels.
func (j *job) scoreOriginal(
	ctx context.Context, e testSet, p *train.Predictor, quantizes bool,
) (train.Assessment, error) {
	a, err := e.score(ctx, j.console, j.model.kind(), p)
	if errors.Is(err, train.ErrNoLabels) {
		j.note("there are no labels in the form of the outputs to score the " + e.kind + " by; " + labelHint)
	} else if err != nil {
		return a, fmt.Errorf("%s: %w", j.data.path, err)
	}
	j.unrelated = a.Unrelated
	if !quantizes || train.Untrained(j.model.layers) {
		return a, nil
	}
	hint, chance, err := e.diagnose(ctx, p, a)
	if err == nil && chance && !j.allowChance {
		err = fmt.Errorf("%s; --allow-chance goes on regardless, as for a new task", hint)
	} else if hint != "" {
		j.note(hint)
	}
	return a, err
}

// calibrate is the work that sets the ranges: from the training split, or the test split if
// that is all. It holds out the samples that training would, so that both start alike.
func (j *job) calibrate(ctx context.Context, set *data.Set, _ map[string]any) (held data.Source, _ error) {
	if set.Train == nil {
		j.note("the data has no training split, so the test split sets the ranges")
	}
	source := cmp.Or(set.Train, set.Test)
	if set.Validation == nil {
		source, held = train.HoldOut(source)
	}
	return cmp.Or(held, set.Validation), train.Calibrate(ctx, j.model.layers, source)
}

// deliver writes the outputs, and prints the result.
func (j *job) deliver(outputs []output, object map[string]any) error {
	if err := write(j.console, outputs); err != nil {
		return err
	}
	timing := j.outputs.streaming.timing
	if timing != nil {
		j.progressf("%s", strings.Join(timing.sentences(j.model.frozen), " "))
	}
	object["outputs"] = outputs
	return j.finish(object)
}

// noTestSplit names the samples that a model is scored on when it was also fitted to them.
const noTestSplit = "training samples (the data has no test split)"
