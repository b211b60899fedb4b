package keras_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"gorgonia.org/tensor"
)

// tolerance is a share of an output's range. Sums of float32 in another order
// differ by about 1e-6 of it, and any fault in a layer by far more.
const tolerance = 1e-4

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// numbered returns the array called stem, or those called stem0, stem1 and so on.
func numbered(arrays map[string]npy.Array, stem string) (all []npy.Array) {
	if a, ok := arrays[stem]; ok {
		return []npy.Array{a}
	}
	for {
		a, ok := arrays[fmt.Sprint(stem, len(all))]
		if !ok {
			return all
		}
		all = append(all, a)
	}
}

// batches returns the arrays that numbered does, as float32.
func batches(arrays map[string]npy.Array, stem string) (all []tensor.Tensor) {
	for _, a := range numbered(arrays, stem) {
		all = append(all, tensor.New(tensor.WithShape(a.Shape...), tensor.WithBacking(a.Float32())))
	}
	return all
}

func floats(t tensor.Tensor) []float32 { return t.(*tensor.Dense).Float32s() }

// near returns an error unless got is want, within the tolerance of its range or
// of the least range.
func near(got, want []float32, least float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d values, want %d", len(got), len(want))
	}
	span, worst := max(float64(max(slices.Max(want), 0)-min(slices.Min(want), 0)), least), 0.0
	for i := range want {
		worst = max(worst, math.Abs(float64(got[i]-want[i])))
	}
	if !(worst <= tolerance*span) {
		return fmt.Errorf("off by %g in a range of %g", worst, span)
	}
	return nil
}

// matches checks a model against the inputs and outputs in an .npz file.
func matches(t *testing.T, m *layers.Model, golden string) {
	t.Helper()
	arrays := must(npy.ReadFile(golden))(t)
	outputs, wanted := must(m.Predict(inputsFor(t, m, arrays)...))(t), batches(arrays, "y")
	if len(outputs) != len(wanted) {
		t.Fatalf("got %d outputs, want %d", len(outputs), len(wanted))
	}
	for i, y := range wanted {
		got, want := outputs[i].Shape(), withAxis(y).Shape()
		if !slices.Equal(got, want) {
			t.Errorf("%s: got shape %v, want %v", m.OutputNames()[i], got, want)
		} else if err := near(floats(outputs[i]), floats(y), 0); err != nil {
			t.Errorf("%s: %v", m.OutputNames()[i], err)
		}
	}
}

// withAxis gives a batch of scalars the axis that they have here.
func withAxis(batch tensor.Tensor) tensor.Tensor {
	if batch.Dims() > 1 {
		return batch
	}
	return tensor.New(tensor.WithShape(batch.Size(), 1), tensor.WithBacking(floats(batch)))
}

func inputsFor(t *testing.T, m *layers.Model, arrays map[string]npy.Array) (inputs []tensor.Tensor) {
	for _, x := range batches(arrays, "x") {
		inputs = append(inputs, withAxis(x))
	}
	if len(inputs) != len(m.InputNames()) {
		t.Fatalf("got %d inputs, want %d", len(m.InputNames()), len(inputs))
	}
	return inputs
}

// lookups stands for the environment of TensorFlow with Keras 3, whose lookup layers need both.
const lookups = "lookups"

// A handBack collects the files that Keras is to run.
type handBack struct {
	args   []string
	models []*layers.Model
}

func (h *handBack) add(m *layers.Model, path, inputs string) {
	h.args, h.models = append(h.args, path, inputs), append(h.models, m)
}

// run reports whether Keras, with no custom objects, predicts from each file what its model does.
func (h *handBack) run(t *testing.T, environment string) (passed []bool) {
	folder := t.TempDir()
	args := append([]string{environment, folder}, h.args...)
	if environment == lookups {
		environment = oracle.TensorFlow
	}
	oracle.Python(t, environment, "testdata/predict.py", args...)
	for i, m := range h.models {
		passed = append(passed, t.Run("in Keras/"+filepath.Base(h.args[2*i]), func(t *testing.T) {
			matches(t, m, filepath.Join(folder, fmt.Sprint(i, ".npz")))
		}))
	}
	return passed
}

// roundTrip checks that a model that is saved and loaded saves the same bytes.
func roundTrip(t *testing.T, m *layers.Model, path string) {
	t.Helper()
	check(t, keras.Save(m, path))
	var again bytes.Buffer
	check(t, keras.Write(&again, must(keras.Load(path))(t), path))
	if !bytes.Equal(again.Bytes(), must(os.ReadFile(path))(t)) {
		t.Errorf("%s changed when it was loaded and saved", filepath.Base(path))
	}
}

func TestMLPerfTiny(t *testing.T) {
	var back handBack
	random := rand.New(rand.NewPCG(1, 1))
	for name, scale := range map[string]float32{"resnet8": 255, "kws": 4, "vww": 1, "sww": 1, "ad": -30} {
		path := oracle.Corpus(t, "mlperf-tiny/"+name+".h5")
		m := must(keras.Load(path))(t)
		shape := append([]int{4}, m.InputShapes()[0]...)
		x := make([]float32, shapes.Size(shape))
		for i := range x {
			x[i] = scale * random.Float32()
		}
		var file bytes.Buffer
		inputs := filepath.Join(t.TempDir(), "x.npz")
		check(t, npy.Write(&file, map[string]npy.Array{"x": {Shape: shape, Data: x}}))
		check(t, os.WriteFile(inputs, file.Bytes(), 0o600))
		back.add(m, path, inputs)
	}
	back.run(t, oracle.TensorFlow)
}

func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got error %v, want one that says %q", err, word)
		}
	}
}

func TestManualListsEveryClass(t *testing.T) {
	manual := string(must(os.ReadFile(oracle.Root("docs", "layers.md")))(t))
	for _, class := range layers.Classes() {
		if !strings.HasPrefix(class, "test") && !strings.Contains(manual, "`"+strings.TrimPrefix(class, "ops.")+"`") {
			t.Errorf("docs/layers.md does not list %s", class)
		}
	}
}
