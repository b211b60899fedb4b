package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

func normal(rng *rand.Rand, shape ...int) tensor.Tensor {
	values := make([]float32, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return dense(values, shape...)[0]
}

// fidelity calibrates a model, and compares its first output with the float one on other samples.
func fidelity(
	t *testing.T, m *layers.Model, c quantizers.Config, draw func() []tensor.Tensor,
) (*layers.Model, train.Fidelity) {
	q := ok(layers.Quantize(m, c))
	toy.Check(t, train.Calibrate(t.Context(), q, ok(data.FromTensors(draw(), nil))))
	others := ok(data.FromTensors(draw(), nil))
	return q, ok(ok(train.NewPredictor(q)).Compare(t.Context(), ok(train.NewPredictor(m)), others, ""))[0]
}

// unevenNetwork returns a random network of images whose channels are up to thirty times apart.
func unevenNetwork(rng *rand.Rand) *layers.Model {
	conv := func(x layers.Tensor, activation string) layers.Tensor {
		return layers.Call(&layers.Conv2D{Filters: 6, KernelSize: []int{3}, Padding: "same", Activation: activation}, x)
	}
	input := layers.Input(6, 6, 3)
	x := conv(input, "relu")
	for range 5 {
		x = []func() layers.Tensor{
			func() layers.Tensor { return layers.Chain(layers.Call(&layers.Add{}, x, conv(x, "")), &layers.ReLU{}) },
			func() layers.Tensor { return conv(layers.Call(&layers.Concatenate{}, x, conv(x, "relu6")), "") },
			func() layers.Tensor { return layers.Call(&layers.Multiply{}, conv(x, "sigmoid"), x) },
			func() layers.Tensor { return layers.Chain(x, &layers.BatchNormalization{}, &layers.LeakyReLU{}) },
			func() layers.Tensor { return layers.Chain(x, &layers.LayerNormalization{}) },
			func() layers.Tensor { return layers.Chain(x, &layers.Permute{Dims: []int{1, 3, 2}}) },
			func() layers.Tensor {
				return layers.Chain(x, &layers.DepthwiseConv2D{KernelSize: []int{3}, Padding: "same"})
			},
			func() layers.Tensor { return layers.Chain(x, &layers.MaxPooling2D{Strides: []int{1}, Padding: "same"}) },
			func() layers.Tensor { return conv(x, "swish") },
		}[rng.IntN(9)]()
	}
	output := layers.Chain(x, &layers.Flatten{}, &layers.Dense{Units: 4})
	m := ok(layers.Functional([]*layers.InputLayer{input}, output))
	for _, w := range m.Weights() {
		for c := range w.Shape[len(w.Shape)-1] {
			gain := float32(math.Pow(30, -rng.Float64()))
			for i := c; i < len(w.Data); i += w.Shape[len(w.Shape)-1] {
				w.Data[i] = gain * (3*w.Data[i] + 0.1*rng.Float32())
			}
		}
	}
	return m
}

func TestEqualizingKeepsTheFunction(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 1))
		m, x := unevenNetwork(rng), normal(rng, 32, 6, 6, 3)
		q, twin := ok(layers.Quantize(m, quantizers.Config{})), ok(layers.Quantize(m, quantizers.Config{}))
		plan := plans.Of(q)
		survey, program := graph.NewSurvey(plan), ok(cpu.Compile(plan, cpu.Options{Batch: 32, Float: true}))
		copy(program.Inputs[0], x.Data().([]float32))
		program.Observe = survey.Record
		toy.Check(t, program.Forward(32))
		plan.Equalize(survey, quantizers.Config{})
		if slices.Equal(toy.Weights(q), toy.Weights(m)) {
			t.Errorf("seed %d: nothing was equalized", seed)
		}

		// The factors are no powers of two, so float32 rounds otherwise.
		source := ok(data.FromTensors([]tensor.Tensor{x}, nil))
		f := ok(ok(train.NewFloatPredictor(q)).Compare(t.Context(), ok(train.NewPredictor(m)), source, ""))[0]
		if f.WorstError > 1e-3 {
			t.Errorf("seed %d: %v", seed, f)
		}
		plans.Of(twin).Imitate(plan)
		if !slices.Equal(toy.Weights(twin), toy.Weights(q)) {
			t.Errorf("seed %d: the factors cannot be told from the weights", seed)
		}
	}
}

