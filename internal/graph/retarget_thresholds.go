package graph

import (
	"math"
	"slices"
	"sort"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// Where weights and outputs are narrow, an output code spans only a few accumulators.
// Targets round at thresholds that are up to one accumulator apart, and a model
// that was trained on one set of them can lose a third of its accuracy on another.

// A deployed is a block with its target and its plan's formats.
type deployed struct {
	*Block
	target quantizers.Target
	*Deployment
}

func (d deployed) in() quantizers.Format  { return d.Formats[d.In[0]] }
func (d deployed) out() quantizers.Format { return d.Formats[d.Out] }

func (d deployed) fold() *Fold {
	f := NewFold(d.Block)
	if d.Folds() {
		f.Deploy(d.target, d.in(), d.out())
	} else {
		f.Free() // a recurrent kernel, whose steps no target adjusts
	}
	return f
}

// level returns the output's code, less its zero point, for an accumulator with its bias.
func level(c quantizers.Channel, accumulator int64, out quantizers.Format) int32 {
	return out.Saturate(c.Rescale.Apply(int64(c.Factor)*accumulator)) - out.Zero
}

// A point is a sum of products, and the level that it must give.
type point struct {
	sum   int64
	level int32
}

// thresholds returns the sums on both sides of each change of a channel's output.
func thresholds(c quantizers.Channel, bias int64, out quantizers.Format) (points []point) {
	const reach = 1 << 23 // times a factor it fits an accumulator
	for wanted := out.Min - out.Zero + 1; wanted <= out.Max-out.Zero; wanted++ {
		reaches := func(i int) bool { return level(c, int64(i-reach), out) >= wanted }
		first := int64(sort.Search(2*reach, reaches) - reach)
		below, above := point{first - 1 - bias, level(c, first-1, out)}, point{first - bias, level(c, first, out)}
		points = append(points, below, above)
	}
	return points
}

// misses returns how many levels a channel is off, over all the points.
func misses(points []point, c quantizers.Channel, bias int64, out quantizers.Format) (total int32) {
	for _, p := range points {
		miss := level(c, p.sum+bias, out) - p.level
		total += max(miss, -miss)
	}
	return total
}

// An adjustment is a factor for one channel's weights, and the bias to go with it.
type adjustment struct {
	factor float32
	bias   int64
	misses int32
}

// matchThresholds moves each channel's gain and bias, by about one accumulator, so
// that its output changes at the same sums of products as its twin's, or as many
// of them as can be. The weights' codes stay. Shared weights are left alone.
func matchThresholds(b, twin deployed, uses map[*Param]int) {
	if b.Op.Role() != Weighted || b.Weights.Bits == 8 || b.Output.Bits >= 8 {
		return
	}
	weights, _ := b.Kernel()
	offset, _ := b.offset()
	if uses[weights] > 1 || !sameScale(b.in(), twin.in()) || !sameScale(b.out(), twin.out()) {
		return
	}
	shifts := []int64{0}
	if offset != nil && uses[offset] == 1 {
		shifts = []int64{0, -1, 1, -2, 2}
	}

	old, scratch := twin.fold(), new(parallel.Scratch)
	if !slices.Equal(old.Codes(scratch), b.fold().Codes(scratch)) {
		return
	}
	points, best := make([][]point, len(old.Bias)), make([]adjustment, len(old.Bias))
	for c, channel := range old.Channels {
		points[c], best[c].misses = thresholds(channel, old.Bias[c], twin.out()), math.MaxInt32
	}
	values, steps := slices.Clone(weights.Data), slices.Clone(b.Weights.Steps)
	factors := make([]float32, len(best))
	scaled := func() *Fold {
		for i, v := range values {
			weights.Data[i] = v * factors[i%len(factors)]
		}
		for c, step := range steps {
			b.Weights.Steps[c] = step * factors[c]
		}
		return b.fold()
	}
	// The largest factors move the farthest threshold by one accumulator.
	for _, eighths := range []float64{0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 7, -7, 8, -8} {
		for c, channel := range old.Channels {
			multiplier := float64(channel.Factor) * channel.Rescale.Real()
			factors[c] = float32(1 + eighths/8*min(multiplier/float64(twin.out().Reach()), 0.25))
		}
		fold := scaled()
		for c, channel := range fold.Channels {
			for _, shift := range shifts {
				bias := fold.Bias[c] + shift
				held := shift == 0 || b.target.Rules().Bias(float64(bias), b.in()) == bias
				n := misses(points[c], channel, bias, b.out())
				if held && n < best[c].misses {
					best[c] = adjustment{factors[c], bias, n}
				}
			}
		}
		if b.Weights.PerTensor || !slices.ContainsFunc(best, func(a adjustment) bool { return a.misses > 0 }) {
			break
		}
	}

	for c, a := range best {
		factors[c] = a.factor
	}
	fold := scaled()
	for c, a := range best {
		if a.bias != fold.Bias[c] && len(shifts) > 1 {
			b.moveOffset(c, float64(a.bias)*float64(b.in().Scale)*fold.Channels[c].Step())
		}
	}
}

// moveOffset changes the parameter that offsets a channel, so that the folded offset is the wanted one.
func (b *Block) moveOffset(c int, wanted float64) {
	offset, sign := b.offset()
	gain, now := b.Affine(c)
	if gain != 0 {
		offset.Data[c] += sign * float32((wanted-now)/gain)
	}
}
