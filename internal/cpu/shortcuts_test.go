package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/graph"
)

// Inference takes no shortcuts and makes no chains.
func TestTrainingComputesWhatInferenceDoes(t *testing.T) {
	for name, build := range sketches {
		s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
		plan, x := s.plan(t, build), s.normal(inputSize)
		var results [2][]float32
		for i := range results {
			p, err := Compile(plan, Options{Batch: 1, Train: i == 1})
			if err != nil {
				t.Fatal(err)
			}
			copy(p.Inputs[0], x)
			p.Observe = func(b *graph.Block, values []float32) {
				if b.Out == plan.Outputs[0] {
					results[i] = append(results[i], values...)
				}
			}
			if err := p.Forward(1); err != nil || results[i] == nil {
				t.Fatalf("%s: observed no result, and %v", name, err)
			}
		}
		for i, want := range results[0] {
			got := results[1][i]
			if !(math.Abs(float64(got-want)) < 1e-4) { // sums go in other orders
				t.Fatalf("%s: element %d is %v in training, and else %v", name, i, got, want)
			}
		}
	}
}
