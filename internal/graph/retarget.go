package graph

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

// twins returns, for each block, the one of another plan of the same graph that
// computes the same tensor.
func (p *Plan) twins(other *Plan) map[*Block]*Block {
	named := map[string]*Block{}
	for _, b := range other.Blocks {
		named[b.Out.Name] = b
	}
	twins := map[*Block]*Block{}
	for _, b := range p.Blocks {
		twins[b] = named[b.Out.Name]
	}
	return twins
}

// KeepWidths gives each tensor that may have either of two widths the one that it
// has in another plan of the same graph.
func (p *Plan) KeepWidths(trained *Plan) {
	wide := map[*quantizers.OutputQuantizer]int{}
	for b, twin := range p.twins(trained) {
		if twin.Output.Bits == b.OtherBits && twin.OtherBits != 0 {
			b.Output.Bits = b.OtherBits
		} else if twin.Output.Bits == WideBits && twin.MayWiden && b.MayWiden {
			wide[b.Output] = WideBits
		}
	}
	p.SetWidths(wide)
}

// KeepWeightSteps gives each kernel the steps that it has in a calibrated plan of
// the same graph and weights, if it has the same width there. A kernel that
// was narrower there keeps its rounded values.
func (p *Plan) KeepWeightSteps(trained *Plan) error {
	before, err := trained.Deploy()
	if err != nil {
		return err
	}
	twins, uses := p.twins(trained), p.uses()
	for _, b := range p.Blocks {
		old := twins[b].Weights
		if old == nil {
			continue
		}
		weights, _ := b.Kernel()
		if old.Bits < b.Weights.Bits && uses[weights] == 1 {
			b.keepValues(deployed{twins[b], trained.Target, before}, uses)
		}
		if old.Steps == nil || old.Bits != b.Weights.Bits {
			continue
		}
		steps := slices.Clone(old.Steps)
		old.StepsFor(steps, weights.Data)
		b.Weights.Steps = steps

		// A weight that was clipped must not reach a code that only the new quantizer has.
		oldLeast, top := old.Limits()
		least, _ := b.Weights.Limits()
		if least < oldLeast && uses[weights] == 1 {
			for i, w := range weights.Data {
				limit := float32(top) * steps[i%len(steps)]
				weights.Data[i] = min(max(w, -limit), limit)
			}
		}
	}
	return nil
}

// keepValues sets a kernel and its bias to the values that a narrower twin is deployed with, and
// its steps to whole fractions of the twin's. The model has learned those values, and not
// the float weights behind them, which more bits would bring out.
func (b *Block) keepValues(twin deployed, uses map[*Param]int) {
	fold := twin.fold()
	weights, _ := b.Kernel()
	for i, code := range fold.Codes(new(parallel.Scratch)) {
		weights.Data[i] = float32(code) * fold.Steps[i%len(fold.Steps)]
	}
	offset, _ := b.offset()
	if b.Folds() && offset != nil && uses[offset] == 1 {
		for c, channel := range fold.Channels {
			b.moveOffset(c, float64(fold.Bias[c])*float64(twin.in().Scale)*channel.Step())
		}
	}
	if b.Weights.Bits == 8 {
		return // its steps follow the weights
	}
	least, _ := fold.Limits()
	_, top := b.Weights.Limits()
	b.Weights.Steps = make([]float32, len(fold.Steps))
	for c, step := range fold.Steps {
		b.Weights.Steps[c] = max(step, -step) / float32(top/-least)
	}
}

// KeepRanges gives each tensor the levels that it has in a calibrated plan of the
// same graph and weights, if it has the same width there. If that leaves nothing
// to calibrate, it also makes up for how the two targets round.
func (p *Plan) KeepRanges(trained *Plan) error {
	before, err := trained.Deploy()
	if err != nil {
		return err
	}
	twins := p.twins(trained)
	ranges := map[*quantizers.OutputQuantizer]*recorders.Histogram{}
	for _, b := range p.Blocks {
		b.StateReach, b.StartReach = twins[b].StateReach, twins[b].StartReach
		b.Limit = twins[b].Limit
		if ranges[b.Output] == nil {
			ranges[b.Output] = new(recorders.Histogram)
		}
		if b.Op.Role() != Preserving {
			f := before.Formats[twins[b].Out]
			ranges[b.Output].Record([]float32{f.Dequantize(f.Min), f.Dequantize(f.Max), f.Scale})
		}
	}
	for _, b := range p.Blocks {
		q, old := b.Output, twins[b].Output
		if q.Fixed && !b.IsInput() || q.Indices > 0 || q.Bits != old.Bits || ranges[q] == nil {
			continue
		}
		grid := old.Format(trained.Target)
		grid.Scale = before.Formats[twins[b].Out].Scale
		keepGrid(q, grid, ranges[q], p.Target, trained.Target)
		delete(ranges, q)
	}
	if !p.Calibrated() {
		return nil
	}
	after, err := p.Deploy()
	if err != nil {
		return err
	}
	uses := p.uses()
	for _, b := range p.Blocks {
		matchThresholds(deployed{b, p.Target, after}, deployed{twins[b], trained.Target, before}, uses)
	}
	return p.Settle()
}

// keepGrid gives q a grid of the old target, or the nearest that t has. The
// histogram holds the ends of the range that was in use.
func keepGrid(
	q *quantizers.OutputQuantizer, grid quantizers.Format, ends *recorders.Histogram, t, old quantizers.Target,
) {
	q.Step, q.Below = grid.Scale, grid.Zero-grid.Min
	f := q.Format(t)
	zeroMoved := f.Zero-f.Min != q.Below
	losesSign := !q.Fixed && t.Rules().SignedBytes && q.Below == 0
	switch {
	case q.Fixed && t.Rules().CameraInputs && !old.Rules().CameraInputs:
		q.Calibrate(t, ends)
	case zeroMoved, q.Bits == 8 && (!sameScale(f, grid) || losesSign):
		// A byte has levels to spare, so it clips nothing. Narrower codes take the nearest step.
		q.CalibratePercentile(t, ends, 0)
	}
}

// sameScale reports whether two scales differ by no more than a target adjusts that of a sum.
func sameScale(a, b quantizers.Format) bool { return math.Abs(float64(a.Scale/b.Scale)-1) < 0x1p-8 }
