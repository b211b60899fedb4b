package main

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// A testSet is the samples that models are scored on.
type testSet struct {
	source data.Source
	kind   string // what to call the samples
	loss   string
	raw    data.Source // the split that they are from, before its scaling
}

// newTestSet takes the test split, or else all the samples under the given name.
func newTestSet(set *data.Set, otherwise, loss string, f *dataFlags) testSet {
	if set.Test != nil {
		return testSet{data.Labelled(set.Test), "test samples", loss, data.Labelled(f.raw.Test)}
	}
	return testSet{data.Labelled(set.Train), otherwise, loss, data.Labelled(f.raw.Train)}
}

// describe records in a JSON object which samples were scored.
func (e testSet) describe(object map[string]any) map[string]any {
	object["samples"], object["scored_on"] = e.source.Len(), e.kind
	return object
}

// score scores a model, and prints the result after the label.
func (e testSet) score(ctx context.Context, c *console, label string, p *train.Predictor) (train.Assessment, error) {
	show := c.progress()
	p.Team = c.team
	p.Progress = func(done, total int) { show("scoring", done, total) }
	defer func() { p.Progress = nil }()
	a, err := p.Assess(ctx, e.source, e.loss)
	if err == nil {
		c.resultf("%-8s %s on %s %s", label+":", metricsText(a.Metrics), countText(e.source.Len()), e.kind)
	}
	return a, err
}

// doubtfulSkill is the skill below which other scales of the data are tried.
const doubtfulSkill = 0.5

// diagnose says what seems wrong with the data, if anything, given how a trained model does on it.
// chance reports that the model does no better than guessing on the data as it is read.
func (e testSet) diagnose(
	ctx context.Context, p *train.Predictor, a train.Assessment,
) (hint string, chance bool, err error) {
	if !(a.Skill < doubtfulSkill) {
		return "", false, nil
	}
	best, there, err := bestScaling(ctx, p, e.raw, e.loss)
	// A model whose threshold is not the usual one gains skill from any scale that moves its scores.
	better := there.Skill > max(a.Skill, 0)+2*train.ChanceSkill && !(there.Association < a.Association-0.01)
	switch {
	case better && a.Skill < train.ChanceSkill:
		return "the model is at chance level on this data, and does much better " + best.String(), true, err
	case better:
		return "the model does much better " + best.String(), false, err
	case a.Unrelated && a.Classifies:
		return "the model is at chance level on this data, and no usual scale of the inputs helps: " +
			"check that the labels are those of its task, in its order (--classes)", true, err
	case a.Unrelated:
		return "the model's outputs do not follow these labels", false, err
	}
	return "", false, err
}

func metricsText(m train.Metrics) string {
	var parts []string
	for _, name := range m.Headlines() {
		if strings.HasSuffix(name, "accuracy") {
			parts = append(parts, fmt.Sprintf("%s %.2f%%", nameText(name), 100*m[name]))
		} else {
			parts = append(parts, fmt.Sprintf("%s %.4g", nameText(name), m[name]))
		}
	}
	return strings.Join(parts, ", ")
}

// metricsObject returns the metrics for JSON, which has null for what is not finite.
func metricsObject(m train.Metrics) map[string]any {
	object := map[string]any{}
	for name, value := range m {
		object[name] = value
		if math.IsNaN(value) || math.IsInf(value, 0) {
			object[name] = nil
		}
	}
	return object
}

// A lossName is the value of --loss.
type lossName string

func registerLoss(cmd *cobra.Command, loss *string) {
	cmd.Flags().Var((*lossName)(loss), "loss",
		"`NAME` of one of Keras's losses, as in mse or \"huber(delta=0.5)\", "+
			"or a list with one for each output (default: the saved one)")
	offer(cmd, "loss", losses.Names()...)
}

func (l *lossName) Type() string   { return "name" }
func (l *lossName) String() string { return string(*l) }

func (l *lossName) Set(text string) error {
	*l = lossName(text)
	return train.Options{Loss: text}.Validate()
}
