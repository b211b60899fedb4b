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

// unseen returns samples that a model has not been fitted to: of the test split, or else
// those that were held out. Data without either has only those that it has seen.
func unseen(set *data.Set, held data.Source, loss string) exam {
	e := exam{source: cmp.Or(set.Train, set.Test), kind: "samples that it was fitted to", loss: loss}
	if set.Train != nil && set.Test != nil {
		e.source, e.kind = set.Test, "test samples"
	} else if held != nil {
		e.source, e.kind = held, "held-out samples"
	}
	e.source = train.Sample(e.source, comparedSamples)
	return e
}

// A specification is what a result should be like, with the word for it.
type specification struct {
	*train.Predictor
	name string
}

// specification returns the model's float form or, if it has been trained with quantizers, its
// integers. That stays as it is while the model changes. P runs the model as it came.
func (m *model) specification(p *train.Predictor) (specification, error) {
	switch {
	case !m.quantized():
		return specification{p, "float"}, nil
	case m.layers.History != nil:
		return specification{p, "before"}, nil
	}
	float, err := m.layers.Clone()
	if err == nil {
		p, err = m.ending(train.NewFloatPredictor(float))
	}
	return specification{p, "float"}, err
}

// compare prints how close each output of a model is to the specification's, and adds
// that to the object. It reports whether any is far from it.
func (j *job) compare(ctx context.Context, p *train.Predictor, spec specification, e exam, object map[string]any) (strays bool, _ error) {
	if !j.leads() {
		return false, nil
	}
	all, err := p.Compare(ctx, spec.Predictor, e.source, e.loss)
	if err != nil {
		return false, err
	}
	for _, f := range all {
		j.resultf("%s against %s: %s on %s %s", nameText(f.Output), spec.name, fidelityText(f), countText(e.source.Len()), e.kind)
		strays = strays || f.Error > 0.5 || f.Agreement != nil && *f.Agreement < 0.8
	}
	object["fidelity"] = map[string]any{"against": spec.name, "outputs": all, "samples": e.source.Len(), "measured_on": e.kind}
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
	if f.WorstChannel != nil && f.WorstError > 2*f.Error {
		text += fmt.Sprintf(" (%.1f%% in channel %d)", 100*f.WorstError, *f.WorstChannel)
	}
	return strings.Join(append(parts, text), ", ")
}
