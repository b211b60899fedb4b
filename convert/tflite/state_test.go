package tflite_test

import (
	"os"
	"slices"
	"testing"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
)

func TestStatesAreVariables(t *testing.T) {
	models := []*integer.Model{nettest.Tangled(target("portable"))}
	for seed := range *networks / 2 {
		name := []string{"portable", "micro"}[seed%2]
		models = append(models, nettest.Streaming(seed, target(name), nettest.Options{Wide: seed%4 == 3}))
	}
	var jobs []lite.Job
	for seed, m := range models {
		runtimes := []string{lite.Micro}
		if m.Target == "portable" {
			runtimes = append(runtimes, lite.Default, lite.Reference)
		}
		file, inputs := written(t, m, tflite.Options{}), nettest.Inputs(seed, m, 80)
		jobs = append(jobs, lite.Job{File: file, Inputs: inputs, Runtimes: runtimes, Sequence: true})
	}
	for i, results := range lite.Run(t, jobs...) {
		m, job := models[i], jobs[i]
		want := run(m, job.Inputs)
		read, err := tflite.Read(job.File)
		if err != nil {
			t.Errorf("%s: %v", m.Name, err)
			continue
		}
		results["read back"] = lite.Result{Outputs: run(read, job.Inputs)}
		for runtime, got := range results {
			if err := compare(got, want); err != nil {
				t.Errorf("%s on %s: %v", m.Name, runtime, err)
			}
		}
	}
}

func TestWakeWordAgreesWithMicro(t *testing.T) {
	file := must(os.ReadFile(oracle.Corpus(t, "../cases/published/microwakeword_nabu.tflite")))
	m := must(tflite.Read(file))
	inputs := nettest.Inputs(0, m, 1000)
	want := nettest.Codes(run(m, inputs)[0])
	t.Log(slices.Compact(slices.Sorted(slices.Values(want))))
	results := lite.Run(t, lite.Job{File: file, Inputs: inputs, Runtimes: []string{lite.Micro}, Sequence: true})
	for i, code := range results[0][lite.Micro].Outputs[0].Data().([]uint8) {
		if int32(code)-128 != want[i] {
			t.Fatalf("frame %d: got %d, want %d less 128", i, want[i], code)
		}
	}
}
