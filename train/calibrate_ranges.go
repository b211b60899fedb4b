package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
	"github.com/go-qat/qat/train/data"
)

var errNotFinite = errors.New("its output is not finite on the calibration data")

// clipped is the share of values beyond each end of a range, by [quantizers.Config.Ranges].
var clipped = map[string]float64{"percentile": 1e-4, "minmax": 0}

// A tensorRange is a quantizer that calibration may set, with the values that it is to hold.
type tensorRange struct {
	quantizer   *quantizers.OutputQuantizer
	values      *recorders.Histogram
	sensitivity *recorders.Sensitivity // nil unless the outputs needed it
}

// calibrateRanges is [CalibrateRanges] for a team, after equalizing if asked. Steps that are set already stay.
func calibrateRanges(
	ctx context.Context, m *layers.Model, source data.Source, liveBatch int, team Team, equalize bool,
) error {
	c, err := newCalibration(ctx, m, source, liveBatch, team)
	if err != nil {
		return err
	}
	c.hinted = true
	if err := c.measure(ctx, equalize); err != nil {
		return err
	}
	return c.setRanges()
}

// measure surveys the model, equalizes it if asked, and records the values of each tensor.
func (c *calibration) measure(ctx context.Context, equalize bool) error {
	histograms := map[*quantizers.OutputQuantizer]*recorders.Histogram{}
	for _, b := range c.plan.Blocks {
		if err := b.CheckFinite(); err != nil {
			return fmt.Errorf("layer %q: %w", b.Name(), err)
		}
		histograms[b.Output] = new(recorders.Histogram)
	}
	// Every rank takes the same survey.
	c.survey = graph.NewSurvey(c.plan)
	err := c.watch(ctx, "surveying", calibrationSamples/2, alone{}, c.survey.Record)
	if err := shareError(c.team, err); err != nil {
		return err
	}
	c.survey.CalibrateStates()
	if equalize {
		var kept []*graph.Value
		features := c.plan.Features()
		if features != nil && c.hinted && !perAxis(c.model) {
			kept = append(kept, features)
		}
		c.plan.Equalize(c.survey, *c.model.Quantization(), kept...)
		if err := c.traceStates(ctx); err != nil { // whose channels have been scaled too
			return err
		}
	}

	limits := c.survey.Saturation(c.plan, graph.WideBits)
	err = c.watch(ctx, "calibrating", calibrationSamples, c.team, func(b *graph.Block, values []float32) {
		if b.Op.Role() == graph.Preserving {
			return
		}
		limit := limits[b.Output]
		if limit != graph.Unbounded && kernel.Finite(values) {
			kernel.Ramp(values, values, 1, 0, limit.Min, limit.Max)
		}
		histograms[b.Output].Record(values)
	})
	if err != nil {
		return err
	}
	seen := map[*quantizers.OutputQuantizer]bool{}
	for _, b := range c.plan.Blocks {
		q, h := b.Output, histograms[b.Output]
		if !seen[q] {
			seen[q] = true
			h.Pool(c.team.Sum, c.team.Max)
			if q.Step == 0 && !q.CalibrateSound(h, c.fullScale(b)) {
				c.ranges = append(c.ranges, tensorRange{quantizer: q, values: h})
			}
		}
		if h.NonFinite {
			return fmt.Errorf("layer %q: %w", b.Name(), errNotFinite)
		}
		if b.Weights != nil && b.Weights.Steps == nil {
			b.CalibrateWeights()
		}
	}
	dropNoise(c.plan, histograms)
	return nil
}

// fullScale returns that of the sound that a block takes from the data, or 0.
func (c *calibration) fullScale(b *graph.Block) float32 {
	inputs, _ := c.given.Fields()
	for i, v := range c.plan.OwnInputs() {
		if b.IsInput() && b.In[0] == v {
			return inputs[i].FullScale
		}
	}
	return 0
}

