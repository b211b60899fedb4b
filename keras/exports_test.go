package keras_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A subject is a model at 8 bits after calibration alone.
type subject struct {
	name             string
	float, quantized *layers.Model
	frozen           *integer.Model
	x                []tensor.Tensor
	// codes is some of x as the device takes it, and want what the engine makes of that.
	codes, want []tensor.Tensor
}

func newSubject(t *testing.T, name string, m *layers.Model, c quantizers.Config, x []tensor.Tensor) *subject {
	t.Helper()
	s := &subject{name: name, float: m, quantized: must(layers.Quantize(m, c))(t), x: x}
	check(t, train.Calibrate(t.Context(), s.quantized, must(data.FromTensors(x, nil))(t)))
	s.frozen = must(convert.Freeze(s.quantized))(t)
	s.choose(t, x[0].Shape()[0])
	return s
}

// choose has the runtimes run only the first n samples.
func (s *subject) choose(t *testing.T, n int) {
	var some []tensor.Tensor
	for _, x := range s.x {
		shape := x.Shape().Clone()
		shape[0] = min(n, shape[0])
		some = append(some, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(floats(x)[:shape.TotalSize()])))
	}
	s.codes = must(s.frozen.Quantize(some...))(t)
	s.want = must(must(integer.NewEngine(s.frozen))(t).Run(s.codes...))(t)
}

func decibels(signal, got []float32) float64 {
	var power, noise float64
	for i, v := range signal {
		power, noise = math.Hypot(power, float64(v)), math.Hypot(noise, float64(v-got[i]))
	}
	return 20 * math.Log10(power/noise)
}

// keepsEachOutput wants each frozen output within 20 dB of float.
func (s *subject) keepsEachOutput(t *testing.T) {
	t.Helper()
	got := must(must(integer.NewEngine(s.frozen))(t).Predict(s.x...))(t)
	for i, want := range must(s.float.Predict(s.x...))(t) {
		db := decibels(floats(want), floats(got[i]))
		if !(db >= 20) && !slices.Equal(floats(want), floats(got[i])) {
			t.Errorf("%s is %.1f dB from float", s.float.OutputNames()[i], db)
		}
	}
}

// takesSteps trains the float and the quantized model for two steps, away from their
// own outputs, and exports the result.
func (s *subject) takesSteps(t *testing.T) {
	t.Helper()
	y := must(s.float.Predict(s.x...))(t)
	for _, target := range y {
		kernel.Scale(floats(target), 0.5, floats(target))
		floats(target)[0]++
	}
	set := &data.Set{Train: data.Subset(must(data.FromTensors(s.x, y))(t), []int{0, 1, 1, 0})}
	for _, m := range []*layers.Model{s.float, s.quantized} {
		var last *layers.Variable
		for _, v := range layers.Variables(m) {
			if v.Trainable() {
				last = v
			}
		}
		// The weight is watched on the way, since a run that does not help ends where it began.
		before, moved := last.Values(), false
		watch := func(*train.Progress) error {
			moved = !slices.Equal(before, last.Values())
			return nil
		}
		options := train.Options{BatchSize: 2, Loss: "mse", NoDistillation: true, Callbacks: []train.Callback{watch}}
		must(train.Fit(t.Context(), m, set, options))(t)
		if !moved {
			t.Errorf("training left the weight %q as it was", last.Name)
		}
	}
	must(convert.Encode(must(convert.Freeze(s.quantized))(t), "m.tflite", convert.Options{}))(t)
}

func (s *subject) encode(t *testing.T, path string, o convert.Options) []convert.File {
	t.Helper()
	files, err := convert.Encode(s.frozen, path, o)
	if err != nil {
		t.Fatalf("%s: %v", s.name, err)
	}
	return files
}

// inexact reports whether an output follows from a layer that the export says LiteRT computes otherwise.
func (s *subject) inexact(output int) bool {
	names, tainted := tflite.Inexact(s.frozen), map[*integer.Tensor]bool{}
	for _, l := range s.frozen.Layers {
		readsTainted := slices.ContainsFunc(l.Inputs, func(x *integer.Tensor) bool { return tainted[x] })
		tainted[l.Output] = readsTainted || slices.Contains(names, l.Name)
	}
	return tainted[s.frozen.Outputs[output]]
}

