package train_test

import (
	"errors"
	"math"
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
	for _, mean := range []float32{-20, 20} {
		set, float := regression(mean, 0), newRegressor()
		var misses []float64
		for _, m := range []*layers.Model{ok(layers.Quantize(float, quantizers.Config{})), float} {
			ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 4, BatchSize: 32, LearningRate: 0.005, Loss: "mse"}))
			misses = append(misses, ok(train.Evaluate(t.Context(), m, set.Train))["mse"])
		}
		// Held to its first ranges, the quantized model errs several times as much.
		if !(misses[0] < 1.25*misses[1]) {
			t.Errorf("about %v: the squared error is %v, and %v in float", mean, misses[0], misses[1])
		}
	}
}

// regression returns samples whose target is a line with noise, far from zero.
func regression(mean, noise float32) *data.Set {
	const samples = 2000
	rng := rand.New(rand.NewPCG(1, 1))
	x, y := make([]float32, samples*regressors), make([]float32, samples)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	for i := range y {
		y[i] = mean + 5*x[i*regressors] + noise*float32(rng.NormFloat64())
	}
	rows := func(values []float32) []tensor.Tensor {
		return []tensor.Tensor{tensor.New(tensor.WithShape(samples, len(values)/samples), tensor.WithBacking(values))}
	}
	return &data.Set{Train: ok(data.FromTensors(rows(x), rows(y)))}
}

const regressors = 8

func newRegressor(hidden ...layers.Layer) *layers.Model {
	all := append([]layers.Layer{layers.Input(regressors), &layers.Dense{Units: 64, Activation: "relu"}}, hidden...)
	return ok(layers.Sequential(append(all, &layers.Dense{Units: 1})...))
}

func TestStoppingEarlyRestoresFollowedRanges(t *testing.T) {
	set, m := regression(0, 30), ok(layers.Quantize(newRegressor(), quantizers.Config{}))
	set.Validation = data.Subset(regression(0, 0).Train, []int{0, 1, 2, 3, 4, 5, 6, 7})
	set.Train = train.Sample(set.Train, 64)
	o := train.Options{Epochs: 400, Patience: 20, BatchSize: 16, LearningRate: 0.05, Loss: "mse"}
	best := math.Inf(1)
	for _, e := range ok(train.Fit(t.Context(), m, set, o)).Epochs {
		best = min(best, e.Validation["loss"])
	}
	got := ok(train.Evaluate(t.Context(), m, set.Validation))["loss"]
	if got != best {
		t.Errorf("the model's loss is %v, and that of its best epoch %v", got, best)
	}
}

func TestRangesThatAModelCameWithDoNotFollow(t *testing.T) {
	grid := &layers.FakeQuant{Step: 1, Min: 0, Max: 15}
	grid.Name = "grid"
	m := ok(layers.Quantize(newRegressor(grid), quantizers.Config{}))
	ok(train.Fit(t.Context(), m, regression(0, 0), train.Options{Epochs: 1, BatchSize: 32, Loss: "mse"}))
	kept := false
	for _, state := range m.QuantizerState() { // learning moves a step by 1% at a time
		kept = kept || state.Output.Bits == 4 && state.Output.Step > 0.7
	}
	if !kept {
		t.Errorf("no tensor has the grid: %+v", m.QuantizerState())
	}
}

func TestFollowedRangesReportDivergence(t *testing.T) {
	m := ok(layers.Quantize(newRegressor(&layers.Dense{Units: 8}), quantizers.Config{}))
	o := train.Options{Epochs: 1, BatchSize: 400, LearningRate: 1e20, Loss: "mse"}
	_, err := train.Fit(t.Context(), m, regression(0, 0), o)
	if !errors.Is(err, train.ErrDiverged) {
		t.Errorf("got error %v", err)
	}
}
