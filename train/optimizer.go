package train

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/internal/kernel"
)

// An Optimizer moves weights against their gradients. [Adam] and [SGD] are two, and
// [NewOptimizer] makes the rest of Keras's. It must keep its state in the slots, so that
// checkpoints hold it.
type Optimizer interface {
	// Slots returns how many values it keeps for each element of a weight.
	Slots() int
	// Update takes a step for one weight. Calls come one at a time.
	Update(w *Update)
}

// An Update is one weight at one step.
type Update struct {
	Name  string
	Shape []int
	// Values are changed in place. Gradient may be too.
	Values, Gradient []float32
	// Slots are as long as Values, and start as zeros.
	Slots [][]float32
	Rate  float64
	// Step counts from 1.
	Step int
}

// Adam is Keras's Adam, and with WeightDecay its AdamW. Zero fields take its defaults.
type Adam struct {
	Beta1, Beta2, Epsilon float64
	WeightDecay           float64
}

// SGD is gradient descent with momentum, as in Keras.
type SGD struct {
	Momentum    float64
	Nesterov    bool
	WeightDecay float64
}

// isDivisible reports whether an optimizer treats each element by itself, so that threads
// may update pieces of a weight at once.
func isDivisible(o Optimizer) bool {
	switch o.(type) {
	case Adam, SGD, *elementRule:
		return true
	}
	return false
}

// Slots implements [Optimizer].
func (Adam) Slots() int { return 2 }

// Update implements [Optimizer].
func (a Adam) Update(w *Update) {
	decay(w, a.WeightDecay)
	beta1, beta2 := cmp.Or(a.Beta1, 0.9), cmp.Or(a.Beta2, 0.999)
	rate := w.Rate * (math.Sqrt(1-math.Pow(beta2, float64(w.Step))) / (1 - math.Pow(beta1, float64(w.Step))))
	epsilon := float32(cmp.Or(a.Epsilon, 1e-7))
	kernel.Adam(w.Values, w.Gradient, w.Slots[0], w.Slots[1], beta1, beta2, float32(rate), epsilon)
}

// Slots implements [Optimizer].
func (SGD) Slots() int { return 1 }

// Update implements [Optimizer].
func (s SGD) Update(w *Update) {
	decay(w, s.WeightDecay)
	velocity := w.Slots[0]
	kernel.Combine(velocity, float32(s.Momentum), velocity, float32(-w.Rate), w.Gradient)
	if s.Nesterov {
		kernel.Combine(w.Values, 1, w.Values, float32(-w.Rate), w.Gradient)
		kernel.Combine(w.Values, 1, w.Values, float32(s.Momentum), velocity)
	} else {
		kernel.Add(w.Values, w.Values, velocity)
	}
}

func decay(w *Update, weightDecay float64) {
	if weightDecay != 0 {
		kernel.Combine(w.Values, 1, w.Values, float32(-w.Rate*weightDecay), w.Values)
	}
}
