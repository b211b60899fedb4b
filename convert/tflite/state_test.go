package tflite_test

import (
	"os"
	"slices"
	"testing"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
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

func TestConvertedVariablesAgreeWithMicro(t *testing.T) {
	var jobs []lite.Job
	for _, name := range []string{"testdata/variables_real.tflite", "testdata/variables_quantized.tflite"} {
		file := must(os.ReadFile(name))
		inputs := nettest.Inputs(0, must(tflite.Read(file)), 100)
		jobs = append(jobs, lite.Job{File: file, Inputs: inputs, Runtimes: []string{lite.Micro}, Sequence: true})
	}
	for i, results := range lite.Run(t, jobs...) {
		if err := compare(results[lite.Micro], run(must(tflite.Read(jobs[i].File)), jobs[i].Inputs)); err != nil {
			t.Errorf("file %d: %v", i, err)
		}
	}
}

func TestWakeWordAgreesWithMicro(t *testing.T) {
	file := must(os.ReadFile(oracle.Corpus(t, "../cases/published/microwakeword_nabu.tflite")))
	// Noise is seldom the word, so its probability says little. The logit, two operators earlier, varies.
	cut := must(schema.Decode(file))
	main := &cut.Graphs[0]
	main.Outputs, cut.Signatures = main.Operators[len(main.Operators)-3].Outputs, nil
	inputs := nettest.Inputs(0, must(tflite.Read(file)), 1000)
	var jobs []lite.Job
	for _, file := range [][]byte{file, schema.Encode(cut)} {
		jobs = append(jobs, lite.Job{File: file, Inputs: inputs, Runtimes: []string{lite.Micro}, Sequence: true})
	}
	results := lite.Run(t, jobs...)

	var want []int32
	for _, code := range results[0][lite.Micro].Outputs[0].Data().([]uint8) {
		want = append(want, int32(code)-128)
	}
	if !slices.Equal(nettest.Codes(run(must(tflite.Read(file)), inputs)[0]), want) {
		t.Error("the probabilities differ")
	}
	logits := run(must(tflite.Read(jobs[1].File)), inputs)
	if err := compare(results[1][lite.Micro], logits); err != nil || nettest.Liveliness(logits[0]) < 0.5 {
		t.Errorf("the logits change in %.0f%% of the frames, and differ in %v", 100*nettest.Liveliness(logits[0]), err)
	}
}
