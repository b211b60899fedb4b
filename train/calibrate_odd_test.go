package train_test

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

func TestOddModelsAreCalibrated(t *testing.T) {
	affine := func(x layers.Tensor, scale, offset float64) layers.Tensor {
		return layers.Chain(x, &layers.Rescaling{Scale: scale, Offset: offset})
	}
	relu := func(x layers.Tensor) layers.Tensor { return layers.Chain(x, &layers.Dense{Units: 8, Activation: "relu"}) }
	for name, outputs := range map[string]func(x layers.Tensor) []layers.Tensor{
		"an output that is the input": func(x layers.Tensor) []layers.Tensor { return []layers.Tensor{x, relu(x)} },
		"an output that is read": func(x layers.Tensor) []layers.Tensor {
			hidden := relu(x)
			return []layers.Tensor{hidden, relu(hidden)}
		},
		"constant outputs": func(x layers.Tensor) []layers.Tensor {
			return []layers.Tensor{affine(relu(x), 0, 3), affine(x, 0, 0)}
		},
		"a dead layer": func(x layers.Tensor) []layers.Tensor {
			return []layers.Tensor{relu(layers.Chain(affine(x, 1, -100), &layers.ReLU{}))}
		},
		"no weights": func(x layers.Tensor) []layers.Tensor {
			return []layers.Tensor{layers.Call(&layers.Concatenate{}, x, affine(x, 300, 0))}
		},
		"a shared layer": func(x layers.Tensor) []layers.Tensor {
			shared := &layers.Dense{Units: 8, Activation: "relu"}
			return []layers.Tensor{layers.Chain(affine(layers.Chain(x, shared), 5, 1), shared)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			rng, x := rand.New(rand.NewPCG(6, 6)), layers.Input(8)
			m := ok(layers.Functional([]*layers.InputLayer{x}, outputs(x)...))
			for _, samples := range []int{1, 256} {
				q := ok(layers.Quantize(m, quantizers.Config{}))
				source := ok(data.FromTensors([]tensor.Tensor{normal(rng, samples, 8)}, nil))
				toy.Check(t, train.Calibrate(t.Context(), q, source))
				for _, f := range ok(ok(train.NewPredictor(q)).Compare(t.Context(), ok(train.NewPredictor(m)), source, "")) {
					if !f.Sound() {
						t.Errorf("on %d samples, %s has %v", samples, f.Output, f)
					}
				}
			}
		})
	}
}

// A policy masks the actions that are not allowed just before its last softmax.
func TestAClassifierMayMaskItsLogits(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	draw := func() []tensor.Tensor {
		allowed := make([]float32, 256*8)
		for i := range allowed {
			allowed[i] = float32(max(rng.IntN(2), 1-i%8))
		}
		return []tensor.Tensor{normal(rng, 256, 8), dense(allowed, 256, 8)[0]}
	}
	x, allowed := layers.Input(8), layers.Input(8)
	mask := layers.Chain(allowed, &layers.Rescaling{Scale: 1e9, Offset: -1e9})
	logits := layers.Call(&layers.Add{}, layers.Chain(x, &layers.Dense{Units: 8}), mask)
	m := ok(layers.Functional([]*layers.InputLayer{x, allowed}, layers.Chain(logits, &layers.Softmax{})))
	q, f := fidelity(t, m, quantizers.Config{}, draw)
	if !f.Sound() || q.Widened() != nil {
		t.Errorf("%v, with %q widened", f, q.Widened())
	}
}

// Scores that all lie as low as masked ones, as log-likelihoods may, still differ.
func TestLowScoresAreNoMask(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 8))
	draw := func() []tensor.Tensor { return []tensor.Tensor{normal(rng, 256, 4, 8)} }
	m := ok(layers.Sequential(layers.Input(4, 8), &layers.Rescaling{Scale: 10, Offset: -6000}, &layers.Softmax{}))
	_, f := fidelity(t, m, quantizers.Config{}, draw)
	if f.Lost() {
		t.Error(f)
	}
}

// The covariance of such inputs is a small difference of large numbers.
func TestInputsFarFromZeroAreFitted(t *testing.T) {
	for _, mean := range []float32{100, 1000, 3000} {
		rng := rand.New(rand.NewPCG(9, 9))
		draw := func() []tensor.Tensor {
			x := normal(rng, 512, 64)
			for i := range x.Data().([]float32) {
				x.Data().([]float32)[i] += mean
			}
			return []tensor.Tensor{x}
		}
		m := ok(layers.Sequential(layers.Input(64), &layers.Dense{Units: 8}))
		kernel, bias := m.Weights()[0], m.Weights()[1]
		for i, w := range kernel.Data {
			bias.Data[i%8] -= mean * w
		}
		_, f := fidelity(t, m, quantizers.Config{}, draw)
		if !f.Sound() {
			t.Errorf("about %v: %v", mean, f)
		}
	}
}

func TestALogarithmIsRehearsed(t *testing.T) {
	m := ok(layers.Sequential(layers.Input(8), &layers.Dense{Units: 8}, layers.New("ops.Log")))
	for _, bits := range []int{8, 16} {
		c := quantizers.Config{Target: "micro", ActivationBits: bits}
		if _, err := train.Rehearse(t.Context(), m, c); err != nil {
			t.Errorf("at %d bits: %v", bits, err)
		}
	}
}
