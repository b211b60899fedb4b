package losses

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
)

// ctc is connectionist temporal classification: minus the logarithm of the chance that
// the steps, without repeats and blanks, spell the target. Class 0 is the blank, and pads the target.
type ctc struct{}

func (ctc) Measure(b *Batch) (float64, error) {
	if len(b.Shape) != 2 {
		return 0, fmt.Errorf("want an output of steps and classes, got shape %v", b.Shape)
	}
	for _, label := range b.Targets {
		if label != float32(int(label)) || label < 0 || int(label) >= b.width() {
			return 0, fmt.Errorf("want class numbers from 0 to %d, got %v", b.width()-1, label)
		}
	}
	sum, _ := Func(func(grad, logits, target []float32) float64 {
		return spell(grad, logits, target, b.width())
	}).Measure(b)
	if math.IsInf(sum, 1) {
		return 0, fmt.Errorf("a target is too long for %d steps", b.Shape[0])
	}
	return sum, nil
}

// spell measures one sample by the forward-backward algorithm. The states are the target's
// classes, with a blank before and after each.
func spell(grad, logits, target []float32, classes int) float64 {
	states := []int{0}
	for _, label := range target {
		if label != 0 {
			states = append(states, int(label), 0)
		}
	}
	totals := make([]float64, len(logits)/classes)
	for t := range totals {
		totals[t] = cpu.Softmax(grad[t*classes:], logits[t*classes:][:classes])
	}
	logProbability := func(t, class int) float64 { return float64(logits[t*classes+class]) - totals[t] }
	steps, last := len(totals), len(states)-1

	forward := pathProbabilities(states, steps, logProbability)
	reversed := slices.Clone(states)
	slices.Reverse(reversed)
	backward := pathProbabilities(reversed, steps, func(t, class int) float64 { return logProbability(steps-1-t, class) })
	total := forward[steps-1][last]
	if last > 0 {
		total = logAdd(total, forward[steps-1][last-1])
	}
	for t := range steps {
		for s, class := range states {
			through := forward[t][s] + backward[steps-1-t][last-s] - logProbability(t, class)
			grad[t*classes+class] -= float32(math.Exp(through - total))
		}
	}
	return -total
}

// pathProbabilities returns, for each step and state, the logarithm of the chance of all paths that end there.
func pathProbabilities(states []int, steps int, logProbability func(t, class int) float64) [][]float64 {
	before := slices.Repeat([]float64{math.Inf(-1)}, len(states))
	before[0] = 0
	all := make([][]float64, steps)
	for t := range all {
		all[t] = slices.Clone(before)
		for s, class := range states {
			if s > 0 {
				all[t][s] = logAdd(all[t][s], before[s-1])
			}
			if s > 1 && class != states[s-2] { // a blank between unlike classes may be left out
				all[t][s] = logAdd(all[t][s], before[s-2])
			}
			all[t][s] += logProbability(t, class)
		}
		before = all[t]
	}
	return all
}

// logAdd returns ln(e^a + e^b).
func logAdd(a, b float64) float64 {
	if math.IsInf(a, -1) {
		return b
	}
	return a + softplus(b-a)
}
