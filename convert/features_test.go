package convert_test

import (
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// features returns a model of a weight, a year, a flag and a constant, with samples.
func features(t *testing.T, c quantizers.Config) (float, quantized *layers.Model, x tensor.Tensor) {
	means, deviations := []float32{3000, 76, 0.4, 1}, []float32{850, 3.7, 0.5, 0}
	m := must(layers.Sequential(layers.Input(4), layers.Named("norm", &layers.BatchNormalization{}),
		&layers.Dense{Units: 8}))
	norm, rng, values := plans.Of(m).Blocks[0].Norm, rand.New(rand.NewPCG(1, 1)), make([]float32, 4*samples)
	for i := range values {
		c := i % 4
		values[i] = means[c] + deviations[c]*float32(rng.NormFloat64())
		norm.Mean.Data[c] = means[c]
		norm.Variance.Data[c] = deviations[c] * deviations[c]
	}
	x, quantized = tensor.New(tensor.WithShape(samples, 4), tensor.WithBacking(values)), must(layers.Quantize(m, c))
	if err := train.Calibrate(t.Context(), quantized, must(data.FromTensors([]tensor.Tensor{x}, nil))); err != nil {
		t.Fatal(err)
	}
	return m, quantized, x
}

func TestFeaturesInUnlikeUnitsSurvive(t *testing.T) {
	m, q, x := features(t, quantizers.Config{ActivationBits: 4})
	// The flag has about four codes to a deviation, and its rounding dominates.
	db := decibels(floats(must(m.Predict(x))), floats(must(must(integer.NewEngine(must(convert.Freeze(q)))).Predict(x))))
	if !(db > 23) {
		t.Errorf("%.1f dB from the float model", db)
	}

	// The width is saved, and does not follow the weights once they have moved.
	copy(plans.Of(q).Blocks[1].Norm.Variance.Data, []float32{1, 1, 1, 1})
	path := filepath.Join(t.TempDir(), "q.keras")
	if err := keras.Save(q, path); err != nil {
		t.Fatal(err)
	}
	got := must(convert.Freeze(must(keras.Load(path)))).Inputs[0].Type
	if got != integer.Int16 {
		t.Errorf("the input reloads as %v", got)
	}
}

func TestWideInputsExportExactly(t *testing.T) {
	var all []exported
	add := func(_, q *layers.Model, x tensor.Tensor) {
		m := must(convert.Freeze(q))
		all = append(all, exported{m, must(m.Quantize(x))}, exported{m, nettest.Inputs(1, m, samples)})
	}
	add(features(t, quantizers.Config{}))
	cases := [][2][]float64{
		{{0, 0, 0}, {1, 1000, 0.01}}, {{5, -2000, 0.3}, {1, 1000, 0.01}}, {{1e4, 1}, {1, 1e-5}},
	}
	for _, moments := range cases {
		m, q, x := normalized(t, quantizers.Config{}, moments[0], moments[1])
		add(m, q, x)
		wide := quantizers.Config{Layers: map[string]quantizers.LayerConfig{"*": {OutputBits: 16}}}
		for _, c := range []quantizers.Config{{}, wide} {
			if err := withinRounding(t, m, c, x); err != nil {
				t.Errorf("means and deviations %v, %v: %v", moments, c.Layers, err)
			}
		}
	}
	checkExports(t, all...)
}

// An exported is a model and codes to run it on.
type exported struct {
	model *integer.Model
	codes []tensor.Tensor
}

// checkExports compares TFLite's runtimes and ONNX Runtime with the engine.
func checkExports(t *testing.T, all ...exported) {
	t.Helper()
	var jobs []lite.Job
	var cases []nettest.Case
	for _, e := range all {
		jobs = append(jobs, lite.Job{
			File: tfliteOf(t, e.model), Inputs: e.codes, Runtimes: []string{lite.Micro, lite.Default, lite.Reference},
		})
		c := nettest.NewCase(t, e.model, 1, func(w io.Writer, m *integer.Model) error {
			return onnx.Write(w, m, onnx.Options{})
		})
		c.Inputs, c.Want = e.codes, must(must(integer.NewEngine(e.model)).Run(e.codes...))
		cases = append(cases, c)
	}
	same := func(a, b tensor.Tensor) bool { return slices.Equal(nettest.Codes(a), nettest.Codes(b)) }
	for i, results := range lite.Run(t, jobs...) {
		for runtime, got := range results {
			if got.Err != nil || !slices.EqualFunc(got.Outputs, cases[i].Want, same) {
				t.Errorf("model %d: %s differs: %v", i, runtime, got.Err)
			}
		}
	}
	nettest.Agree(t, "onnx/testdata/run.py", cases)
}

// normalized returns a Normalization of features with these moments, calibrated, and its samples.
func normalized(
	t *testing.T, c quantizers.Config, means, deviations []float64,
) (float, quantized *layers.Model, x *tensor.Dense) {
	n, rng := len(means), rand.New(rand.NewPCG(2, 2))
	variances, values := make([]float64, n), make([]float32, n*samples)
	for i := range values {
		variances[i%n], values[i] = deviations[i%n]*deviations[i%n], float32(means[i%n]+deviations[i%n]*rng.NormFloat64())
	}
	m := must(layers.Sequential(layers.Input(n), &layers.Normalization{Mean: means, Variance: variances}))
	x, quantized = tensor.New(tensor.WithShape(samples, n), tensor.WithBacking(values)), must(layers.Quantize(m, c))
	if err := train.Calibrate(t.Context(), quantized, must(data.FromTensors([]tensor.Tensor{x}, nil))); err != nil {
		t.Fatal(err)
	}
	return m, quantized, x
}

func TestFeaturesFarFromZeroSurvive(t *testing.T) {
	for _, target := range []string{"portable", "micro"} {
		cases := [][2][]float64{
			{{97}, {2}}, {{1013, 21, 3}, {4, 3, 2}}, {{-5000, 5000}, {10, 20}}, {{0, 0, 40}, {1, 300, 1}},
		}
		for _, moments := range cases {
			m, q, x := normalized(t, quantizers.Config{Target: target}, moments[0], moments[1])
			// Rounding the result to a byte alone leaves 41 dB, less the room for values that so few samples do not show.
			db := decibels(floats(must(m.Predict(x))),
				floats(must(must(integer.NewEngine(must(convert.Freeze(q)))).Predict(x))))
			if !(db > 35) {
				t.Errorf("%s, means and deviations %v: %.1f dB from the float model", target, moments, db)
			}
		}
	}
}

func TestBlurredFeaturesAreNamed(t *testing.T) {
	for _, c := range []struct {
		target            string
		means, deviations []float64
		want              string
	}{
		{"portable", []float64{0, 0, 0}, []float64{1, 1000, 0.01}, "features [2]"},
		{"k210", []float64{1013, 400}, []float64{4, 30}, "features [0]"},
		{"portable", []float64{1013, 400}, []float64{4, 30}, ""},
	} {
		_, q, _ := normalized(t, quantizers.Config{Target: c.target}, c.means, c.deviations)
		got := strings.Join(plans.Of(q).BlurredFeatures(), "")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s, deviations %v: got %q, want %q", c.target, c.deviations, got, c.want)
		}
	}
}

