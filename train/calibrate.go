package train

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
	"github.com/go-qat/qat/train/data"
)

// calibrationSamples is how many samples set the ranges.
const calibrationSamples = 512

// clipped is the share of values beyond each end of a range, by [quantizers.Config.Ranges].
var clipped = map[string]float64{"percentile": 1e-4, "minmax": 0}

// Calibrate sets the quantizers of a quantized model from some samples of the
// source, which needs no labels. It evens out the channels that depthwise layers
// read, chooses each tensor's range, rounds each kernel so that its results
// change least, and corrects the biases. The last two move the float weights.
//
// Steps that are set already, by training here or elsewhere, stay. To start
// afresh, call [layers.Quantize] again.
func Calibrate(ctx context.Context, m *layers.Model, source data.Source) error {
	if err := m.UpdateFrozen(); err != nil {
		return err
	}
	plan := plans.Of(m)
	if plan.Target == nil {
		return errFloatModel
	}
	if plan.Calibrated() {
		return plan.Record()
	}
	untrained := slices.DeleteFunc(slices.Clone(plan.Blocks), func(b *graph.Block) bool {
		return b.Op.Role() != graph.Weighted || b.Weights.Steps != nil
	})
	if err := equalize(ctx, m, source); err != nil {
		return err
	}
	if err := calibrate(ctx, m, source, 0, alone{}); err != nil {
		return err
	}
	if err := round(ctx, m, source, untrained); err != nil {
		return err
	}
	return plan.Record()
}

// CalibrateRanges is the part of [Calibrate] that sets the steps, and moves no weight.
// Batch norms use the statistics of batches of batchSize, as they do in training, or
// their stored statistics if batchSize is 0.
func CalibrateRanges(ctx context.Context, m *layers.Model, source data.Source, batchSize int) error {
	if plans.Of(m).Target == nil {
		return errFloatModel
	}
	return calibrate(ctx, m, source, batchSize, alone{})
}

var errFloatModel = errors.New("only a quantized model can be calibrated, and this one is float")

// calibrate is [CalibrateRanges] for a team. Steps that are set already stay.
func calibrate(ctx context.Context, m *layers.Model, source data.Source, batchSize int, team Team) error {
	plan := plans.Of(m)
	source, err := match(source, inputsOf(m))
	if err != nil {
		return err
	}
	histograms := map[*quantizers.OutputQuantizer]*recorders.Histogram{}
	for _, b := range plan.Blocks {
		if err := b.CheckFinite(); err != nil {
			return fmt.Errorf("layer %q: %w", b.Name(), err)
		}
		histograms[b.Output] = new(recorders.Histogram)
	}
	batchSize, live := max(plan.BatchFor(64), batchSize), batchSize > 0
	program, err := cpu.Compile(plan, cpu.Options{Batch: shardSize(team, batchSize), Float: true})
	if err != nil {
		return err
	}
	program.BatchStatistics = live
	program.Observe = func(b *graph.Block, values []float32) {
		if b.Op.Role() != graph.Preserving && !program.Shard.Idle() {
			histograms[b.Output].Record(values)
		}
	}
	b := newBatch(source, program.Inputs, program.Batch)
	for indices := range drawBatches(ctx, "calibrating", plan, source, calibrationSamples, batchSize) {
		indices = shard(team, program, indices)
		if err := shareError(team, errors.Join(ctx.Err(), b.read(indices, nil, 0))); err != nil {
			return err
		}
		if err := shareError(team, program.Forward(len(indices))); err != nil {
			return err
		}
	}

	var unset []*quantizers.OutputQuantizer
	seen := map[*quantizers.OutputQuantizer]bool{}
	for _, b := range plan.Blocks {
		if !seen[b.Output] {
			seen[b.Output], unset = true, append(unset, b.Output)
			histograms[b.Output].Pool(team.Sum, team.Max)
		}
		if histograms[b.Output].NonFinite {
			return fmt.Errorf("layer %q: its output is not finite on the calibration data", b.Name())
		}
		if b.Weights != nil && b.Weights.Steps == nil {
			b.CalibrateWeights()
		}
	}
	dropNoise(plan, histograms)
	unset = slices.DeleteFunc(unset, func(q *quantizers.OutputQuantizer) bool { return q.Step != 0 })
	tail, byShare := clipped[m.Quantization().Ranges]
	parallel.For(len(unset), func(i int, _ *parallel.Scratch) {
		q := unset[i]
		if byShare && !q.Fixed {
			q.CalibratePercentile(plan.Target, histograms[q], tail)
		} else {
			q.Calibrate(plan.Target, histograms[q])
		}
	})
	return plan.Settle()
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

// A model that would compute more than calibrationElements values from its samples
// gets fewer of them, but at least leastSamples.
const (
	calibrationElements = 1 << 32
	leastSamples        = 32
)

// affordable reduces a number of samples to what the plan can compute in reasonable time.
func affordable(plan *graph.Plan, samples int) int {
	_, computed := plan.Elements()
	return min(samples, max(calibrationElements/computed, leastSamples))
}

// drawBatches yields batches of random indices, up to samples in all, and reports the progress.
func drawBatches(
	ctx context.Context, stage string, plan *graph.Plan, source data.Source, samples, batchSize int,
) iter.Seq[[]int] {
	drawn := draw(source.Len(), affordable(plan, samples))
	return func(yield func([]int) bool) {
		advance := tracker(ctx, stage, len(drawn))
		for indices := range slices.Chunk(drawn, batchSize) {
			if !yield(indices) {
				return
			}
			advance(len(indices))
		}
	}
}

// draw returns up to count indices below n, in an order that is random but
// always the same: data is often sorted by class.
func draw(n, count int) []int {
	return rand.New(rand.NewPCG(0, 0)).Perm(n)[:min(n, count)]
}
