package keras_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"gorgonia.org/tensor"
)

func TestSoundLayersMatchKeras(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := []string{oracle.Root("docs", "sound.md"), dir}
	oracle.Python(t, oracle.Runtimes, "testdata/sound.py", args...)
	models := map[string]*layers.Model{}
	for _, name := range []string{"mel", "stft", "first"} {
		path := filepath.Join(dir, name)
		m := must(keras.Load(path + ".keras"))(t)
		matches(t, m, path+".npz")
		sameAsNew(t, m)
		quantizesAsItTrains(t, m, batches(must(npy.ReadFile(path+".npz"))(t), "x")[0])
		check(t, keras.Save(m, path+".ours.keras"))
		models[path], args = m, append(args, path+".ours.keras", path+".npz")
	}
	oracle.Python(t, oracle.Runtimes, "testdata/sound.py", args...)
	for path, m := range models {
		matches(t, m, path+".npz")
	}
}

// sameAsNew checks that a new STFTSpectrogram starts with the kernels that Keras gave the model's.
func sameAsNew(t *testing.T, m *layers.Model) {
	t.Helper()
	for _, l := range m.Layers() {
		loaded, ok := l.(*layers.STFTSpectrogram)
		if !ok || loaded.Name == "trained" {
			continue
		}
		fresh := *loaded
		fresh.Base = layers.Base{}
		_, err := layers.Sequential(layers.Input(m.InputShapes()[0]...), &fresh)
		if loaded.Name == "named_by_scipy" {
			if err == nil || !strings.Contains(err.Error(), `the window "flattop" is not supported`) {
				t.Errorf("got %v, want the window refused", err)
			}
			continue
		}
		check(t, err)
		for i, v := range fresh.Variables() {
			if err := near(v.Values(), loaded.Variables()[i].Values(), 0); err != nil {
				t.Errorf("%s: %s: %v", loaded.Name, v.Name, err)
			}
		}
	}
}

// quantizesAsItTrains checks that the frozen features are within a code of float, and are those of training.
func quantizesAsItTrains(t *testing.T, float *layers.Model, x tensor.Tensor) {
	t.Helper()
	m := must(layers.Quantize(float, quantizers.Config{ActivationBits: 8}))(t)
	check(t, train.CalibrateRanges(t.Context(), m, must(data.FromTensors([]tensor.Tensor{x}, nil))(t), 0))
	m = must(keras.Load(file(t, "quantized.keras", encoded(t, m, ".keras"))))(t)
	frozen := must(convert.Freeze(m))(t)
	input := frozen.Inputs[0]
	if input.Type != integer.Int16 || input.Scale != 0x1p-15 {
		t.Errorf("got an input of %v at the scale %v, want a microphone's samples", input.Type, input.Scale)
	}
	program := must(cpu.Compile(plans.Of(m), cpu.Options{Batch: x.Shape()[0]}))(t)
	copy(program.Inputs[0], floats(x))
	check(t, program.Forward(program.Batch))
	ideal := must(float.Predict(x))(t)
	for i, y := range must(must(integer.NewEngine(frozen))(t).Predict(x))(t) {
		out := frozen.Outputs[i]
		if !slices.Equal(floats(y), program.Outputs[i]) {
			t.Errorf("%s: training has other features than the engine", out.Name)
		}
		for j, want := range floats(ideal[i]) {
			miss := float64(floats(y)[j] - want)
			if strings.HasPrefix(out.Name, "angle") { // rounding decides between π and −π
				miss = math.Remainder(miss, 2*math.Pi)
			}
			if math.Abs(miss) > float64(out.Scale) {
				t.Errorf("%s: feature %d: got %v, want %v within %v", out.Name, j, floats(y)[j], want, out.Scale)
				break
			}
		}
	}
}

func TestSoundLayersRefuseWhatTheyCannotDo(t *testing.T) {
	for want, stack := range map[string][]layers.Layer{
		`got "phase"`:          {layers.Input(300, 1), &layers.STFTSpectrogram{Mode: "phase"}},
		"no axis for channels": {layers.Input(3000, 1), &layers.MelSpectrogram{}},
		"to mirror":            {layers.Input(1000), &layers.MelSpectrogram{}},
		"of one frame":         {layers.Input(100), &layers.MFCC{}},
		"1 to 40 coefficients": {layers.Input(1000), &layers.MFCC{NumCoefficients: 41}},
		"480 numbers":          {layers.Input(1000), &layers.MFCC{Window: []float64{1, 2}}},
		"an exponent of 3":     {layers.Input(1000), &layers.MFCC{MagExp: 3}},
		"passes no gradient":   {layers.Input(1000, 1), &layers.Dense{Units: 1}, &layers.MFCC{}},
	} {
		m, err := layers.Sequential(stack...)
		if err == nil {
			_, err = cpu.Compile(plans.Of(m), cpu.Options{Batch: 1, Train: true})
		}
		if err == nil {
			_, err = layers.Quantize(m, quantizers.Config{})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
