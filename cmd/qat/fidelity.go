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

// compare prints how close each output of a model is to the original's, which goes by the
// key, and adds that to the object. It reports whether any is far from it.
func (j *job) compare(ctx context.Context, p, original *train.Predictor, key string, e exam, object map[string]any) (strays bool, _ error) {
	if !j.leads() {
		return false, nil
	}
	all, err := p.Compare(ctx, original, e.source, e.loss)
	if err != nil {
		return false, err
	}
	for _, f := range all {
		j.resultf("%s against %s: %s on %s %s", nameText(f.Output), key, fidelityText(f), countText(e.source.Len()), e.kind)
		strays = strays || f.Error > 0.5 || f.Agreement != nil && *f.Agreement < 0.8
	}
	object["fidelity"] = map[string]any{"against": key, "outputs": all, "samples": e.source.Len(), "measured_on": e.kind}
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
