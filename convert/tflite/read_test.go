package tflite_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
)

// inputsFor returns random codes, from faint to full strength, since a real
// model saturates on loud noise.
func inputsFor(file []byte, batch int) []tensor.Tensor {
	m := must(tflite.Read(file))
	inputs := nettest.Inputs(1, m, batch)
	for i, x := range inputs {
		if codes, ok := x.Data().([]int8); ok {
			zero := int(m.Inputs[i].Zero)
			for j, code := range codes {
				codes[j] = int8(zero + (int(code)-zero)/(1+j/m.Inputs[i].Size()%4))
			}
		}
	}
	return inputs
}

// matchMicro checks that every output of each file is TFLite Micro's.
func matchMicro(t *testing.T, paths []string, batch int) {
	t.Helper()
	var jobs []lite.Job
	for _, path := range paths {
		file := must(os.ReadFile(path))
		if _, err := tflite.Read(file); err != nil {
			t.Fatalf("%s: %v", filepath.Base(path), err)
		}
		jobs = append(jobs, lite.Job{File: file, Inputs: inputsFor(file, batch), Runtimes: []string{lite.Micro}})
	}
	for i, results := range lite.Run(t, jobs...) {
		outputs := run(must(tflite.Read(jobs[i].File)), jobs[i].Inputs)
		if err := compare(results[lite.Micro], outputs); err != nil {
			t.Errorf("%s: TFLite Micro: %v", filepath.Base(paths[i]), err)
		}
		if nettest.Liveliness(outputs[0]) == 0 {
			t.Errorf("%s: the output does not depend on the input", filepath.Base(paths[i]))
		}
	}
}

func TestReadCorpus(t *testing.T) {
	paths := slices.Concat(
		must(filepath.Glob(filepath.Join(oracle.Corpus(t, "mlperf-tiny"), "*_int8.tflite"))),
		must(filepath.Glob(filepath.Join(oracle.Corpus(t, "tflite"), "*.tflite"))))
	if len(paths) < 9 {
		t.Fatalf("found only %v", paths)
	}
	matchMicro(t, paths, 32)
}

func TestReadBack(t *testing.T) {
	for i, m := range slices.Concat(random("portable"), random("micro")) {
		back, err := tflite.Read(written(t, m, tflite.Options{FloatIO: i%2 == 1}))
		if err != nil {
			t.Errorf("%s %s: %v", m.Target, m.Name, err)
			continue
		}
		inputs := nettest.Inputs(i, m, 8)
		if err := compare(lite.Result{Outputs: run(back, inputs)}, run(m, inputs)); err != nil {
			t.Errorf("%s %s: %v", m.Target, m.Name, err)
		}
		for j, y := range back.Outputs {
			if want := m.Outputs[j]; y.Name != want.Name || y.Scale != want.Scale || y.Zero != want.Zero || !slices.Equal(y.Shape, want.Shape) {
				t.Errorf("%s %s: got output %v, want %v", m.Target, m.Name, y, want)
			}
		}
	}
}
