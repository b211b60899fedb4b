package train

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/internal/kernel"
)

// An Optimizer moves weights against their gradients. It is [Adam] or [SGD].
type Optimizer interface {
	// update takes step number t, from 1. The slots are its memory of these weights.
	update(w, grad []float32, slots [2][]float32, rate float64, t int)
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

func (a Adam) update(w, grad []float32, slots [2][]float32, rate float64, t int) {
	decay(w, rate*a.WeightDecay)
	beta1, beta2 := cmp.Or(a.Beta1, 0.9), cmp.Or(a.Beta2, 0.999)
	rate *= math.Sqrt(1-math.Pow(beta2, float64(t))) / (1 - math.Pow(beta1, float64(t)))
	kernel.Adam(w, grad, slots[0], slots[1], beta1, beta2, float32(rate), float32(cmp.Or(a.Epsilon, 1e-7)))
}

func (s SGD) update(w, grad []float32, slots [2][]float32, rate float64, _ int) {
	decay(w, rate*s.WeightDecay)
	velocity := slots[0]
	kernel.Combine(velocity, float32(s.Momentum), velocity, float32(-rate), grad)
	if s.Nesterov {
		kernel.Combine(w, 1, w, float32(-rate), grad)
		kernel.Combine(w, 1, w, float32(s.Momentum), velocity)
	} else {
		kernel.Add(w, w, velocity)
	}
}

func decay(w []float32, share float64) {
	if share != 0 {
		kernel.Combine(w, 1, w, float32(-share), w)
	}
}

// A Schedule returns the share of the learning rate to use when so much of the
// training, from 0 to 1, is done.
type Schedule func(done float64) float64

// Cosine falls from the whole rate to zero along half a cosine.
func Cosine(done float64) float64 { return (1 + math.Cos(math.Pi*done)) / 2 }

// Constant keeps the whole rate.
func Constant(float64) float64 { return 1 }