func TestDefaultsKeepUnevenNetworksSound(t *testing.T) {
	for seed := range uint64(10) {
		rng := rand.New(rand.NewPCG(seed, 2))
		draw := func() []tensor.Tensor { return []tensor.Tensor{normal(rng, 256, 6, 6, 3)} }
		if q, f := fidelity(t, unevenNetwork(rng), quantizers.Config{}, draw); !f.Sound() {
			t.Errorf("seed %d: %v, with %q widened", seed, f, q.Widened())
		}
	}
}

func TestAnAdditiveMaskNeedsNoMoreBits(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	draw := func() []tensor.Tensor {
		keep := make([]float32, 256*4*8)
		for i := range keep {
			keep[i] = float32(max(rng.IntN(2), 1-i%8)) // no row is all masked
		}
		return []tensor.Tensor{normal(rng, 256, 4, 8), dense(keep, 256, 4, 8)[0]}
	}
	for _, size := range []float64{1e4, 1e9, math.MaxFloat32} {
		for _, target := range []string{"portable", "micro"} {
			masks := map[string][]layers.Layer{
				"in one step":  {&layers.Rescaling{Scale: size, Offset: -size}},
				"in two steps": {&layers.Rescaling{Scale: -1, Offset: 1}, &layers.Rescaling{Scale: -size}},
			}
			for name, mask := range masks {
				t.Run(fmt.Sprint(size, " ", name, " on ", target), func(t *testing.T) {
					x, keep := layers.Input(4, 8), layers.Input(4, 8)
					scores := layers.Chain(x, &layers.Dense{Units: 8})
					scores = layers.Call(&layers.Add{}, scores, layers.Chain(keep, mask...))
					m := ok(layers.Functional([]*layers.InputLayer{x, keep}, layers.Chain(scores, &layers.Softmax{})))
					if _, f := fidelity(t, m, quantizers.Config{Target: target, ActivationBits: 8}, draw); !f.Sound() {
						t.Error(f)
					}
				})
			}
		}
	}
}

func TestOnlyTheTensorsThatNeedItAreWidened(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	draw := func() []tensor.Tensor { return []tensor.Tensor{normal(rng, 512, 8)} }
	x := layers.Input(8)
	hidden := layers.Chain(x, &layers.Dense{Units: 16, Activation: "relu"})
	pixels := layers.Chain(hidden, layers.Named("pixels", &layers.Dense{Units: 4}), &layers.Rescaling{Scale: 300})
	score := layers.Chain(hidden, layers.Named("score", &layers.Dense{Units: 1}))
	m := ok(layers.Functional([]*layers.InputLayer{x}, layers.Call(&layers.Concatenate{}, pixels, score)))

	_, f := fidelity(t, m, quantizers.Config{ActivationBits: 8}, draw)
	if !f.Lost() || f.WorstPart != "channel 4" || f.Error > 0.05 {
		t.Errorf("in bytes: %v", f)
	}
	q, f := fidelity(t, m, quantizers.Config{}, draw)
	if !f.Sound() || !slices.Equal(q.Widened(), []string{"pixels", "score"}) {
		t.Errorf("%v, with %q widened", f, q.Widened())
	}
	retargeted := ok(layers.Requantize(q, quantizers.Config{Target: "micro"}))
	if !retargeted.Calibrated() || !slices.Equal(retargeted.Widened(), q.Widened()) {
		t.Errorf("on micro, %q are widened", retargeted.Widened())
	}
}

// A detector's logits have a long tail below, beside which the few near zero seem to vary by nothing.
func TestRareHighValuesAreAPart(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	logits := make([]float32, 64*400)
	for i := range logits {
		logits[i] = 1 - float32(math.Exp(2+rng.NormFloat64()))
	}
	model := func(l layers.Layer) *train.Predictor {
		return ok(train.NewPredictor(ok(layers.Sequential(layers.Input(400, 1), l))))
	}
	cut := model(&layers.Rescaling{Scale: 1, Offset: 1})
	source := ok(data.FromTensors(dense(logits, 64, 400, 1), nil))
	f := ok(cut.Compare(t.Context(), model(&layers.Rescaling{Scale: 1}), source, ""))[0]
	if f.Error > 0.1 || f.Sound() || f.WorstPart != "its highest values" {
		t.Errorf("an offset of 1 gives %v", f)
	}
}
