package train_test

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A new model answers within ±1, and the targets are far beyond that, on either side.
func TestANewModelOutgrowsItsFirstRanges(t *testing.T) {
	const samples, features = 2000, 8
	for _, mean := range []float32{-20, 20} {
		rng := rand.New(rand.NewPCG(1, 1))
		x, y := make([]float32, samples*features), make([]float32, samples)
		for i := range x {
			x[i] = float32(rng.NormFloat64())
		}
		for i := range y {
			y[i] = mean + 5*x[i*features]
		}
		rows := func(values []float32) []tensor.Tensor {
			return []tensor.Tensor{tensor.New(tensor.WithShape(samples, len(values)/samples), tensor.WithBacking(values))}
		}
		set := &data.Set{Train: ok(data.FromTensors(rows(x), rows(y)))}
		float := ok(layers.Sequential(layers.Input(features), &layers.Dense{Units: 64, Activation: "relu"}, &layers.Dense{Units: 1}))
		var errors []float64
		for _, m := range []*layers.Model{ok(layers.Quantize(float, quantizers.Config{})), float} {
			ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 4, BatchSize: 32, LearningRate: 0.005, Loss: "mse"}))
			errors = append(errors, ok(train.Evaluate(t.Context(), m, set.Train))["mse"])
		}
		// Held to its first ranges, the quantized model errs several times as much.
		if !(errors[0] < 1.25*errors[1]) {
			t.Errorf("about %v: the squared error is %v, and %v in float", mean, errors[0], errors[1])
		}
	}
}
