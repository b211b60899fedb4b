package main

import (
	"cmp"
	"context"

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

// learnedFromLabels reports whether the model has been trained, and without a teacher.
func (m *model) learnedFromLabels() bool {
	history := m.layers.History
	return history != nil && history["distillation_loss"] == nil
}

// compare prints how close each output of a model is to the reference's, and adds
// that to the object. It returns the output that is farthest from it.
func (j *job) compare(
	ctx context.Context, p *train.Predictor, spec reference, e testSet, object map[string]any,
) (worst train.Fidelity, _ error) {
	if !j.leads() {
		return worst, nil
	}
	all, err := p.Compare(ctx, spec.Predictor, e.source, e.loss)
	if err != nil {
		return worst, err
	}
	for _, f := range all {
		j.resultf("%s against %s: %s on %s %s",
			nameText(f.Output), spec.name, f, countText(e.source.Len()), e.kind)
		if f.Shortfall() >= worst.Shortfall() {
			worst = f
		}
	}
	object["fidelity"] = map[string]any{
		"against":     spec.name,
		"outputs":     all,
		"samples":     e.source.Len(),
		"measured_on": e.kind,
	}
	return worst, nil
}