// setRanges gives each tensor the range that suits its width, within which its readers tell values apart.
func (c *calibration) setRanges() error {
	limits := c.survey.Saturation(c.plan, 0)
	tail, byShare := clipped[c.model.Quantization().Ranges]
	parallel.For(len(c.ranges), func(i int, _ *parallel.Scratch) {
		r := c.ranges[i]
		q := r.quantizer
		values := r.values.Clipped(limits[q].Min, limits[q].Max)
		switch {
		case byShare && !q.Fixed:
			q.CalibratePercentile(c.plan.Target, values, tail)
		case r.sensitivity != nil && (q.Bits > 8 || !c.plainRanges):
			q.CalibrateByEffect(c.plan.Target, values, r.sensitivity)
		default:
			q.Calibrate(c.plan.Target, values)
		}
	})
	if c.model.Stateful() {
		for _, r := range c.ranges {
			c.plan.FitLimit(r.quantizer, limits[r.quantizer])
		}
	}
	return c.plan.Settle()
}

// refineRanges settles the model and returns how it does. Unless its outputs are well within
// what is sound, it first tries the ranges whose errors move them least.
func (c *calibration) refineRanges(ctx context.Context) ([]*comparison, error) {
	plain, err := c.assess(ctx)
	_, byShare := clipped[c.model.Quantization().Ranges]
	if err != nil || byShare || worstShortfall(plain) < ampleShortfall {
		return plain, err
	}
	sensitivities := map[*quantizers.OutputQuantizer]*recorders.Sensitivity{}
	for _, r := range c.ranges {
		sensitivities[r.quantizer] = new(recorders.Sensitivity)
	}
	for i, v := range c.plan.Outputs {
		// All of a classifier's logits are of use: to its loss, and to whoever ranks them.
		_, logits := c.plan.Activation(v)
		if plain[i].classifies() {
			delete(sensitivities, c.plan.Producer(logits).Output)
		}
	}
	for i, r := range c.ranges {
		c.ranges[i].sensitivity = sensitivities[r.quantizer]
	}
	err = c.probeGradients(ctx, calibrationSamples/2, plain, func(b *graph.Block, values, gradient []float32) {
		if s, ok := sensitivities[b.Output]; ok {
			s.Record(values, gradient)
		}
	})
	if err != nil {
		return nil, err
	}
	refined, err := c.assess(ctx)
	// Clipping is not worth it for an output that is lost either way.
	lost := slices.ContainsFunc(refined, func(c *comparison) bool { return !c.classifies() && c.fidelity().Lost() })
	if err != nil || !lost && totalShortfall(refined) < totalShortfall(plain) {
		return refined, err
	}
	c.plainRanges = true
	return c.assess(ctx)
}

// tinyRange is far below what one step of an optimizer moves a bias by.
const tinyRange = 0x1p-20

// widenTinyRanges resets each range that is so small that one step of training would leave it, as
// happens in a deep model that is not trained yet. The tensor gets the range of a tensor of zeros.
func widenTinyRanges(plan *graph.Plan) {
	for _, b := range plan.Blocks {
		q := b.Output
		if q != nil && !q.Fixed && math.Ldexp(float64(q.Step), q.Bits) < tinyRange {
			q.Calibrate(plan.Target, new(recorders.Histogram))
		}
	}
}

// dropNoise empties the histogram of each tensor whose values are tiny beside those of its inputs.
// Such values are rounding errors around zero, and must not set a range.
func dropNoise(plan *graph.Plan, histograms map[*quantizers.OutputQuantizer]*recorders.Histogram) {
	spans := map[*graph.Value]float32{}
	for _, b := range plan.Blocks {
		h, source := histograms[b.Output], float32(1)
		for _, v := range b.In {
			source = min(source, spans[v])
		}
		spans[b.Out] = h.Max - h.Min
		if spans[b.Out] < tinyRange*source {
			*h, spans[b.Out] = recorders.Histogram{}, 1
		}
	}
}
