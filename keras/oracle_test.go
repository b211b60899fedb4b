package keras_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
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

// matches checks a model against the inputs and outputs in an .npz file.
func matches(t *testing.T, m *layers.Model, golden string) {
	t.Helper()
	arrays := must(npy.ReadFile(golden))(t)
	var inputs []tensor.Tensor
	for _, x := range numbered(arrays, "x") {
		inputs = append(inputs, tensor.New(tensor.WithShape(x.Shape...), tensor.WithBacking(x.Float32())))
	}
	outputs, wanted := must(m.Predict(inputs...))(t), numbered(arrays, "y")
	if len(outputs) != len(wanted) {
		t.Fatalf("got %d outputs, want %d", len(outputs), len(wanted))
	}
	for i, y := range wanted {
		name, want, got := m.OutputNames()[i], y.Float32(), outputs[i].(*tensor.Dense).Float32s()
		if !slices.Equal(outputs[i].Shape(), y.Shape) {
			t.Errorf("%s: got shape %v, want %v", name, outputs[i].Shape(), y.Shape)
			continue
		}
		span, worst := float64(max(slices.Max(want), 0)-min(slices.Min(want), 0)), 0.0
		for j := range want {
			worst = max(worst, math.Abs(float64(got[j]-want[j])))
		}
		if !(worst <= tolerance*span) {
			t.Errorf("%s: off by %g in a range of %g", name, worst, span)
		}
	}
}

// A handBack collects the files that Keras is to run.
type handBack struct {
	args   []string
	models []*layers.Model
}

func (h *handBack) add(t *testing.T, m *layers.Model, path, inputs string) {
	h.args, h.models = append(h.args, path, inputs, filepath.Join(t.TempDir(), "y.npz")), append(h.models, m)
}

func (h *handBack) run(t *testing.T, environment string) {
	oracle.Python(t, environment, "testdata/predict.py", h.args...)
	for i, m := range h.models {
		t.Run("in Keras/"+filepath.Base(h.args[3*i]), func(t *testing.T) { matches(t, m, h.args[3*i+2]) })
	}
}

func TestEveryClass(t *testing.T) {
	covered, written := map[string]bool{}, t.TempDir()
	var back handBack
	for _, environment := range []string{oracle.Runtimes, oracle.TensorFlow} {
		folder := t.TempDir()
		t.Run(environment, func(t *testing.T) { oracle.Python(t, environment, "testdata/cases.py", folder) })
		paths := must(filepath.Glob(filepath.Join(folder, "*.[kh]*")))(t)
		if len(paths) == 0 {
			t.Skip("Keras made no models")
		}
		for _, path := range paths {
			name := environment + "_" + filepath.Base(path)
			golden, saved := strings.TrimSuffix(path, filepath.Ext(path))+".npz", filepath.Join(written, name)
			var m *layers.Model
			if t.Run(name, func(t *testing.T) {
				m = must(keras.Load(path))(t)
				layers.Walk(m, func(l layers.Layer) { covered[layers.Class(l)] = true })
				matches(t, m, golden)
				matches(t, must(m.Clone())(t), golden)
				check(t, keras.Save(m, saved))
				matches(t, must(keras.Load(saved))(t), golden)
				roundTrip(t, m, saved)
				roundTrip(t, must(layers.Quantize(m, quantizers.Config{WeightBits: 4}))(t), filepath.Join(t.TempDir(), name))
			}) && m != nil && !strings.HasPrefix(name, oracle.TensorFlow+"_masks") { // Keras 3 has other rules for masks
				back.add(t, m, saved, golden)
			}
		}
	}
	for _, class := range layers.Classes() {
		if !covered[class] && !strings.HasPrefix(class, "test") && !slices.Contains(aliases, class) {
			t.Errorf("class %s has no case in testdata/cases.py", class)
		}
	}
	back.run(t, oracle.Runtimes)
}

// aliases lists the classes that only some versions of Keras write for an
// operation that has a case.
var aliases = []string{"ops.Abs"}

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

// gaps holds the corpus models that do not load, with the classes that they need.
var gaps = map[string][]string{
	"lambda_refuse": {"Lambda"},
}

func TestCorpus(t *testing.T) {
	for _, path := range must(filepath.Glob(filepath.Join(oracle.Corpus(t, "keras"), "*")))(t) {
		stem := strings.TrimSuffix(path, filepath.Ext(path))
		if strings.HasSuffix(stem, ".golden") || strings.HasSuffix(stem, "_weights") {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			m, err := keras.Load(path)
			if classes := gaps[filepath.Base(stem)]; classes != nil {
				refused(t, err, classes...)
				return
			}
			if _, open := errors.AsType[*keras.ShapeError](err); open {
				shape := must(npy.ReadFile(stem + ".golden.npz"))(t)["x"].Shape[1:]
				m, err = keras.Load(path, keras.Options{InputShapes: [][]int{shape}})
			}
			check(t, err)
			matches(t, m, stem+".golden.npz")
		})
	}
}

func TestMLPerfTiny(t *testing.T) {
	var back handBack
	random := rand.New(rand.NewPCG(1, 1))
	for name, scale := range map[string]float32{"resnet8": 255, "kws": 4, "vww": 1, "sww": 1, "ad": -30} {
		path := oracle.Corpus(t, "mlperf-tiny/"+name+".h5")
		m := must(keras.Load(path))(t)
		shape := append([]int{4}, m.InputShapes()[0]...)
		x := make([]float32, kernel.Size(shape))
		for i := range x {
			x[i] = scale * random.Float32()
		}
		var file bytes.Buffer
		inputs := filepath.Join(t.TempDir(), "x.npz")
		check(t, npy.Write(&file, map[string]npy.Array{"x": {Shape: shape, Data: x}}))
		check(t, os.WriteFile(inputs, file.Bytes(), 0o600))
		back.add(t, m, path, inputs)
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
