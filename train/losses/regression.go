package losses

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
)

// epsilon is Keras's, which keeps logarithms and quotients finite.
const epsilon = 1e-7

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func squaredError(grad, y, target []float32) float64 {
	share := 1 / float32(len(y))
	kernel.Combine(grad, 1, y, -1, target)
	sum := float64(kernel.Dot(grad, grad))
	kernel.Scale(grad, 2*share, grad)
	return sum * float64(share)
}

func absoluteError(y, target float64) (loss, slope float64) {
	return math.Abs(y - target), sign(y - target)
}

func percentageError(y, target float64) (loss, slope float64) {
	scale := 100 / max(math.Abs(target), epsilon)
	return scale * math.Abs(y-target), scale * sign(y-target)
}

func logarithmicError(y, target float64) (loss, slope float64) {
	miss := math.Log1p(max(y, epsilon)) - math.Log1p(max(target, epsilon))
	if y > epsilon {
		slope = 2 * miss / (1 + y)
	}
	return miss * miss, slope
}

func huber(delta float64) elementFunc {
	return func(y, target float64) (loss, slope float64) {
		slope = min(max(y-target, -delta), delta)
		return slope * (y - target - slope/2), slope
	}
}

func logCosh(y, target float64) (loss, slope float64) {
	miss := y - target
	return miss + softplus(-2*miss) - math.Ln2, math.Tanh(miss)
}

func poisson(y, target float64) (loss, slope float64) {
	return y - target*math.Log(y+epsilon), 1 - target/(y+epsilon)
}

// cosineSimilarity is minus the cosine of the angle between the row and its target.
func cosineSimilarity(grad, y, target []float32) float64 {
	norm := func(x []float32) float64 { return max(math.Sqrt(float64(kernel.Dot(x, x))), epsilon) }
	length, both := norm(y), norm(y)*norm(target)
	cosine := float64(kernel.Dot(y, target)) / both
	kernel.Combine(grad, float32(cosine/(length*length)), y, float32(-1/both), target)
	return -cosine
}