// excuses reports whether the export says that a runtime can give other codes for an output.
func (s *subject) excuses(t *testing.T, runtime string, output int) bool {
	_, exceptions, err := tflite.Exactness(s.frozen)
	check(t, err)
	wideSums := slices.Contains(exceptions, "not on LiteRT's default kernels, for a sum of int16 at unlike scales")
	return runtime != lite.Micro && s.inexact(output) || runtime == lite.Default && wideSums
}

// runtimes holds a check for each real runtime, and our own reader, that its codes are the engine's.
// Each starts one process for all the subjects.
var runtimes = map[string]func(*testing.T, []*subject){
	onMicro:  func(t *testing.T, all []*subject) { exactOnLite(t, all, lite.Micro) },
	onLiteRT: func(t *testing.T, all []*subject) { exactOnLite(t, all, lite.Default, lite.Reference) },
	readBack: exactWhenRead,
	onONNX:   exactOnONNX,
	inC:      exactInC,
}

func exactOnLite(t *testing.T, all []*subject, kernels ...string) {
	var jobs []lite.Job
	for _, s := range all {
		file := s.encode(t, "m.tflite", convert.Options{})[0].Data
		jobs = append(jobs, lite.Job{File: file, Inputs: s.codes, Runtimes: kernels})
	}
	for i, results := range lite.Run(t, jobs...) {
		s := all[i]
		for runtime, got := range results {
			if len(got.Outputs) != len(s.want) {
				t.Errorf("%s: got %d outputs: %v", s.name, len(got.Outputs), got.Err)
			}
			for j, y := range got.Outputs {
				if !slices.Equal(nettest.Codes(y), nettest.Codes(s.want[j])) && !s.excuses(t, runtime, j) {
					t.Errorf("%s: %s differs on the %s kernels", s.name, s.frozen.Outputs[j].Name, runtime)
				}
			}
		}
	}
}

func exactWhenRead(t *testing.T, all []*subject) {
	for _, s := range all {
		m, err := tflite.Read(s.encode(t, "m.tflite", convert.Options{})[0].Data)
		if err != nil {
			t.Errorf("%s: %v", s.name, err)
			continue
		}
		for j, y := range must(must(integer.NewEngine(m))(t).Run(s.codes...))(t) {
			if !slices.Equal(nettest.Codes(y), nettest.Codes(s.want[j])) {
				t.Errorf("%s: %s differs", s.name, s.frozen.Outputs[j].Name)
			}
		}
	}
}

func exactOnONNX(t *testing.T, all []*subject) {
	var cases []nettest.Case
	for _, s := range all {
		file := s.encode(t, "m.onnx", convert.Options{})[0].Data
		cases = append(cases, nettest.Case{Name: s.name, File: file, Inputs: s.codes, Want: s.want})
	}
	nettest.Agree(t, oracle.Root("convert", "onnx", "testdata", "run.py"), cases)
}

// exactInC runs each model's test of itself, which holds the engine's codes.
func exactInC(t *testing.T, all []*subject) {
	dir, head, body := t.TempDir(), "#include <stdio.h>\n#include <stdlib.h>\n", ""
	program := filepath.Join(dir, "program")
	args := []string{program + ".c", "-o", program}
	for i, s := range all {
		path := filepath.Join(dir, fmt.Sprintf("m%d.c", i))
		check(t, convert.WriteFiles(s.encode(t, path, convert.Options{TestVectors: s.codes})...))
		args, head = append(args, path), head+fmt.Sprintf("#include \"m%d.h\"\n", i)
		body += fmt.Sprintf("printf(\"%%d\\n\", (int)m%d_self_test(malloc(M%[1]d_ARENA_BYTES + 1)));\n", i)
	}
	check(t, os.WriteFile(program+".c", []byte(head+"int main(void) {\n"+body+"}\n"), 0o600))
	oracle.Run(t, "gcc", args...)
	failures := strings.Fields(string(oracle.Run(t, program)))
	for i, s := range all {
		if failures[i] != "0" {
			t.Errorf("%s: %s samples differ", s.name, failures[i])
		}
	}
}
