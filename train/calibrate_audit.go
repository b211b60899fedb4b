package train

import (
	"context"
	"math"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

const (
	auditSamples = 512
	// Steps of a recording are much alike, and a state's errors take many to show.
	auditSteps = 4096
	// An audit keeps at most auditElements of the float model's outputs.
	auditElements = 1 << 25
)

// An audit holds a quantized model's integers against what its float form gave before calibration.
type audit struct {
	source     data.Source
	objectives []objective
	want       [][]float32 // each output, for all samples
	floors     [][]float32
}

// newAudit runs the float model on samples of a matched source: as far as it has them, on those
// that calibration does not fit.
func newAudit(ctx context.Context, m *layers.Model, source data.Source) (*audit, error) {
	float, err := NewFloatPredictor(m)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, out := range float.outputs {
		size += out.Size()
	}
	plan, most := plans.Of(m), max(auditElements/size, 1)
	if m.Stateful() {
		source = excerpt(source, min(affordable(plan, auditSteps), most))
	} else {
		n := min(affordable(plan, 2*auditSamples)/2, most)
		drawn := draw(source.Len(), affordable(plan, calibrationSamples)+n)
		source = data.Subset(source, drawn[max(len(drawn)-n, 0):])
	}
	a := &audit{source: data.Unlabelled(source)}
	if a.objectives, err = newObjectives(float.outputs, a.source, request{predictor: float.self}); err != nil {
		return nil, err
	}
	if a.want, err = float.outputsOn(ctx, a.source); err != nil {
		return nil, err
	}
	a.floors = floorsOf(a.objectives, a.want)
	return a, nil
}

// compare freezes the model, and runs it on the samples.
func (a *audit) compare(ctx context.Context, m *layers.Model) ([]*comparison, error) {
	p, err := NewPredictor(m)
	if err != nil {
		return nil, err
	}
	all, fields := newComparisons(a.objectives, a.floors, a.source.Len()), fieldsOf(p.outputs)
	return all, p.each(ctx, a.source, nil, func(b *batch, results [][]float32) error {
		want := rowsOf(a.want, fields, b.indices[0], b.indices[0]+len(b.indices))
		for i, c := range all {
			c.add(b, results[i][:len(want[i])], want[i])
		}
		return nil
	})
}

// shortfalls returns the [Fidelity.Shortfall] of each part of the output. A classifier has one.
func (c *comparison) shortfalls() (all []float64) {
	if c.classifies() {
		return []float64{c.fidelity().Shortfall()}
	}
	for _, p := range c.parts() {
		all = append(all, p.error/soundError)
	}
	return all
}

func worstShortfall(outputs []*comparison) (worst float64) {
	for _, c := range outputs {
		worst = max(worst, c.fidelity().Shortfall())
	}
	return worst
}

// totalShortfall adds up log(1 + shortfall²) for each output as a whole, and as a mean over its parts.
// A classifier's few changed answers are too noisy to choose by.
func totalShortfall(outputs []*comparison) (total float64) {
	cost := func(shortfall float64) float64 { return math.Log1p(shortfall * shortfall) }
	for _, c := range outputs {
		total += cost(c.wholeError() / soundError)
		if c.classifies() {
			continue
		}
		parts := c.shortfalls()
		for _, shortfall := range parts {
			total += cost(shortfall) / float64(len(parts))
		}
	}
	return total
}
