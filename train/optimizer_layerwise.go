package train

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
)

// These optimizers of Keras's size each step by the whole weight.

func rootMeanSquare(x []float32) float64 {
	sum := 0.0
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return math.Sqrt(sum / float64(len(x)))
}

type lamb struct {
	moments
	weightDecay float64
}

func (lamb) Slots() int { return 2 }

func (l lamb) Update(w *Update) {
	decay(w, l.weightDecay)
	first, second := l.corrections(float64(w.Step))
	direction := w.Gradient
	for i, v := range w.Gradient {
		g := float64(v)
		mean, square := average(float64(w.Slots[0][i]), g, l.beta1), average(float64(w.Slots[1][i]), g*g, l.beta2)
		w.Slots[0][i], w.Slots[1][i] = float32(mean), float32(square)
		direction[i] = float32(mean / first / (math.Sqrt(square/second) + l.epsilon))
	}
	trust := 1.0
	size, length := rootMeanSquare(w.Values), rootMeanSquare(direction)
	if size > 0 && length > 0 {
		trust = size / length
	}
	kernel.Combine(w.Values, 1, w.Values, float32(-w.Rate*trust), direction)
}

type adafactor struct{ decay, floor, leastSize, clip, weightDecay float64 }

func newAdafactor(o layers.Optimizer, s settingsOf) Optimizer {
	return adafactor{
		decay:       s.number("beta_2_decay", -0.8),
		floor:       s.number("epsilon_1", 1e-30),
		leastSize:   s.number("epsilon_2", 1e-3),
		clip:        s.number("clip_threshold", 1),
		weightDecay: o.WeightDecay,
	}
}

// Slots gives it the mean square of each element, whose rows and columns it factors anew at each step.
func (adafactor) Slots() int { return 1 }

func (a adafactor) Update(w *Update) {
	decay(w, a.weightDecay)
	squares, keep := w.Slots[0], 1-math.Pow(float64(w.Step), a.decay)
	for i, g := range w.Gradient {
		squares[i] = float32(average(float64(squares[i]), float64(g)*float64(g)+a.floor, keep))
	}
	rows, columns := 1, len(squares)
	n := len(w.Shape)
	if n >= 2 {
		rows, columns = w.Shape[n-2], w.Shape[n-1]
	}
	direction := w.Gradient
	for at := 0; at < len(squares); at += rows * columns {
		byRow, byColumn, total := make([]float64, rows), make([]float64, columns), 0.0
		for i, v := range squares[at:][:rows*columns] {
			byRow[i/columns] += float64(v)
			byColumn[i%columns] += float64(v)
			total += float64(v)
		}
		for i := range rows * columns {
			direction[at+i] /= float32(math.Sqrt(byRow[i/columns] * byColumn[i%columns] / total))
		}
	}
	rate := min(w.Rate, 1/math.Sqrt(float64(w.Step))) * max(a.leastSize, rootMeanSquare(w.Values))
	kernel.Combine(w.Values, 1, w.Values, float32(-rate/max(1, rootMeanSquare(direction)/a.clip)), direction)
}
