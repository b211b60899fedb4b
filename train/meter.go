package train

import (
	"cmp"

	"github.com/go-qat/qat/internal/kernel"
)

// A meter measures an objective's loss on a batch, in parts that threads share.
type meter struct {
	kind   lossKind
	weight float32 // of a row
	// A sample has so many rows, each of this length. Any will do for a loss that is
	// a mean over elements.
	rows, length int

	grad, scores, wanted, weights []float32
	sums                          []float64 // of each part
	task                          func(part int, s *kernel.Scratch)
}

// partElements is enough scores to repay a thread's help.
const partElements = 1 << 12

func newMeter(o objective) *meter {
	m := &meter{kind: o.kind, length: o.width}
	for o.kind != crossEntropy && m.length < partElements && m.length < o.Size() {
		for m.length += o.width; o.Size()%m.length != 0; {
			m.length += o.width
		}
	}
	m.rows = o.Size() / m.length
	m.weight, m.task = float32(cmp.Or(o.saved.Weight, 1))/float32(m.rows), m.measurePart
	return m
}

// measure returns the sum of the samples' losses and sets grad to its gradient.
// Each sample's loss is the mean of its rows', times its weight if there are any.
func (m *meter) measure(grad, scores, targets, weights []float32) (sum float64) {
	const mostParts = 64
	m.grad, m.scores, m.wanted, m.weights = grad, scores, targets, weights
	m.sums = append(m.sums[:0], make([]float64, min(len(scores)/max(m.length, partElements)+1, mostParts))...)
	kernel.Parallel(len(m.sums), m.task)
	for _, part := range m.sums {
		sum += part
	}
	return sum
}

func (m *meter) measurePart(part int, _ *kernel.Scratch) {
	sum := 0.0
	for row, end := kernel.Split(len(m.scores)/m.length, len(m.sums), part); row < end; row++ {
		weight, lo, hi := m.weight, row*m.length, (row+1)*m.length
		if m.weights != nil {
			weight *= m.weights[row/m.rows]
		}
		sum += float64(weight) * m.kind.row(m.grad[lo:hi], m.scores[lo:hi], m.wanted[lo:hi])
		kernel.Scale(m.grad[lo:hi], weight, m.grad[lo:hi])
	}
	m.sums[part] = sum
}
