package convert_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// features returns a model of a weight, a year, a flag and a constant, with samples.
func features(t *testing.T, c quantizers.Config) (float, quantized *layers.Model, x tensor.Tensor) {
	means, deviations := []float32{3000, 76, 0.4, 1}, []float32{850, 3.7, 0.5, 0}
	m := must(layers.Sequential(layers.Input(4), layers.Named("norm", &layers.BatchNormalization{}), &layers.Dense{Units: 8}))
	norm, rng, values := m.Plan().Blocks[0].Norm, rand.New(rand.NewPCG(1, 1)), make([]float32, 4*samples)
	for i := range values {
		c := i % 4
		values[i], norm.Mean.Data[c], norm.Variance.Data[c] = means[c]+deviations[c]*float32(rng.NormFloat64()), means[c], deviations[c]*deviations[c]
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
	if db := decibels(floats(must(m.Predict(x))), floats(must(must(integer.NewEngine(must(convert.Freeze(q)))).Predict(x)))); !(db > 24) {
		t.Errorf("%.1f dB from the float model", db)
	}

	// The width is saved, and does not follow the weights once they have moved.
	copy(q.Plan().Blocks[1].Norm.Variance.Data, []float32{1, 1, 1, 1})
	path := filepath.Join(t.TempDir(), "q.keras")
	if err := keras.Save(q, path); err != nil {
		t.Fatal(err)
	}
	if got := must(convert.Freeze(must(keras.Load(path)))).Inputs[0].Type; got != integer.Int16 {
		t.Errorf("the input reloads as %v", got)
	}
}

func TestWideInputsExportExactly(t *testing.T) {
	_, q, x := features(t, quantizers.Config{})
	m := must(convert.Freeze(q))
	codes := must(m.Quantize(x))
	want := must(must(integer.NewEngine(m)).Run(codes...))
	var file bytes.Buffer
	if err := tflite.Write(&file, m, tflite.Options{}); err != nil {
		t.Fatal(err)
	}
	for runtime, got := range lite.Run(t, lite.Job{File: file.Bytes(), Inputs: codes, Runtimes: []string{lite.Micro, lite.Default, lite.Reference}})[0] {
		if got.Err != nil || !slices.Equal(nettest.Codes(got.Outputs[0]), nettest.Codes(want[0])) {
			t.Errorf("%s differs: %v", runtime, got.Err)
		}
	}
	c := nettest.NewCase(t, m, 1, func(w io.Writer, m *integer.Model) error { return onnx.Write(w, m, onnx.Options{}) })
	c.Inputs, c.Want = codes, want
	nettest.Agree(t, "onnx/testdata/run.py", []nettest.Case{c})
}
