package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// An exam is the samples that models are scored on.
type exam struct {
	source data.Source
	kind   string // what to call the samples
	loss   string
	raw    data.Source // the split that they are from, before its scaling
}

// newExam takes the test split, or else all the samples under the given name.
func newExam(set *data.Set, otherwise, loss string, f *dataFlags) exam {
	if set.Test != nil {
		return exam{set.Test, "test samples", loss, f.raw.Test}
	}
	return exam{set.Train, otherwise, loss, f.raw.Train}
}

// sign adds to a JSON object what it was scored on.
func (e exam) sign(object map[string]any) map[string]any {
	object["samples"], object["scored_on"] = e.source.Len(), e.kind
	return object
}

// A score is how a model did in an exam.
type score struct {
	metrics train.Metrics
	skill   float64
}

// take scores a model, and prints the result after the label.
func (e exam) take(ctx context.Context, c *console, label string, p *train.Predictor) (s score, err error) {
	show := c.progress()
	p.Team = c.team
	p.Progress = func(done, total int) { show("scoring", done, total) }
	defer func() { p.Progress = nil }()
	if s.metrics, s.skill, err = p.Score(ctx, e.source, e.loss); err != nil {
		return s, err
	}
	c.resultf("%-8s %s on %s %s", label+":", metricsText(s.metrics), countText(e.source.Len()), e.kind)
	return s, nil
}

// doubtfulSkill is that below which other scales of the data are tried.
const doubtfulSkill = 0.5

// diagnose says what seems wrong with the data, if anything, given the score of
// a trained model. Chance reports that the model does no better than guessing.
func (e exam) diagnose(ctx context.Context, p *train.Predictor, s score) (hint string, chance bool, err error) {
	if !(s.skill < doubtfulSkill) {
		return "", false, nil
	}
	best, skill, err := bestScaling(ctx, p, e.raw, e.loss)
	better := skill > max(s.skill, 0)+2*train.ChanceSkill
	remedy := best.String()
	// A regression can be right and yet no better than the mean of a narrow sample.
	classifies := slices.ContainsFunc(slices.Collect(maps.Keys(s.metrics)), func(name string) bool { return strings.HasSuffix(name, "accuracy") })
	switch chance = s.skill < train.ChanceSkill && (classifies || better); {
	case chance && better:
		hint = "the model is at chance level on this data, and does much better " + remedy
	case chance:
		hint = "the model is at chance level on this data: check that the inputs are scaled as in its training (--input-scale, --input-offset), " +
			"and that the labels are in its order (--classes)"
	case better:
		hint = "the model does much better " + remedy
	case s.skill < train.ChanceSkill:
		hint = "the model does no better on this data than its mean would: check that the inputs are scaled as in its training (--input-scale)"
	}
	return hint, chance, err
}

func metricsText(m train.Metrics) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if strings.HasSuffix(name, "accuracy") {
			parts = append(parts, fmt.Sprintf("%s %.2f%%", nameText(name), 100*m[name]))
		} else {
			parts = append(parts, fmt.Sprintf("%s %.4g", nameText(name), m[name]))
		}
	}
	return strings.Join(parts, ", ")
}

// object returns the metrics for JSON, which has null for what is not finite.
func (s score) object() map[string]any {
	object := map[string]any{}
	for name, value := range s.metrics {
		if object[name] = value; math.IsNaN(value) || math.IsInf(value, 0) {
			object[name] = nil
		}
	}
	return object
}

// A lossName is the value of --loss.
type lossName string

func registerLoss(cmd *cobra.Command, loss *string) {
	names := []string{"crossentropy", "binary_crossentropy", "mse", "mae", "huber"}
	cmd.Flags().Var((*lossName)(loss), "loss", "`NAME` of the loss: "+strings.Join(names, ", ")+" (default: the saved one, or what fits)")
	offer(cmd, "loss", names...)
}

func (l *lossName) Type() string   { return "name" }
func (l *lossName) String() string { return string(*l) }

func (l *lossName) Set(text string) error {
	*l = lossName(text)
	return train.Options{Loss: text}.Validate()
}
