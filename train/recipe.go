package train

import (
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

const (
	// plainShare of a distilled model's steps, the last and at most plainEpochs,
	// see their samples without shifts.
	plainShare, plainEpochs = 0.3, 2
	// deployedShare of a quantized model's steps, the last, run on the target's arithmetic.
	deployedShare = 0.1
	// statisticsBatches re-estimate the batch norms before they are folded.
	statisticsBatches = 32
	// stepRate is Adam's rate for the logarithms of the quantizers' steps.
	stepRate = 1e-2
	// A run that keeps the stored statistics has at least leastDeployed steps on the target's
	// arithmetic, and the whole stepRate only from longRun steps on.
	leastDeployed, longRun = 100, 1500
)

// A recipe holds the defaults that depend on how narrow a model is. The fewer its
// bits, the farther its weights have to go, and the more guidance they can use.
// docs/accuracy.md has what each part gains.
type recipe struct {
	rate        float64
	temperature float32 // divides the scores of teacher and student before they are compared
	hintWeight  float32
	// nearlyBytes says that an 8-bit teacher would be no better than the student, and
	// that beside labels even a float one adds nothing.
	nearlyBytes bool
}

var recipes = [...]recipe{
	1: {rate: 2e-3, temperature: 2.5, hintWeight: 4},
	2: {rate: 2e-3, temperature: 2.5, hintWeight: 4},
	3: {rate: 1.3e-3, temperature: 2.5, hintWeight: 4},
	4: {rate: 6e-4, temperature: 2.5},
	5: {rate: 3e-4, temperature: 1},
	6: {rate: 2e-4, temperature: 1},
	7: {rate: 1e-4, temperature: 1, nearlyBytes: true},
	8: {rate: 1e-4, temperature: 1, nearlyBytes: true},
}

// recipeFor goes by the narrowest tensor or kernel of a quantized model.
func recipeFor(m *layers.Model) recipe {
	bits := 8
	for _, b := range plans.Of(m).Blocks {
		if bits = min(bits, b.Output.Bits); b.Weights != nil {
			bits = min(bits, b.Weights.Bits)
		}
	}
	return recipes[bits]
}

func defaultRate(m *layers.Model) float64 {
	const fromScratch = 1e-3
	if plans.Of(m).Target == nil {
		return fromScratch
	} else if Untrained(m) {
		return max(recipeFor(m).rate, fromScratch)
	}
	return recipeFor(m).rate
}
