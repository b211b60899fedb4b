package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// comparedSamples is the most samples that two models are compared on.
const comparedSamples = 1000

// unseen returns samples that the model has not been fitted to: those of the test split, or else
// those that were held out. If there are neither, it returns training samples.
func unseen(set *data.Set, held data.Source, loss string) testSet {
	e := testSet{source: cmp.Or(set.Train, set.Test), kind: "samples that it was fitted to", loss: loss}
	if set.Train != nil && set.Test != nil {
		e.source, e.kind = set.Test, "test samples"
	} else if held != nil {
		e.source, e.kind = held, "held-out samples"
	}
	e.source = train.Sample(e.source, comparedSamples)
	return e
}

// A reference is the model that a result is compared with, and its name in messages.
type reference struct {
	*train.Predictor
	name string
}

// reference returns the model's float form or, if it has been trained with quantizers, its
// integers. Later changes to the model do not affect the result. p runs the model as it was loaded.
func (m *model) reference(p *train.Predictor) (reference, error) {
	switch {
	case !m.quantized():
		return reference{p, "float"}, nil
	case m.layers.History != nil:
		return reference{p, "before"}, nil
	}
	float, err := m.layers.Clone()
	if err == nil {
		p, err = m.applyLogits(train.NewFloatPredictor(float))
	}
	return reference{p, "float"}, err
}

// compare prints how close each output of a model is to the reference's, and adds
// that to the object. It reports whether any is far from it.
func (j *job) compare(
	ctx context.Context, p *train.Predictor, spec reference, e testSet, object map[string]any,
) (strays bool, _ error) {
	if !j.leads() {
		return false, nil
	}
	all, err := p.Compare(ctx, spec.Predictor, e.source, e.loss)
	if err != nil {
		return false, err
	}
	for _, f := range all {
		j.resultf("%s against %s: %s on %s %s",
			nameText(f.Output), spec.name, fidelityText(f), countText(e.source.Len()), e.kind)
		strays = strays || f.Error > 0.5 || f.Agreement != nil && *f.Agreement < 0.8
	}
	object["fidelity"] = map[string]any{
		"against":     spec.name,
		"outputs":     all,
		"samples":     e.source.Len(),
		"measured_on": e.kind,
	}
	return strays, nil
}

func fidelityText(f train.Fidelity) string {
	var parts []string
	if f.Agreement != nil {
		parts = append(parts, fmt.Sprintf("same answers %.2f%%", 100**f.Agreement))
	}
	if f.Overlap != nil {
		parts = append(parts, fmt.Sprintf("overlap %.3f", *f.Overlap))
	}
	text := fmt.Sprintf("error %.1f%%", 100*f.Error)
	if f.WorstPart != "" && f.WorstError > f.Error {
		text += fmt.Sprintf(" (%.1f%% in %s)", 100*f.WorstError, f.WorstPart)
	}
	return strings.Join(append(parts, text), ", ")
}
