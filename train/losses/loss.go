package losses

import "github.com/go-qat/qat/internal/kernel"

// A Batch is one output of a model for some samples, with their targets. The slices
// hold one sample after another.
type Batch struct {
	Samples int
	// Shape and TargetShape are those of one sample.
	Shape, TargetShape []int
	Outputs, Targets   []float32
	// Weights has one for each sample or one for each row, or is nil if all are 1.
	Weights []float32
	// Gradient is as long as Outputs, and is filled by the loss.
	Gradient []float32
}

// A Loss says how far outputs are from their targets.
type Loss interface {
	// Measure returns the weighted sum of the samples' losses, and sets b.Gradient to
	// its gradient by the outputs. It changes nothing else in b.
	Measure(b *Batch) (float64, error)
}

// A Func returns the loss of one sample, and sets gradient to that by its output.
type Func func(gradient, output, target []float32) float64

// Measure implements [Loss].
func (f Func) Measure(b *Batch) (sum float64, _ error) {
	clear(b.Gradient)
	for i := range b.Samples {
		weight, gradient := b.sampleWeight(i), b.sample(b.Gradient, i)
		sum += float64(weight) * f(gradient, b.sample(b.Outputs, i), b.sample(b.Targets, i))
		kernel.Scale(gradient, weight, gradient)
	}
	return sum, nil
}

// sample returns the part of values that belongs to sample i.
func (b *Batch) sample(values []float32, i int) []float32 {
	size := len(values) / b.Samples
	return values[i*size:][:size]
}

// sampleWeight returns the weight of sample i, or the mean of its rows' weights.
func (b *Batch) sampleWeight(i int) float32 {
	if b.Weights == nil {
		return 1
	}
	return mean(b.sample(b.Weights, i))
}

func (b *Batch) width() int { return b.Shape[len(b.Shape)-1] }

func mean(values []float32) float32 {
	sum := 0.0
	for _, v := range values {
		sum += float64(v)
	}
	return float32(sum / float64(len(values)))
}
