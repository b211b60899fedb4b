package losses

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// An overlap is 1 − I / (I + α FP + β FN + ε), where I sums output × target over
// some axes, FP what the output has beyond that, and FN what the target has. That is
// Tversky's loss, and with halves Dice's.
type overlap struct {
	alpha, beta, epsilon float64
	axes                 []int // as Keras counts them, the batch's first; nil for all
}

// reduce returns the shape of a batch's sums.
func (o overlap) reduce(shape []int) []int {
	reduced := slices.Clone(shape)
	for axis := range reduced {
		if o.axes == nil || slices.Contains(o.axes, axis) || slices.Contains(o.axes, axis-len(shape)) {
			reduced[axis] = 1
		}
	}
	return reduced
}

func (o overlap) Measure(b *Batch) (float64, error) {
	shape := append([]int{b.Samples}, b.Shape...)
	reduced := o.reduce(shape)
	spread := shapes.Stretch(reduced, shape)
	group := func(i int) int { return int(spread.From[i/spread.Run]) + i%spread.Run }

	// Sums that span the batch take its mean weight.
	n := shapes.Size(reduced)
	weight := func(g int) float64 {
		if b.Weights != nil && reduced[0] == 1 {
			return float64(mean(b.Weights))
		}
		return float64(b.sampleWeight(g / (n / reduced[0])))
	}
	both, union := make([]float64, n), make([]float64, n)
	for i, v := range b.Outputs {
		y, t, g := float64(v), float64(b.Targets[i]), group(i)
		both[g] += y * t
		union[g] += y*t + o.alpha*y*(1-t) + o.beta*t*(1-y)
	}
	sum, gains := 0.0, make([]float64, n)
	for g := range n {
		union[g] += o.epsilon
		share := weight(g) * float64(b.Samples) / float64(n)
		sum += share * (1 - both[g]/union[g])
		gains[g] = share / (union[g] * union[g])
	}
	for i, v := range b.Targets {
		t, g := float64(v), group(i)
		b.Gradient[i] = float32(gains[g] * (both[g]*(t+o.alpha*(1-t)-o.beta*t) - t*union[g]))
	}
	return sum, nil
}
