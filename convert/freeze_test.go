package convert_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func conv(name string, filters int) layers.Layer {
	return layers.Named(name, &layers.Conv2D{Filters: filters, KernelSize: []int{3}, Padding: "same"})
}

// weight returns a layer's kernel or gamma (index 0), or its bias or beta (1).
func weight(m *layers.Model, layer string, index int) []float32 {
	blocks := plans.Of(m).Blocks
	b := blocks[slices.IndexFunc(blocks, func(b *graph.Block) bool { return slices.Contains(b.Layers, layer) })]
	first, second := b.Kernel()
	_, norm := m.Layer(layer).(*layers.BatchNormalization)
	if norm {
		first, second = b.Norm.Gamma, b.Norm.Beta
	}
	return []*graph.Param{first, second}[index].Data
}

// hardCases are models that other converters get wrong, on an input of 6×6×3.
var hardCases = map[string]func(x *layers.InputLayer) *layers.Model{
	"branches twelvefold apart": func(x *layers.InputLayer) *layers.Model {
		small, large := layers.Call(conv("small", 3), x), layers.Chain(x, conv("large", 4), &layers.ReLU{})
		m := single(x, layers.Chain(layers.Call(&layers.Concatenate{}, small, large, x), conv("last", 2)))
		kernel.Scale(weight(m, "large", 0), 12, weight(m, "large", 0))
		return m
	},
	"tiny weights, large bias": func(x *layers.InputLayer) *layers.Model {
		m := single(x, layers.Call(conv("conv", 4), x))
		kernel.Scale(weight(m, "conv", 0), 5e-7, weight(m, "conv", 0)) // a scale near 1e-9
		copy(weight(m, "conv", 1), []float32{5, -5, 2, 0})
		return m
	},
	"a channel of zeros": func(x *layers.InputLayer) *layers.Model {
		m := single(x, layers.Chain(x, conv("conv", 4), &layers.ReLU{}, conv("last", 2)))
		for i, w := 0, weight(m, "conv", 0); i < len(w); i += 4 {
			w[i], w[i+1] = 0, 0
		}
		weight(m, "conv", 1)[1] = 0.5
		return m
	},
	"negative and zero gamma": func(x *layers.InputLayer) *layers.Model {
		m := single(x, layers.Chain(x, conv("conv", 4), layers.Named("norm", &layers.BatchNormalization{}), &layers.ReLU{},
			&layers.MaxPooling2D{}, layers.Named("lone", &layers.BatchNormalization{})))
		for _, name := range []string{"norm", "lone"} {
			copy(weight(m, name, 0), []float32{-1.5, 0, 1, -0.2})
			copy(weight(m, name, 1), []float32{0.1, 0.7, -0.2, 0.3})
		}
		return m
	},
	"a multiplier above a half": func(x *layers.InputLayer) *layers.Model {
		// The output has finer steps than the products that make it.
		dense := layers.Named("dense", &layers.Dense{Units: 1})
		m := single(x, layers.Chain(x, &layers.ReLU{MaxValue: 1}, dense, &layers.ReLU{MaxValue: 0.07}))
		copy(weight(m, "dense", 0), []float32{5, 0, 0})
		return m
	},
	"sixteen outputs": func(x *layers.InputLayer) *layers.Model {
		trunk, heads := layers.Chain(x, conv("conv", 4), &layers.GlobalAveragePooling2D{}), []layers.Tensor{}
		for units := range 16 {
			heads = append(heads, layers.Call(&layers.Dense{Units: 1 + units}, trunk))
		}
		return must(layers.Functional([]*layers.InputLayer{x}, heads...))
	},
	"sums": func(x *layers.InputLayer) *layers.Model {
		y := layers.Chain(x, &layers.Rescaling{Scale: 0.5}, conv("first", 5), &layers.ReLU{MaxValue: 6})
		sum := layers.Call(&layers.Add{Average: true}, y, layers.Chain(y, &layers.Dropout{Rate: 0.5}, conv("branch", 5)))
		joined := layers.Call(&layers.Concatenate{}, sum, layers.Call(&layers.Add{}, sum, y))
		pooled := layers.Call(&layers.AveragePooling2D{}, joined)
		return single(x, layers.Chain(pooled, conv("inner", 4), &layers.Flatten{}, &layers.Dense{Units: 7}))
	},
}

