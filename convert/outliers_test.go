package convert_test

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

const (
	outlierWidth = 128
	outlierWords = 40
)

// outlierTransformer returns a block whose word 0 has two channels that are hundreds of times the others.
func outlierTransformer() *layers.Model {
	words := layers.Input(steps)
	x := layers.Call(&layers.Embedding{InputDim: outlierWords, OutputDim: outlierWidth}, words)
	normed := layers.Call(&layers.LayerNormalization{Epsilon: 1e-6}, x)
	attended := layers.Call(&layers.MultiHeadAttention{NumHeads: 2, KeyDim: 64}, normed, normed)
	x = layers.Call(&layers.Add{}, x, attended)
	m := single(words, layers.Call(&layers.LayerNormalization{Epsilon: 1e-6}, x))
	rng := rand.New(rand.NewPCG(5, 5))
	for _, w := range m.Weights() {
		for i := 0; len(w.Data) > outlierWidth && i < len(w.Data); i++ {
			w.Data[i] = float32(0.2 * rng.NormFloat64())
		}
	}
	table := m.Weights()[0].Data
	for i := range table {
		table[i] *= 5
	}
	table[3], table[77] = 300, -200
	return m
}

func TestTransformerKeepsItsFunctionBesideOutliers(t *testing.T) {
	float, rng := outlierTransformer(), rand.New(rand.NewPCG(6, 6))
	sentences := func(n int) tensor.Tensor {
		return batchOf(func(i int) float64 { return float64(min(i%steps, 1) * rng.IntN(outlierWords)) }, n, steps)
	}
	samples, x := must(data.FromTensors([]tensor.Tensor{sentences(64)}, nil)), sentences(4)
	var cases []mixedCase
	for name, test := range map[string]struct {
		quantizers.Config
		decibels float64
	}{
		// Calibration widens tensors until each channel keeps 20 dB.
		"outliers": {quantizers.Config{}, 20},
		// Each of the four kernels of bytes leaves about 43 dB, and the scores magnify two of them.
		"outliers_wide": {quantizers.Config{Target: "micro", ActivationBits: 16}, 33},
	} {
		q := must(layers.Quantize(float, test.Config))
		if err := train.Calibrate(t.Context(), q, samples); err != nil {
			t.Fatal(err)
		}
		c := caseOn(q, name, x)
		db := decibels(floats(must(float.Predict(x))), c.reals())
		if !(db > test.decibels) {
			t.Errorf("%s: want %v dB, got %.1f", name, test.decibels, db)
		}
		checkReadsBack(t, c, q)
		cases = append(cases, c)
	}
	checkEverywhere(t, cases)
}
