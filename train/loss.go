package train

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
)

// A lossKind is the form of one output's loss.
type lossKind int

const (
	squaredError lossKind = iota
	absoluteError
	huber
	crossEntropy       // of a softmax
	binaryCrossEntropy // of a sigmoid
)

// lossKinds goes by Keras's names and class names, in lower case without "_".
var lossKinds = map[string]lossKind{
	"mse": squaredError, "meansquarederror": squaredError,
	"mae": absoluteError, "meanabsoluteerror": absoluteError,
	"huber": huber, "huberloss": huber,
	"crossentropy": crossEntropy, "categoricalcrossentropy": crossEntropy, "sparsecategoricalcrossentropy": crossEntropy,
	"bce": binaryCrossEntropy, "binarycrossentropy": binaryCrossEntropy,
}

func parseLoss(name string) (lossKind, error) {
	kind, ok := lossKinds[strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))]
	if !ok {
		return 0, fmt.Errorf("unknown loss %q: want crossentropy, binary_crossentropy, mse, mae or huber", name)
	}
	return kind, nil
}

func (k lossKind) String() string {
	return [...]string{"mse", "mae", "huber", "crossentropy", "binary_crossentropy"}[k]
}

func (k lossKind) classifies() bool { return k >= crossEntropy }

// predict sets p to what the scores stand for: probabilities, or themselves.
func (k lossKind) predict(p, scores []float32) {
	switch k {
	case crossEntropy:
		graph.Normalize(p, scores)
	case binaryCrossEntropy:
		for i, x := range scores {
			p[i] = float32(1 / (1 + math.Exp(-float64(x))))
		}
	default:
		copy(p, scores)
	}
}

// row returns the loss of one row of scores, and sets grad to its gradient.
func (k lossKind) row(grad, scores, target []float32) float64 {
	sum, share := 0.0, 1/float32(len(scores))
	if k == crossEntropy {
		total, mass := graph.Normalize(grad, scores), float32(0)
		for i, t := range target {
			if t != 0 {
				sum, mass = sum+float64(t)*(total-float64(scores[i])), mass+t
			}
		}
		kernel.Combine(grad, mass, grad, -1, target)
		return sum
	}
	if k == squaredError {
		kernel.Combine(grad, 1, scores, -1, target)
		sum = float64(kernel.Dot(grad, grad))
		kernel.Scale(grad, 2*share, grad)
		return sum * float64(share)
	}
	k.predict(grad, scores)
	for i, x := range scores {
		miss := grad[i] - target[i]
		size := float32(math.Abs(float64(miss)))
		switch k {
		case binaryCrossEntropy:
			sum += float64(max(x, 0)-x*target[i]) + math.Log1p(math.Exp(-math.Abs(float64(x))))
		case absoluteError:
			sum, miss = sum+float64(size), miss/max(size, math.SmallestNonzeroFloat32)
		case huber:
			sum, miss = sum+float64(min(size, 1)*(size-min(size, 1)/2)), miss/max(size, 1)
		}
		grad[i] = miss * share
	}
	return sum * float64(share)
}

// classOf returns the class that a row of probabilities or targets chooses.
func classOf(row []float32) int {
	if len(row) == 1 && row[0] > 0.5 {
		return 1
	}
	return max(slices.Index(row, slices.Max(row)), 0)
}
