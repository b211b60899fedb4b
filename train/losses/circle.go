package losses

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/go-qat/qat/internal/kernel"
)

// A circle loss draws the embeddings of one class together, and others apart. It is
// the mean over the samples that have both kinds of partner in the batch.
type circle struct {
	gamma, margin float64
	withSelf      bool // a sample is its own partner
}

// pair returns the score of two embeddings at a cosine distance, and its slope.
func (c circle) pair(distance float64, alike bool) (score, slope float64) {
	if alike {
		return c.gamma * (distance*distance - c.margin*c.margin), 2 * c.gamma * distance
	}
	if distance >= 1+c.margin {
		return 0, 0
	}
	return c.gamma * (1 + c.margin - distance) * (1 - c.margin - distance), 2 * c.gamma * (distance - 1)
}

func (c circle) Measure(b *Batch) (float64, error) {
	if len(b.Targets) != b.Samples || len(b.Shape) != 1 {
		return 0, fmt.Errorf("want a vector and one class number for each sample, got shapes %v and %v",
			b.Shape, b.TargetShape)
	}
	clear(b.Gradient)
	sum, counted := 0.0, 0
	for i := range b.Samples {
		anchor := b.sample(b.Outputs, i)
		// The first of each list is for the others of its class, and the second for the rest.
		var partners [2][]int
		var scores, slopes [2][]float64
		for j := range b.Samples {
			alike, kind := b.Targets[i] == b.Targets[j], 1
			if i == j && !c.withSelf {
				continue
			} else if alike {
				kind = 0
			}
			distance := 1 - float64(kernel.Dot(anchor, b.sample(b.Outputs, j)))
			score, slope := c.pair(max(distance, 0), alike)
			if distance <= 0 {
				slope = 0
			}
			partners[kind] = append(partners[kind], j)
			scores[kind] = append(scores[kind], score)
			slopes[kind] = append(slopes[kind], slope)
		}
		if partners[0] == nil || partners[1] == nil {
			continue
		}
		totals := [2]float64{floats.LogSumExp(scores[0]), floats.LogSumExp(scores[1])}
		weight := float64(b.sampleWeight(i))
		sum, counted = sum+weight*softplus(totals[0]+totals[1]), counted+1
		for kind, total := range totals {
			for k, j := range partners[kind] {
				share := math.Exp(scores[kind][k] - total)
				gain := float32(-weight * sigmoid(totals[0]+totals[1]) * share * slopes[kind][k])
				kernel.Combine(b.sample(b.Gradient, i), 1, b.sample(b.Gradient, i), gain, b.sample(b.Outputs, j))
				kernel.Combine(b.sample(b.Gradient, j), 1, b.sample(b.Gradient, j), gain, anchor)
			}
		}
	}
	scale := float64(b.Samples) / float64(max(counted, 1))
	kernel.Scale(b.Gradient, float32(scale), b.Gradient)
	return sum * scale, nil
}