func single(x *layers.InputLayer, y layers.Tensor) *layers.Model {
	return must(layers.Functional([]*layers.InputLayer{x}, y))
}

const samples = 64

func inputs() tensor.Tensor {
	rng, x := rand.New(rand.NewPCG(1, 1)), make([]float32, samples*108)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return tensor.New(tensor.WithShape(samples, 6, 6, 3), tensor.WithBacking(x))
}

func calibrated(t *testing.T, m *layers.Model, c quantizers.Config) *layers.Model {
	q := must(layers.Quantize(m, c))
	if err := train.Calibrate(t.Context(), q, must(data.FromTensors([]tensor.Tensor{inputs()}, nil))); err != nil {
		t.Fatal(err)
	}
	return q
}

func floats(all []tensor.Tensor) (values []float32) {
	for _, t := range all {
		values = append(values, t.(*tensor.Dense).Float32s()...)
	}
	return values
}

func decibels(signal, got []float32) float64 {
	var power, noise float64
	for i, v := range signal {
		power, noise = math.Hypot(power, float64(v)), math.Hypot(noise, float64(v-got[i]))
	}
	return 20 * math.Log10(power/noise)
}

func TestHardCasesKeepTheirFunction(t *testing.T) {
	for name, build := range hardCases {
		m := build(layers.Input(6, 6, 3))
		want := floats(must(m.Predict(inputs())))
		for _, target := range []string{"portable", "fixedpoint", "micro"} {
			engine := must(integer.NewEngine(must(convert.Freeze(calibrated(t, m, quantizers.Config{Target: target})))))
			// Eight bits give a normal variable about 40 dB, and each layer adds its noise.
			// The large multiplier makes a near step of the input, whose own rounding leaves 19 dB.
			floor := map[bool]float64{false: 20, true: 15}[strings.Contains(name, "multiplier")]
			db := decibels(want, floats(must(engine.Predict(inputs()))))
			if !(db > floor) {
				t.Errorf("%s, %s: %.1f dB from the float model", name, target, db)
			}
		}
	}
}

func TestHardCasesAreExactOnTFLite(t *testing.T) {
	var names []string
	var jobs []lite.Job
	var want [][]tensor.Tensor
	for name, build := range hardCases {
		for _, bits := range []int{8, 4, 2} {
			config := quantizers.Config{WeightBits: bits, ActivationBits: bits, Ranges: "minmax"}
			frozen := must(convert.Freeze(calibrated(t, build(layers.Input(6, 6, 3)), config)))
			var file bytes.Buffer
			if err := tflite.Write(&file, frozen, tflite.Options{}); err != nil {
				t.Fatal(name, err)
			}
			codes := must(frozen.Quantize(inputs()))
			names, want = append(names, name), append(want, must(must(integer.NewEngine(frozen)).Run(codes...)))
			runtimes := []string{lite.Micro, lite.Default, lite.Reference}
			jobs = append(jobs, lite.Job{File: file.Bytes(), Inputs: codes, Runtimes: runtimes})
		}
	}
	for i, results := range lite.Run(t, jobs...) {
		for runtime, r := range results {
			same := func(a, b tensor.Tensor) bool { return slices.Equal(nettest.Codes(a), nettest.Codes(b)) }
			if r.Err != nil || !slices.EqualFunc(r.Outputs, want[i], same) {
				t.Errorf("%s differs on %s: %v", names[i], runtime, r.Err)
			}
		}
	}
}

func TestMultiplierAboveAHalfOccurs(t *testing.T) {
	float := hardCases["a multiplier above a half"](layers.Input(6, 6, 3))
	frozen := must(convert.Freeze(calibrated(t, float, quantizers.Config{ActivationBits: 8, Ranges: "minmax"})))
	m := frozen.Layers[len(frozen.Layers)-1].Op.(*integer.Dense).Channels[0].Rescale.Real()
	if m <= 0.5 {
		t.Errorf("the case has a multiplier of only %v", m)
	}
}

