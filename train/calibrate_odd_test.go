package train_test

import (
	"math"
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
	relu := func(x layers.Tensor) layers.Tensor {
		return layers.Chain(x, &layers.Dense{Units: 8, Activation: "relu"})
	}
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
				integers, float := ok(train.NewPredictor(q)), ok(train.NewPredictor(m))
				for _, f := range ok(integers.Compare(t.Context(), float, source, "")) {
					if !f.Sound() {
						t.Errorf("on %d samples, %s has %v", samples, f.Output, f)
					}
				}
			}
		})
	}
}

// maskedLogits returns a policy that masks the actions which are not allowed.
func maskedLogits() (x, allowed *layers.InputLayer, logits layers.Tensor) {
	x, allowed = layers.Input(8), layers.Input(8)
	mask := layers.Chain(allowed, &layers.Rescaling{Scale: 1e9, Offset: -1e9})
	return x, allowed, layers.Call(&layers.Add{}, layers.Chain(x, &layers.Dense{Units: 8}), mask)
}

// statesAndActions draws inputs for [maskedLogits]. The first action is always allowed.
func statesAndActions(rng *rand.Rand) []tensor.Tensor {
	allowed := make([]float32, 256*8)
	for i := range allowed {
		allowed[i] = float32(max(rng.IntN(2), 1-i%8))
	}
	return []tensor.Tensor{normal(rng, 256, 8), dense(allowed, 256, 8)[0]}
}

func TestAClassifierMayMaskItsLogits(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	draw := func() []tensor.Tensor { return statesAndActions(rng) }
	x, allowed, logits := maskedLogits()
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

// Beside a mask of −10⁹, the values that count seem to vary by nothing.
func TestAnOutputMayBeMasked(t *testing.T) {
	rng := rand.New(rand.NewPCG(10, 10))
	x, allowed, logits := maskedLogits()
	m := ok(layers.Functional([]*layers.InputLayer{x, allowed}, logits))
	q, f := fidelity(t, m, quantizers.Config{}, func() []tensor.Tensor { return statesAndActions(rng) })
	source := ok(data.FromTensors(statesAndActions(rng), nil))
	predict := func(m *layers.Model) []float32 {
		return ok(ok(train.NewPredictor(m)).Predict(t.Context(), source))[0].Data().([]float32)
	}
	got, want := predict(q), predict(m)
	for i := range want {
		// The values lie within ±5, and a byte that also has room for the mask has steps of about 0.1.
		if want[i] > -1e8 && math.Abs(float64(got[i]-want[i])) > 0.5 || want[i] < -1e8 && got[i] > -8 {
			t.Fatalf("element %d is %v, want %v; the measure says %v", i, got[i], want[i], f)
		}
	}
	if !f.Sound() {
		t.Error(f)
	}

	x, allowed = layers.Input(8), layers.Input(8)
	mask := layers.Chain(allowed, &layers.Rescaling{Scale: 1e9, Offset: -1e9})
	blind := ok(train.NewPredictor(ok(layers.Functional([]*layers.InputLayer{x, allowed}, mask))))
	f = ok(blind.Compare(t.Context(), ok(train.NewPredictor(m)), source, ""))[0]
	if !f.Lost() {
		t.Errorf("the mask alone has %v", f)
	}
}
