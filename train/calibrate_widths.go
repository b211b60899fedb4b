package train

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

const (
	// Once tensors are widened, a part is brought to this shortfall, so that it is sound on other
	// samples too. A classifier's is lower, since its few changed answers say little.
	partGoal, classifierGoal = 0.75, 0.3
	// A part that 16 bits throughout do not mend may keep so many times the error that they leave,
	// which is from the weights. That of narrower weights varies much with how they happen to round.
	byteSlack, narrowSlack = math.Sqrt2, 3
	// If at most mostPruned tensors are widened, each is tried at 8 bits again.
	mostPruned = 12
)

// A widening finds the fewest tensors that need 16 bits.
type widening struct {
	*calibration
	goals [][]float64 // for the shortfall of each part of each output
}

// run takes the results of a model that is settled with all its free tensors at 8 bits, and returns
// those with the widths that it chooses.
func (w *widening) run(ctx context.Context, narrow []*comparison) ([]*comparison, error) {
	wide, err := w.try(ctx, w.free)
	if err != nil {
		return nil, err
	}
	w.setGoals(narrow, wide)
	if err := w.widen(nil); err != nil || w.suffices(narrow) {
		return narrow, err
	}
	noise, err := w.noise(ctx, narrow)
	if err != nil {
		return nil, err
	}
	chosen, err := w.search(ctx, w.rank(noise))
	if err != nil {
		return nil, err
	}
	return w.try(ctx, chosen)
}

// widen gives these tensors 16 bits and the other free ones 8, and settles the model.
func (w *widening) widen(chosen []*quantizers.OutputQuantizer) error {
	widths := map[*quantizers.OutputQuantizer]int{}
	for _, q := range w.free {
		widths[q] = 8
	}
	for _, q := range chosen {
		widths[q] = graph.WideBits
	}
	w.plan.SetWidths(widths)
	return w.settle()
}

func (w *widening) try(ctx context.Context, chosen []*quantizers.OutputQuantizer) ([]*comparison, error) {
	if err := w.widen(chosen); err != nil {
		return nil, err
	}
	return w.audit.compare(ctx, w.model)
}

// setGoals takes the results with no free tensor widened, and with all.
func (w *widening) setGoals(narrow, wide []*comparison) {
	for i, c := range wide {
		goal := partGoal
		if c.classifies() {
			goal = classifierGoal
		}
		if narrow[i].fidelity().Shortfall() <= w.allowance() {
			goal = 1
		}
		goal *= w.allowance()
		goals := c.shortfalls()
		for part, least := range goals {
			switch {
			case narrowestBits(w.plan) < 8:
				goals[part] = max(goal, narrowSlack*least)
			case least < 1: // it can be sound, so it must
				goals[part] = max(goal, min(byteSlack*least, (least+1)/2))
			default:
				goals[part] = byteSlack * least
			}
		}
		w.goals = append(w.goals, goals)
	}
}

func (w *widening) suffices(results []*comparison) bool {
	for i, c := range results {
		for part, shortfall := range c.shortfalls() {
			if shortfall > w.goals[i][part] {
				return false
			}
		}
	}
	return true
}

// rank orders the free tensors by the noise that they bring to the outputs, for what they cost.
func (w *widening) rank(noise map[*quantizers.OutputQuantizer]float64) []*quantizers.OutputQuantizer {
	sizes := map[*quantizers.OutputQuantizer]float64{}
	for _, b := range w.plan.Blocks {
		sizes[b.Output] = max(sizes[b.Output], float64(b.Out.Size()))
	}
	worth := func(q *quantizers.OutputQuantizer) float64 { return noise[q] / math.Sqrt(sizes[q]) }
	return slices.SortedStableFunc(slices.Values(w.free), func(a, b *quantizers.OutputQuantizer) int {
		return cmp.Compare(worth(b), worth(a))
	})
}

// search returns the shortest start of the ranking that suffices, less any that can be spared.
func (w *widening) search(
	ctx context.Context, ranked []*quantizers.OutputQuantizer,
) (chosen []*quantizers.OutputQuantizer, err error) {
	halvings := int(math.Ceil(math.Log2(float64(len(ranked)))))
	advance := tracker(ctx, "choosing widths", halvings+mostPruned)
	suffices := func(some []*quantizers.OutputQuantizer) bool {
		var results []*comparison
		if err == nil {
			results, err = w.try(ctx, some)
			advance(1)
		}
		return err == nil && w.suffices(results)
	}
	// Of many tensors, a few more or less are not worth another trial.
	tooFew, enough := 0, len(ranked)
	for enough-tooFew > max(enough/16, 1) {
		middle := (tooFew + enough) / 2
		if suffices(ranked[:middle]) {
			enough = middle
		} else {
			tooFew = middle
		}
	}
	chosen = ranked[:enough]
	if enough > mostPruned {
		return chosen, err
	}
	for _, q := range slices.Backward(ranked[:enough-1]) {
		at := slices.Index(chosen, q)
		others := slices.Concat(chosen[:at], chosen[at+1:])
		if suffices(others) {
			chosen = others
		}
	}
	return chosen, err
}
