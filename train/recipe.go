package train

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

const (
	// The last plainShare of a distilled model's steps, at most plainEpochs, see samples without shifts.
	plainShare, plainEpochs = 0.3, 2
	// deployedShare of a quantized model's steps, the last, run on the target's arithmetic.
	deployedShare = 0.1
	// statisticsBatches re-estimate the batch norms before they are folded.
	statisticsBatches = 32
	// stepRate is Adam's rate for the logarithms of the quantizers' steps.
	stepRate = 1e-2
	// A run that keeps the stored statistics takes at least leastDeployed steps on the target's
	// arithmetic. Its stepRate is reduced in proportion if it has fewer than longRun steps.
	leastDeployed, longRun = 100, 400
)

// A recipe holds the defaults that depend on how narrow a model is. The fewer its
// bits, the farther its weights have to go, and the more guidance they can use.
// docs/accuracy.md has what each part gains.
type recipe struct {
	rate        float64
	temperature float32 // divides the scores of teacher and student before they are compared
	hintWeight  float32
	// nearlyEightBits says that the student has about 8 bits. An 8-bit teacher would then be no better
	// than it, and even a float teacher adds nothing to labels.
	nearlyEightBits bool
}

var recipes = [...]recipe{
	1: {rate: 2e-3, temperature: 2.5, hintWeight: 4},
	2: {rate: 2e-3, temperature: 2.5, hintWeight: 4},
	3: {rate: 1.3e-3, temperature: 2.5, hintWeight: 4},
	4: {rate: 6e-4, temperature: 2.5},
	5: {rate: 3e-4, temperature: 1},
	6: {rate: 2e-4, temperature: 1},
	7: {rate: 1e-4, temperature: 1, nearlyEightBits: true},
	8: {rate: 1e-4, temperature: 1, nearlyEightBits: true},
}

// recipeFor goes by the narrowest tensor or kernel of a quantized model.
func recipeFor(m *layers.Model) recipe { return recipes[narrowestBits(plans.Of(m))] }

// narrowestBits returns the width of the narrowest tensor or kernel of a quantized plan, and at most 8.
func narrowestBits(plan *graph.Plan) int {
	bits := 8
	for _, b := range plan.Blocks {
		bits = min(bits, b.Output.Bits)
		if b.Weights != nil {
			bits = min(bits, b.Weights.Bits)
		}
	}
	return bits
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
