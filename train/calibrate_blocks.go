package train

import (
	"context"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

// Fitting block by block keeps each live tensor of all its samples, which are so few that the
// largest has at most fittedElements.
const fittedElements = 1 << 25

// A pair holds a tensor for all samples, as the float model computes it and as the quantized one does.
type pair struct{ ideal, actual []float32 }

// fitBlocks rounds each kernel anew, in the order that they run, to make up for the errors of those
// before it as well as its own. It undoes that unless the outputs come nearer to float than before.
func (c *calibration) fitBlocks(ctx context.Context, before []*comparison) error {
	kept := takeSnapshot(c.model)
	if err := c.fitEachBlock(ctx); err != nil {
		return err
	}
	after, err := c.audit.compare(ctx, c.model)
	if err == nil && totalShortfall(after) >= totalShortfall(before) {
		kept.restore(c.model)
	}
	return err
}

func (c *calibration) fitEachBlock(ctx context.Context) error {
	d, err := c.plan.Deploy()
	if err != nil {
		return err
	}
	largest, lastReader := 1, map[*graph.Value]*graph.Block{}
	for _, b := range c.plan.Blocks {
		largest = max(largest, b.Out.Size())
		for _, v := range b.In {
			lastReader[v] = b
		}
	}
	indices := draw(c.source.Len(), min(affordable(c.plan, calibrationSamples), max(fittedElements/largest, 1)))
	fields, _ := c.source.Fields()
	inputs, live := data.Buffers(fields, len(indices)), map[*graph.Value]pair{}
	if err := newBatch(data.Unlabelled(c.source), inputs, len(indices)).read(indices, nil, 0); err != nil {
		return err
	}
	for i, v := range c.plan.Inputs {
		live[v] = pair{inputs[i], inputs[i]}
	}

	advance := tracker(ctx, "fitting block by block", len(c.plan.Blocks))
	for _, b := range c.plan.Blocks {
		if err := ctx.Err(); err != nil {
			return err
		}
		if live[b.Out], err = c.fitBlock(b, live, d); err != nil {
			return err
		}
		for _, v := range b.In {
			if lastReader[v] == b {
				delete(live, v)
			}
		}
		advance(1)
	}
	return nil
}

// fitBlock rounds the block's kernel, if calibration may, and returns its result.
func (c *calibration) fitBlock(b *graph.Block, live map[*graph.Value]pair, d *graph.Deployment) (y pair, err error) {
	var ideal, actual [][]float32
	for _, v := range b.In {
		ideal, actual = append(ideal, live[v].ideal), append(actual, live[v].actual)
	}
	r := c.rounders[b]
	if r != nil {
		r = r.Restore()
	}
	if y.ideal, err = runBlock(b, ideal); err != nil {
		return y, err
	}
	if r != nil {
		var s parallel.Scratch
		for at, n := 0, c.plan.BatchFor(64)*b.In[0].Size(); at < len(actual[0]); at += n {
			end := min(at+n, len(actual[0]))
			s.Reset()
			r.Record(actual[0][at:end], ideal[0][at:end], &s)
		}
		r.Round(c.plan.Target, d.Formats[b.In[0]], d.Formats[b.Out])
	}
	b.WithDeployedWeights(c.plan.Target, d.Formats[b.In[0]], d.Formats[b.Out], func() {
		y.actual, err = runBlock(b, actual)
	})
	if b.Op.Role() != graph.Preserving {
		roundTo(d.Formats[b.Out], y.actual)
	}
	return y, err
}

// runBlock computes one block in float.
func runBlock(b *graph.Block, operands [][]float32) ([]float32, error) {
	detached := b.Detached()
	plan := &graph.Plan{Inputs: detached.In, Outputs: []*graph.Value{b.Out}, Blocks: []*graph.Block{detached}}
	var inputs []data.Field
	for _, v := range b.In {
		inputs = append(inputs, data.Field{Shape: v.Shape})
	}
	y, err := cpu.Predict(plan, tensors(operands, inputs, len(operands[0])/b.In[0].Size())...)
	if err != nil {
		return nil, err
	}
	return y[0].(*tensor.Dense).Float32s(), nil
}

// roundTo moves each value to the nearest that a format has.
func roundTo(f quantizers.Format, values []float32) {
	lo, hi, perStep := float64(f.Min-f.Zero), float64(f.Max-f.Zero), 1/float64(f.Scale)
	chunks := slices.Collect(slices.Chunk(values, 1<<16))
	parallel.For(len(chunks), func(chunk int, _ *parallel.Scratch) {
		for i, v := range chunks[chunk] {
			chunks[chunk][i] = f.Scale * float32(min(max(math.RoundToEven(float64(v)*perStep), lo), hi))
		}
	})
}