func TestWeatherKeepsItsError(t *testing.T) {
	m := must(keras.Load(oracle.Corpus(t, "../cases/precision/weather.keras")))
	set := must(data.Open(oracle.Corpus(t, "../cases/precision/weather.npz")))
	q := must(layers.Quantize(m, quantizers.Config{}))
	if err := train.Calibrate(t.Context(), q, set.Train); err != nil {
		t.Fatal(err)
	}
	// Four tensors of bytes add about a tenth of the float model's error.
	float := must(train.Evaluate(t.Context(), m, set.Test))["mse"]
	got := must(train.Evaluate(t.Context(), q, set.Test))["mse"]
	if !(got < 1.5*float) {
		t.Errorf("the squared error goes from %v to %v", float, got)
	}
}

// The sums of two bytes lie so densely among four codes that one is always near a tie.
func TestNarrowSumsOfBytesExportExactly(t *testing.T) {
	m := must(keras.Load(oracle.Corpus(t, "../cases/precision/prelu_first.keras")))
	set := must(data.Open(oracle.Corpus(t, "../cases/precision/prelu_first.npz")))
	q := must(layers.Quantize(m, quantizers.Config{WeightBits: 2, ActivationBits: 2}))
	if err := train.Calibrate(t.Context(), q, set.Train); err != nil {
		t.Fatal(err)
	}
	frozen := must(convert.Freeze(q))
	checkExports(t, exported{frozen, nettest.Inputs(1, frozen, samples)})
}