func TestLowBitsKeepTheirLevels(t *testing.T) {
	x := layers.Input(6, 6, 3)
	m := single(x, layers.Chain(x, conv("first", 8), &layers.ReLU{}, conv("signed", 8),
		conv("inner", 8), &layers.ReLU{}, conv("last", 2)))
	for _, target := range []string{"portable", "fixedpoint", "micro"} {
		config := quantizers.Config{Target: target, WeightBits: 4, ActivationBits: 2}
		frozen := must(convert.Freeze(calibrated(t, m, config)))
		frozen.Outputs = nil
		for _, l := range frozen.Layers {
			frozen.Outputs = append(frozen.Outputs, l.Output)
		}
		outputs := must(must(integer.NewEngine(frozen)).Run(must(frozen.Quantize(inputs()))...))
		for i, l := range frozen.Layers {
			levels := slices.Compact(slices.Sorted(slices.Values(nettest.Codes(outputs[i]))))
			codes := l.Op.(*integer.Conv).Codes
			if (len(levels) == 4) == (l.Name == "last") {
				t.Errorf("%s: layer %s has %d levels", target, l.Name, len(levels))
			}
			narrow := slices.Min(codes) >= -8 && slices.Max(codes) <= 7
			if narrow == (l.Name == "first" || l.Name == "last") {
				t.Errorf("%s: layer %s has weights from %d to %d", target, l.Name, slices.Min(codes), slices.Max(codes))
			}
		}
	}
}

// The last steps of training must see what the device will compute. They differ
// only where a float32 lands on the other side of a half.
func TestDeployedTrainingFollowsTheEngine(t *testing.T) {
	for _, target := range []string{"portable", "fixedpoint", "micro", "k210"} {
		x := layers.Input(6, 6, 3)
		y := layers.Chain(x, conv("first", 8), &layers.BatchNormalization{}, &layers.ReLU{})
		sum := layers.Call(&layers.Add{}, y, layers.Call(conv("branch", 8), y))
		m := single(x, layers.Chain(sum, &layers.ReLU{}, conv("last", 4)))
		followsTheEngine(t, m, target)
	}
}

// Training runs these two as other convolutions than the device does.
func TestRecastConvolutionsFollowTheEngine(t *testing.T) {
	x := layers.Input(6, 6, 3)
	m := single(x, layers.Chain(x, conv("first", 8), &layers.ReLU{},
		&layers.Conv2DTranspose{Filters: 3, KernelSize: []int{3}, Strides: []int{2}},
		&layers.BatchNormalization{}, &layers.ReLU{},
		&layers.DepthwiseConv2D{KernelSize: []int{2}, DepthMultiplier: 2}, &layers.ReLU{}, conv("last", 4)))
	followsTheEngine(t, m, "portable")
	followsTheEngine(t, m, "micro")
}

func followsTheEngine(t *testing.T, m *layers.Model, target string) {
	q := calibrated(t, m, quantizers.Config{Target: target, WeightBits: 3, ActivationBits: 3})
	program := must(cpu.Compile(plans.Of(q), cpu.Options{Batch: samples}))
	program.Deployed = true
	copy(program.Inputs[0], floats([]tensor.Tensor{inputs()}))
	if err := program.Forward(samples); err != nil {
		t.Fatal(err)
	}
	differ, want := 0, floats(must(must(integer.NewEngine(must(convert.Freeze(q)))).Predict(inputs())))
	for i, v := range want {
		if v != program.Outputs[0][i] {
			differ++
		}
	}
	if differ > len(want)/10 {
		t.Errorf("%s: %d of %d outputs differ", target, differ, len(want))
	}
}

func TestMLITakesAMicroModelWithPerTensorDense(t *testing.T) {
	x := layers.Input(6, 6, 3)
	m := single(x, layers.Chain(x, conv("conv", 4), &layers.ReLU{}, &layers.GlobalAveragePooling2D{},
		&layers.Dense{Units: 5, Activation: "relu"}, &layers.Dense{Units: 2}))
	frozen := must(convert.Freeze(calibrated(t, m, quantizers.Config{Target: "micro", PerTensorDense: true})))
	for _, l := range frozen.Layers {
		reason := csource.MLIFallback(frozen, l)
		if l.Weights() != nil && reason != "" {
			t.Errorf("layer %q: %s", l.Name, reason)
		}
	}
}

func TestFreezeRefuses(t *testing.T) {
	m := hardCases["sums"](layers.Input(6, 6, 3))
	spoiled := calibrated(t, m, quantizers.Config{})
	spoiled.Weights()[0].Data[0] = float32(math.NaN())
	for want, m := range map[string]*layers.Model{
		"is float":              m,
		"calibrated":            must(layers.Quantize(m, quantizers.Config{})),
		`layer "first": weight`: spoiled,
	} {
		if _, err := convert.Freeze(m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
