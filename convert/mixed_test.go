package convert_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var mixedNetworks = flag.Int("mixed", len(motifs), "the number of random networks with mixed widths")

// A mixedCase is a frozen model with a batch of codes, and the engine's results.
type mixedCase struct {
	*integer.Model
	inputs, want []tensor.Tensor
}

func caseOn(q *layers.Model, name string, x tensor.Tensor) mixedCase {
	m := must(convert.Freeze(q))
	m.Name = name
	codes := must(m.Quantize(x))
	return mixedCase{m, codes, must(must(integer.NewEngine(m)).Run(codes...))}
}

func (c mixedCase) gives(outputs []tensor.Tensor) bool {
	return slices.EqualFunc(outputs, c.want, func(a, b tensor.Tensor) bool {
		return slices.Equal(nettest.Codes(a), nettest.Codes(b))
	})
}

func (c mixedCase) equals(other *integer.Model) bool {
	return c.gives(must(must(integer.NewEngine(other)).Run(c.inputs...)))
}

// export writes the model into dir, and returns the path.
func (c mixedCase) export(t *testing.T, dir, extension string, o ...convert.Options) string {
	path := filepath.Join(dir, c.Name+extension)
	if err := convert.Export(c.Model, path, o...); err != nil {
		t.Fatalf("%s: %v", c.Name, err)
	}
	return path
}

func TestMixedWidths(t *testing.T) {
	var cases []mixedCase
	for seed := range *mixedNetworks {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			float, config := mixedNetwork(seed)
			q := calibrated(t, float, config)
			// Each of some twenty roundings to a byte leaves 35 to 40 dB. A kernel of 4 bits leaves about 20.
			floor := map[int]float64{8: 20, 4: 8}[config.WeightBits]
			checkNearFloat(t, float, q, floor)
			set := &data.Set{Train: must(data.FromTensors([]tensor.Tensor{inputs()}, nil))}
			if _, err := train.Fit(t.Context(), q, set, train.Options{}); err != nil {
				t.Fatal(err)
			}
			checkNearFloat(t, float, q, floor)
			c := caseOn(q, fmt.Sprint("mixed", seed), must(inputs().Slice(tensor.S(0, 4))))
			checkReadsBack(t, c, q)
			cases = append(cases, c)
		})
	}
	checkEverywhere(t, cases)
}

func checkNearFloat(t *testing.T, float, q *layers.Model, floor float64) {
	want := must(float.Predict(inputs()))
	got := must(must(integer.NewEngine(must(convert.Freeze(q)))).Predict(inputs()))
	for i := range want {
		db := decibels(floats(want[i:i+1]), floats(got[i:i+1]))
		if !(db > floor) {
			t.Errorf("output %d is %.1f dB from the float model's", i, db)
		}
	}
}

func checkReadsBack(t *testing.T, c mixedCase, q *layers.Model) {
	dir := t.TempDir()
	saved := filepath.Join(dir, "saved.keras")
	if err := keras.Save(q, saved); err != nil {
		t.Fatal(err)
	}
	if !c.equals(must(convert.Freeze(must(keras.Load(saved))))) {
		t.Error("the .keras file gives other integers")
	}
	for _, extension := range []string{".npz", ".tflite"} {
		opened, err := convert.Open(c.export(t, dir, extension))
		if err != nil || !c.equals(opened.Frozen) {
			t.Errorf("the %s file does not give the same integers: %v", extension, err)
		}
	}
}

func checkEverywhere(t *testing.T, cases []mixedCase) {
	t.Run("TFLite", func(t *testing.T) { checkOnTFLite(t, cases) })
	t.Run("ONNX", func(t *testing.T) { checkOnONNX(t, cases) })
	t.Run("C", func(t *testing.T) { checkInC(t, cases) })
}

// checkOnTFLite runs each file on the runtimes for which it is said to be exact.
func checkOnTFLite(t *testing.T, cases []mixedCase) {
	var jobs []lite.Job
	for _, c := range cases {
		job := lite.Job{File: must(os.ReadFile(c.export(t, t.TempDir(), ".tflite"))), Inputs: c.inputs}
		job.Sequence = len(c.States) > 0
		promised, exceptions, _ := tflite.Exactness(c.Model) // it has just been written
		for _, name := range promised {
			job.Runtimes = append(job.Runtimes, map[string][]string{
				tflite.Micro: {lite.Micro}, tflite.LiteReference: {lite.Reference},
				tflite.LiteRT: {lite.Default, lite.Reference},
			}[name]...)
		}
		if !slices.Contains(job.Runtimes, lite.Micro) ||
			c.Target == "portable" && !slices.Contains(job.Runtimes, lite.Reference) {
			t.Fatalf("%s is exact only on %q: %q", c.Name, promised, exceptions)
		}
		jobs = append(jobs, job)
	}
	for i, results := range lite.Run(t, jobs...) {
		for runtime, r := range results {
			if r.Err != nil || !cases[i].gives(r.Outputs) {
				t.Errorf("%s differs on %s: %v", cases[i].Name, runtime, r.Err)
			}
		}
	}
}

func checkOnONNX(t *testing.T, cases []mixedCase) {
	var files []nettest.Case
	for _, c := range cases {
		if c.Target == "portable" {
			file := must(os.ReadFile(c.export(t, t.TempDir(), ".onnx")))
			files = append(files, nettest.Case{Name: c.Name, File: file, Inputs: c.inputs, Want: c.want})
		}
	}
	nettest.Agree(t, "onnx/testdata/run.py", files)
}

// checkInC links the models into one program, which prints the name of each that fails its self test.
func checkInC(t *testing.T, cases []mixedCase) {
	dir := t.TempDir()
	program, source := filepath.Join(dir, "program"), filepath.Join(dir, "main.c")
	args := []string{"-std=c99", "-Wall", "-Wconversion", "-Werror", "-o", program, source}
	var includes, calls strings.Builder
	for _, c := range cases {
		args = append(args, c.export(t, dir, ".c", convert.Options{TestVectors: c.inputs}))
		fmt.Fprintf(&includes, "#include \"%s.h\"\n", c.Name)
		fmt.Fprintf(&calls, "if (%s_self_test(arena) != 0) puts(%[1]q);\n", c.Name)
	}
	const form = "#include <stdio.h>\n%sstatic long long arena[1 << 16];\nint main(void) {\n%s}\n"
	text := fmt.Sprintf(form, &includes, &calls)
	if err := os.WriteFile(source, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	oracle.Run(t, "gcc", args...)
	failed := oracle.Run(t, program)
	if len(failed) > 0 {
		t.Errorf("these give other integers:\n%s", failed)
	}
}
