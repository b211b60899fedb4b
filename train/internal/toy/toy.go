package toy

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

const side = 6

// Model returns an untrained classifier of two classes. Its hidden dense layer
// has so many units.
func Model(t testing.TB, units int) *layers.Model {
	conv := func() layers.Layer {
		return &layers.Conv2D{Filters: 4, KernelSize: []int{3}, Padding: "same", NoBias: true}
	}
	in := layers.Input(side, side, 1)
	stem := layers.Chain(in,
		&layers.GaussianNoise{Stddev: 0.1}, conv(), &layers.BatchNormalization{Momentum: 0.8}, &layers.ReLU{})
	left := layers.Chain(stem, conv(), &layers.BatchNormalization{Momentum: 0.8})
	right := layers.Chain(stem, conv(), &layers.BatchNormalization{Momentum: 0.8})
	m, err := layers.Functional([]*layers.InputLayer{in}, layers.Chain(layers.Call(&layers.Add{}, stem, left, right),
		&layers.Flatten{}, &layers.Dropout{Rate: 0.2},
		&layers.Dense{Units: units, Activation: "tanh"}, &layers.Dense{Units: 2, Activation: "softmax"}))
	Check(t, err)
	return m
}

// Quantized returns m at four bits.
func Quantized(t testing.TB, m *layers.Model) *layers.Model {
	q, err := layers.Quantize(m, quantizers.Config{WeightBits: 4, ActivationBits: 4})
	Check(t, err)
	return q
}

// Data returns noisy images, to train on and to test with. The top or the bottom
// half of each is brighter.
func Data(t testing.TB, samples int) *data.Set {
	rng := rand.New(rand.NewPCG(1, 2))
	draw := func(n int) data.Source {
		x, y := make([]float32, n*side*side), make([]float32, n)
		for i := range x {
			sample := i / (side * side)
			x[i], y[sample] = float32(rng.NormFloat64()), float32(sample%2)
			if i%(side*side)/(side*side/2) == sample%2 {
				x[i] += 0.7
			}
		}
		source, err := data.FromTensors(
			[]tensor.Tensor{tensor.New(tensor.WithShape(n, side, side, 1), tensor.WithBacking(x))},
			[]tensor.Tensor{tensor.New(tensor.WithShape(n), tensor.WithBacking(y))})
		Check(t, err)
		return source
	}
	return &data.Set{Train: draw(samples), Test: draw(1000)}
}

// Weights returns all of a model's weights, end to end.
func Weights(m *layers.Model) (all []float32) {
	for _, w := range m.Weights() {
		all = append(all, w.Data...)
	}
	return all
}

// Bits returns a text that is the same for two runs only if their weights,
// quantizers and histories are, bit for bit.
func Bits(t testing.TB, m *layers.Model, history any) string {
	text, err := json.Marshal([]any{history, m.QuantizerState(), Weights(m)})
	Check(t, err)
	return string(text)
}

// Distance returns the greatest difference between two lists of weights.
func Distance(a, b []float32) (most float32) {
	for i := range a {
		most = max(most, a[i]-b[i], b[i]-a[i])
	}
	return most
}

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
