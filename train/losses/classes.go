package losses

import (
	"math"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/kernel"
)

// softmaxCrossEntropy is the cross entropy of the softmax of logits.
func softmaxCrossEntropy(grad, logits, target []float32) (loss float64) {
	total, mass := cpu.Softmax(grad, logits), float32(0)
	const run = 64 // most runs of a wide row are all zeros, which one product shows
	for first := 0; first < len(target); first += run {
		some := target[first:min(first+run, len(target))]
		if len(some) == run && kernel.Dot(some, some) == 0 {
			continue
		}
		for i, t := range some {
			if t != 0 {
				loss, mass = loss+float64(t)*(total-float64(logits[first+i])), mass+t
			}
		}
	}
	kernel.Combine(grad, mass, grad, -1, target)
	return loss
}

// sigmoidCrossEntropy is the binary cross entropy of the sigmoid of a logit.
func sigmoidCrossEntropy(logit, target float64) (loss, slope float64) {
	return softplus(logit) - logit*target, sigmoid(logit) - target
}

// clip keeps a probability away from 0 and 1. Its slope is 0 where it does so.
func clip(p float64) (clipped, slope float64) {
	const top = float64(float32(1 - epsilon))
	if p < epsilon || p > top {
		return min(max(p, epsilon), top), 0
	}
	return p, 1
}

// focusing returns miss to the power of gamma, and its slope.
func focusing(miss, gamma float64) (factor, slope float64) {
	if gamma == 0 {
		return 1, 0
	}
	if miss <= 0 {
		return 0, 0
	}
	factor = math.Pow(miss, gamma)
	return factor, gamma * factor / miss
}

// categoricalFocal is −Σ α (1 − p)^γ target ln p, where p is the row divided by its
// sum. Alpha has one value, or one for each class. With α = 1 and γ = 0 it is the cross entropy.
func categoricalFocal(alpha []float64, gamma float64) rowFunc {
	return func(grad, y, target []float32) (loss float64) {
		total := max(float64(mean(y))*float64(len(y)), math.SmallestNonzeroFloat32)
		shared := 0.0 // of the gradient, through the sum
		for i, t := range target {
			grad[i] = 0
			if t == 0 {
				continue
			}
			p, inside := clip(float64(y[i]) / total)
			factor, factorSlope := focusing(1-p, gamma)
			weight := alpha[i%len(alpha)] * float64(t)
			loss -= weight * factor * math.Log(p)
			slope := inside * weight * (factorSlope*math.Log(p) - factor/p) / total
			grad[i], shared = float32(slope), shared+slope*p
		}
		for i := range grad {
			grad[i] -= float32(shared)
		}
		return loss
	}
}

// binaryFocal is the binary cross entropy of a probability, times the chance of the wrong answer
// to the power of gamma, and times the weight of the target's class.
func binaryFocal(negative, positive, gamma float64) elementFunc {
	return func(y, target float64) (loss, slope float64) {
		p, inside := clip(y)
		entropy := -target*math.Log(p) - (1-target)*math.Log1p(-p)
		factor, factorSlope := focusing(target*(1-y)+(1-target)*y, gamma)
		weight := target*positive + (1-target)*negative
		slope = factor*inside*(p-target)/(p*(1-p)) + factorSlope*(1-2*target)*entropy
		return weight * factor * entropy, weight * slope
	}
}

func klDivergence(grad, y, target []float32) (loss float64) {
	for i, v := range y {
		p, t := min(max(float64(v), epsilon), 1), min(max(float64(target[i]), epsilon), 1)
		loss, grad[i] = loss+t*math.Log(t/p), 0
		if p == float64(v) {
			grad[i] = float32(-t / p)
		}
	}
	return loss
}

// generalizedCrossEntropy is (1 − p^q) / q of the probability of the right class.
func generalizedCrossEntropy(q float64) rowFunc {
	return func(grad, y, target []float32) float64 {
		p := float64(kernel.Dot(y, target))
		kernel.Scale(grad, float32(-math.Pow(max(p, 0x1p-60), q-1)), target)
		return (1 - math.Pow(p, q)) / q
	}
}

// hinge takes a target of 0 for −1.
func hinge(y, target float64) (loss, slope float64) {
	if target == 0 {
		target = -1
	}
	if target*y >= 1 {
		return 0, 0
	}
	return 1 - target*y, -target
}

func squaredHinge(y, target float64) (loss, slope float64) {
	loss, slope = hinge(y, target)
	return loss * loss, 2 * loss * slope
}

func categoricalHinge(grad, y, target []float32) float64 {
	rival := 0
	for i, v := range y {
		if (1-target[i])*v > (1-target[rival])*y[rival] {
			rival = i
		}
	}
	loss := 1 + (1-target[rival])*y[rival] - kernel.Dot(y, target)
	if loss <= 0 {
		clear(grad)
		return 0
	}
	kernel.Scale(grad, -1, target)
	grad[rival] += 1 - target[rival]
	return float64(loss)
}
