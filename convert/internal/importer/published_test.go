package importer_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var (
	trainAll = flag.Bool("train-all", false, "also train and export the large models")
	folder   = flag.String("models", "", "check the files of this `folder`, and not the project's cases; "+
		"NAME@3x48x192+64.onnx has inputs of those shapes")
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// An imported is a file's model, with samples and what the file's own runtime gives for them.
type imported struct {
	path  string
	model *layers.Model
	x     []tensor.Tensor
	want  [][]float32
}

func casePaths(t *testing.T) (paths []string) {
	patterns := []string{filepath.Join(*folder, "*")}
	if *folder == "" {
		cases := oracle.Corpus(t, "../cases")
		patterns = []string{filepath.Join(cases, "frameworks", "*"), filepath.Join(cases, "published", "*")}
	}
	for _, pattern := range patterns {
		paths = append(paths, must(filepath.Glob(pattern))...)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		float := strings.HasSuffix(path, ".onnx") || strings.HasSuffix(path, ".tflite")
		return !float || strings.Contains(path, "microwakeword") // which holds integers
	})
}

func optionsFor(path string) (o convert.OpenOptions) {
	name := strings.Replace(filepath.Base(path), "ppocr_cls.", "@3x48x192.", 1)
	_, text, given := strings.Cut(strings.TrimSuffix(name, filepath.Ext(name)), "@")
	if given {
		lists := "[[" + strings.NewReplacer("x", ",", "+", "],[").Replace(text) + "]]"
		must(0, json.Unmarshal([]byte(lists), &o.InputShapes))
	}
	return o
}

// openAll opens the files, and runs them in their runtimes.
func openAll(t *testing.T, paths []string) (all []imported) {
	if len(paths) == 0 {
		t.Fatal("found no .onnx or .tflite file")
	}
	dir := t.TempDir()
	args := []string{dir}
	for _, path := range paths {
		opened, err := convert.Open(path, optionsFor(path))
		if err != nil || opened.Model == nil {
			t.Errorf("%s gives no float model: %v", filepath.Base(path), err)
			continue
		}
		all = append(all, imported{path: path, model: opened.Model})
		args = append(args, path, string(must(json.Marshal(opened.Model.InputShapes()))))
	}
	oracle.Python(t, oracle.Runtimes, "testdata/run.py", args...)
	for n := range all {
		c, arrays := &all[n], must(npy.ReadFile(filepath.Join(dir, fmt.Sprint(n, ".npz"))))
		for i, shape := range c.model.InputShapes() {
			x := arrays[fmt.Sprint("x", i)]
			batch := slices.Concat(x.Shape[:1], shape)
			c.x = append(c.x, tensor.New(tensor.WithShape(batch...), tensor.WithBacking(x.Data)))
		}
		for i := range c.model.OutputShapes() {
			c.want = append(c.want, arrays[fmt.Sprint("y", i)].Float32())
		}
	}
	return all
}

// decibels returns the ratio of a signal to its error.
func decibels(got, want []float32) float64 {
	if len(got) != len(want) {
		return math.Inf(-1)
	}
	signal, noise := math.SmallestNonzeroFloat64, math.SmallestNonzeroFloat64
	for i, w := range want {
		signal, noise = signal+math.Pow(float64(w), 2), noise+math.Pow(float64(got[i]-w), 2)
	}
	return 10 * math.Log10(signal/noise)
}

func (c imported) checkFloat(t *testing.T, m *layers.Model) {
	t.Helper()
	for i, y := range must(m.Predict(c.x...)) {
		// Float32 sums in another order are far closer, and a misread operator far further.
		ratio := decibels(y.(*tensor.Dense).Float32s(), c.want[i])
		if !(ratio >= 60) {
			t.Errorf("output %d is %.1f dB from its runtime's, want 60", i, ratio)
		}
	}
}

// trained returns the model after one step of training with quantizers.
func (c imported) trained(t *testing.T) *integer.Model {
	t.Helper()
	quantized := must(layers.Quantize(c.model, quantizers.Config{ActivationBits: 8}))
	set := &data.Set{Train: must(data.FromTensors(c.x, nil))}
	if _, err := train.Fit(t.Context(), quantized, set, train.Options{Epochs: 1}); err != nil {
		t.Fatal(err)
	}
	frozen, err := convert.Freeze(quantized)
	if err != nil {
		t.Fatal(err)
	}
	return frozen
}

func TestPublishedFiles(t *testing.T) {
	var asONNX, asLite []nettest.Case
	for _, c := range openAll(t, casePaths(t)) {
		name := filepath.Base(c.path)
		t.Run(name, func(t *testing.T) {
			c.checkFloat(t, c.model)
			if !*trainAll && !strings.Contains(c.path, "frameworks") {
				return
			}
			saved := filepath.Join(t.TempDir(), "saved.keras")
			must(0, keras.Save(c.model, saved))
			c.checkFloat(t, must(keras.Load(saved)))

			frozen := c.trained(t)
			frozen.Name = name
			asONNX = append(asONNX, nettest.NewCase(t, frozen, 1, func(w io.Writer, m *integer.Model) error {
				return onnx.Write(w, m, onnx.Options{})
			}))
			asLite = append(asLite, nettest.NewCase(t, frozen, 1, func(w io.Writer, m *integer.Model) error {
				return tflite.Write(w, m, tflite.Options{})
			}))
		})
	}
	if asLite != nil {
		nettest.Agree(t, "../../onnx/testdata/run.py", asONNX)
		checkOnMicro(t, asLite)
	}
}

func checkOnMicro(t *testing.T, cases []nettest.Case) {
	var jobs []lite.Job
	for _, c := range cases {
		jobs = append(jobs, lite.Job{File: c.File, Inputs: c.Inputs, Runtimes: []string{lite.Micro}})
	}
	for i, results := range lite.Run(t, jobs...) {
		result := results[lite.Micro]
		equal := func(got, want tensor.Tensor) bool { return reflect.DeepEqual(got.Data(), want.Data()) }
		if result.Err != nil || !slices.EqualFunc(result.Outputs, cases[i].Want, equal) {
			t.Errorf("%s: TFLite Micro does not give the engine's integers (error %v)", cases[i].Name, result.Err)
		}
	}
}
