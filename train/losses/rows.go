package losses

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A rowFunc returns the loss of the outputs y of one row, and sets grad to its gradient.
type rowFunc func(grad, y, target []float32) float64

// A rowLoss measures each row by itself, in parts that threads share.
type rowLoss struct {
	row rowFunc
	// elementwise says that the loss is a mean over elements, so that rows may be joined.
	elementwise bool
	// smoothing of each target goes evenly to all classes: two if it is elementwise.
	smoothing float32

	batch  *Batch
	length int       // of a row, once joined
	sums   []float64 // of each part
	task   func(part int, s *parallel.Scratch)
}

const (
	// partElements is enough outputs to repay a thread's help.
	partElements = 1 << 12
	mostParts    = 64
)

func newRowLoss(row rowFunc, elementwise bool, smoothing float64) *rowLoss {
	l := &rowLoss{row: row, elementwise: elementwise, smoothing: float32(smoothing)}
	l.task = l.measurePart // bound once, so that a step allocates nothing
	return l
}

func (l *rowLoss) Measure(b *Batch) (sum float64, _ error) {
	l.batch, l.length = b, b.width()
	size := len(b.Outputs) / b.Samples
	if l.elementwise && len(b.Weights) <= b.Samples {
		for l.length < size && (l.length < partElements || size%l.length != 0) {
			l.length += b.width()
		}
	}
	parts := min(len(b.Outputs)/max(l.length, partElements)+1, mostParts)
	l.sums = append(l.sums[:0], make([]float64, parts)...)
	parallel.For(parts, l.task)
	for _, part := range l.sums {
		sum += part
	}
	return sum, nil
}

func (l *rowLoss) measurePart(part int, s *parallel.Scratch) {
	b, rows := l.batch, len(l.batch.Outputs)/l.length
	smoothed, classes := parallel.Borrow[float32](s, l.length), float32(l.length)
	if l.elementwise {
		classes = 2
	}
	sum := 0.0
	for row, end := parallel.Split(rows, len(l.sums), part); row < end; row++ {
		weight := 1 / float32(rows/b.Samples)
		if b.Weights != nil {
			weight *= b.Weights[row/(rows/len(b.Weights))]
		}
		lo, hi := row*l.length, (row+1)*l.length
		target, grad := b.Targets[lo:hi], b.Gradient[lo:hi]
		if l.smoothing != 0 {
			for i, t := range target {
				smoothed[i] = t + l.smoothing*(1/classes-t)
			}
			target = smoothed
		}
		sum += float64(weight) * l.row(grad, b.Outputs[lo:hi], target)
		kernel.Scale(grad, weight, grad)
	}
	l.sums[part] = sum
}

// An elementFunc returns the loss of one output y, and its slope there.
type elementFunc func(y, target float64) (loss, slope float64)

// row takes the mean over a row.
func (f elementFunc) row(grad, y, target []float32) (sum float64) {
	share := 1 / float64(len(y))
	for i, v := range y {
		loss, slope := f(float64(v), float64(target[i]))
		sum, grad[i] = sum+loss, float32(slope*share)
	}
	return sum * share
}
