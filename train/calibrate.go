package train

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

// calibrationSamples is how many samples set the ranges.
const calibrationSamples = 512

// An output whose shortfall is under ampleShortfall is not worth more of calibration's time.
const ampleShortfall = 0.4

// Calibrate sets the quantizers of a quantized model from some samples of the source, which
// needs no labels. It evens out the channels of each tensor, chooses its range, rounds each kernel
// so that its results change least, and corrects the biases. These move the float weights.
//
// It then holds the integers against the float model. If an output is not [Fidelity.Sound], and the
// configuration leaves the activation bits open, it gives 16 bits to the fewest tensors that mend it.
// Unless the outputs are well within their limits, it ends by fitting the kernels block by block.
//
// A model that keeps state runs over the source's [data.Recordings] in order, as do its integers.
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
	if err := checkRoomToCalibrate(plan, untrained); err != nil {
		return err
	}
	c, err := newCalibration(ctx, m, source, 0, alone{})
	if err != nil {
		return err
	}
	c.hinted = recipeFor(m).hintWeight > 0
	c.free = plan.Widenable()
	if c.audit, err = newAudit(ctx, m, c.given); err != nil {
		return err
	}
	if err := c.measure(ctx, true); err != nil {
		return err
	}
	if err := c.recordInputs(ctx, untrained); err != nil {
		return err
	}
	if err := c.limitMemories(ctx); err != nil {
		return err
	}
	results, err := c.refineRanges(ctx)
	if err != nil {
		return err
	}
	shortfall := worstShortfall(results)
	if len(c.free) > 0 && shortfall > c.allowance() {
		if results, err = (&widening{calibration: c}).run(ctx, results); err != nil {
			return err
		}
	}
	if shortfall >= ampleShortfall {
		if err := c.fitBlocks(ctx, results); err != nil {
			return err
		}
	}
	return plan.Record()
}

// CalibrateRanges is the part of [Calibrate] that sets the steps. It moves no weight, and widens no tensor.
// Batch norms use the statistics of batches of batchSize, as they do in training, or
// their stored statistics if batchSize is 0.
func CalibrateRanges(ctx context.Context, m *layers.Model, source data.Source, batchSize int) error {
	if plans.Of(m).Target == nil {
		return errFloatModel
	}
	return calibrateRanges(ctx, m, source, batchSize, alone{}, false)
}

var errFloatModel = errors.New("only a quantized model can be calibrated, and this one is float")

// A calibration holds what the samples have shown of a model, from which it can set the
// quantizers again and again.
type calibration struct {
	model *layers.Model
	plan  *graph.Plan
	// given is the source that is matched to the model. If that keeps state, source has
	// some of its samples with their states. Otherwise the two are the same.
	given, source data.Source
	team          Team
	// Batch norms use the statistics of batches of liveBatch, as they will in training, or their
	// stored ones if it is 0.
	liveBatch int

	// hinted says that the features are to follow a teacher's, or to serve as one's, and so keep their scale.
	hinted bool

	free   []*quantizers.OutputQuantizer // that may be widened
	audit  *audit
	survey *graph.Survey
	ranges []tensorRange
	// plainRanges says that only tensors of 16 bits are to go by their sensitivity.
	plainRanges bool
	rounders    map[*graph.Block]*graph.Rounder
}

func newCalibration(
	ctx context.Context, m *layers.Model, source data.Source, liveBatch int, team Team,
) (*calibration, error) {
	source, err := match(source, inputsOf(m))
	if err != nil {
		return nil, err
	}
	c := &calibration{model: m, plan: plans.Of(m), given: source, source: source, team: team, liveBatch: liveBatch}
	return c, c.traceStates(ctx)
}

// allowance returns the share of what is sound that the audit may show. On other recordings a model
// that keeps state can be much farther off, since one stray state spoils many steps.
func (c *calibration) allowance() float64 {
	if c.model.Stateful() {
		return 0.5
	}
	return 1
}

// watchBatch returns how many samples calibration runs at a time.
func watchBatch(plan *graph.Plan, liveBatch int) int { return max(plan.BatchFor(64), liveBatch) }

// watch runs the model in float on some samples, and shows f each block's result. The team shares them.
func (c *calibration) watch(
	ctx context.Context, stage string, samples int, team Team, f func(b *graph.Block, values []float32),
) error {
	batchSize := watchBatch(c.plan, c.liveBatch)
	program, err := cpu.Compile(c.plan, cpu.Options{Batch: shardSize(team, batchSize), Float: true, Unread: true})
	if err != nil {
		return err
	}
	program.BatchStatistics = c.liveBatch > 0
	program.ObserveStates = c.survey.RecordStates
	program.Observe = func(b *graph.Block, values []float32) {
		if !program.Shard.Idle() {
			f(b, values)
		}
	}
	b := newBatch(c.source, program.Inputs, program.Batch)
	for indices := range drawBatches(ctx, stage, c.plan, c.source, samples, batchSize) {
		indices = shard(team, program, indices)
		if err := shareError(team, errors.Join(ctx.Err(), b.read(indices, nil, 0))); err != nil {
			return err
		}
		if err := shareError(team, program.Forward(len(indices))); err != nil {
			return err
		}
	}
	return nil
}

// recordInputs has the kernels of some blocks rounded to suit their inputs from now on.
func (c *calibration) recordInputs(ctx context.Context, blocks []*graph.Block) error {
	c.rounders = map[*graph.Block]*graph.Rounder{}
	readers, pruned := map[*graph.Value][]*graph.Rounder{}, plans.Pruned(c.model)
	for _, b := range blocks {
		weights, _ := b.Kernel()
		c.rounders[b] = graph.NewRounder(b, slices.Contains(pruned, weights))
		readers[b.In[0]] = append(readers[b.In[0]], c.rounders[b])
	}
	return c.watch(ctx, "fitting the weights", calibrationSamples, alone{}, func(b *graph.Block, values []float32) {
		parallel.For(len(readers[b.Out]), func(i int, s *parallel.Scratch) { readers[b.Out][i].Record(values, nil, s) })
	})
}

// settle sets the ranges for the widths that the tensors have now, and rounds the weights to them.
func (c *calibration) settle() error {
	if err := c.setRanges(); err != nil {
		return err
	}
	deployment, err := c.plan.Deploy()
	if err != nil {
		return err
	}
	for _, b := range c.plan.Blocks {
		if r, ok := c.rounders[b]; ok {
			r.Round(c.plan.Target, deployment.Formats[b.In[0]], deployment.Formats[b.Out])
		}
	}
	return nil
}

// assess settles the model, and holds it against the float one.
func (c *calibration) assess(ctx context.Context) ([]*comparison, error) {
	if err := c.settle(); err != nil {
		return nil, err
	}
	return c.audit.compare(ctx, c.model)
}

// perAxis reports whether a quantized model wants a binary point for each channel
// of some tensor, which equalizing gives it.
func perAxis(m *layers.Model) bool {
	for _, l := range m.Quantization().Layers {
		if l.PerAxis {
			return true
		}
	}
	return false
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
