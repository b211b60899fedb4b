package main

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
)

// qat runs the command, and returns all that it printed.
func qat(t *testing.T, args ...string) string {
	t.Helper()
	var printed strings.Builder
	status := run(t.Context(), args, &console{stdout: &printed, stderr: &printed})
	if status != 0 {
		t.Fatalf("qat %v: status %d\n%s", args, status, &printed)
	}
	return printed.String()
}

// A trial is a model that the command has exported, with the engine's codes for some data.
type trial struct {
	name, dir string
	x, y      tensor.Tensor
}

func newTrial(t *testing.T, name, model, data, scale string, flags ...string) trial {
	t.Helper()
	dir := t.TempDir()
	path := func(extension string) string { return filepath.Join(dir, "model"+extension) }
	shared := []string{"--data", data, "--input-scale", scale, "--logits"}
	outputs := []string{"-o", path(".keras"), "-o", path(".tflite"), "-o", path(".onnx"), "-o", path(".c")}
	qat(t, slices.Concat([]string{"convert", model}, outputs, shared, flags)...)
	qat(t, append([]string{"predict", path(".keras"), "--codes", "-o", path(".npz")}, shared...)...)
	arrays := must(npy.ReadFile(path(".npz")))
	batch := func(a npy.Array) tensor.Tensor {
		return tensor.New(tensor.WithShape(a.Shape...), tensor.WithBacking(a.Data))
	}
	r := trial{name, dir, batch(arrays["x_codes"]), batch(arrays["y_codes"])}
	codes := slices.Compact(slices.Sorted(slices.Values(nettest.Codes(r.y))))
	if len(codes) < 32 {
		t.Fatalf("%s: only %d different output codes, which would hide faults", name, len(codes))
	}
	return r
}

func (r trial) file(extension string) []byte {
	return must(os.ReadFile(filepath.Join(r.dir, "model"+extension)))
}

func agreeOnLite(t *testing.T, trials []trial, runtimes ...string) {
	t.Helper()
	var jobs []lite.Job
	for _, r := range trials {
		jobs = append(jobs, lite.Job{File: r.file(".tflite"), Inputs: []tensor.Tensor{r.x}, Runtimes: runtimes})
	}
	for i, results := range lite.Run(t, jobs...) {
		for _, runtime := range runtimes {
			got := results[runtime]
			if got.Err != nil || !slices.Equal(nettest.Codes(got.Outputs[0]), nettest.Codes(trials[i].y)) {
				t.Errorf("%s differs from the engine on %s (error: %v)", trials[i].name, runtime, got.Err)
			}
		}
	}
}

func TestResNetOnMicro(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	images := 50
	if *long {
		images = 250
	}
	cifar := must(npy.ReadFile(oracle.Corpus(t, "data/cifar10.npz")))
	data := saveInputs(t, npy.Array{
		Shape: []int{images, 32, 32, 3},
		Data:  cifar["x_test"].Data.([]uint8)[:images*32*32*3],
	})
	var trials []trial
	for _, bits := range []string{"8", "4"} {
		model := oracle.Corpus(t, "mlperf-tiny/resnet8.h5")
		trials = append(trials, newTrial(t, bits+" bits", model, data, "1",
			"--weight-bits", bits, "--activation-bits", bits))
	}
	agreeOnLite(t, trials, lite.Micro)
}

func TestMLPerfTinyOnEveryRuntime(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	var trials []trial
	var cases []nettest.Case
	scales := map[string]string{"ad": "1", "kws": "1", "sww": "1"}
	if *long {
		scales["resnet8"], scales["vww"] = "1", "1/255"
	}
	for name, scale := range scales {
		stem := "mlperf-tiny/" + name
		r := newTrial(t, name, oracle.Corpus(t, stem+".h5"), oracle.Corpus(t, stem+"_eval.npz"), scale)
		trials = append(trials, r)
		cases = append(cases, nettest.Case{
			Name:   name,
			File:   r.file(".onnx"),
			Inputs: []tensor.Tensor{r.x},
			Want:   []tensor.Tensor{r.y},
		})

		program := filepath.Join(r.dir, "filter")
		oracle.Run(t, "gcc", "-O2", "-I", r.dir, filepath.Join(r.dir, "model.c"), "testdata/filter.c", "-o", program)
		filter := exec.CommandContext(t.Context(), program)
		filter.Stdin = bytes.NewReader(r.x.(*tensor.Dense).Raw)
		if !bytes.Equal(must(filter.Output()), r.y.(*tensor.Dense).Raw) {
			t.Errorf("%s differs from the engine in C", name)
		}
	}
	agreeOnLite(t, trials, lite.Micro, lite.Default, lite.Reference)
	nettest.Agree(t, oracle.Root("convert", "onnx", "testdata", "run.py"), cases)
}

func TestEthosRunsEveryOperator(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	// noise returns the path of two pictures to calibrate on.
	noise := func(side, channels int) string {
		r, pixels := rand.New(rand.NewPCG(1, 2)), make([]float32, 2*side*side*channels)
		for i := range pixels {
			pixels[i] = r.Float32()
		}
		return saveInputs(t, npy.Array{Shape: []int{2, side, side, channels}, Data: pixels})
	}
	resnet := []string{
		oracle.Corpus(t, "mlperf-tiny/resnet8.h5"), "--data", oracle.Corpus(t, "mlperf-tiny/resnet8_eval.npz"),
	}
	commands := [][]string{
		resnet,
		slices.Concat(resnet, []string{"--weight-bits", "4"}),
		slices.Concat(resnet, []string{"--weight-bits", "4", "--target", "ethos-u"}),
	}
	if *long {
		commands = append(commands,
			[]string{sharedCase(t, "published/unet_stm32.h5"), "--data", noise(64, 1), "--activation-bits", "8"},
			[]string{sharedCase(t, "published/seeed_yolov5.tflite"), "--data", noise(192, 3), "--activation-bits", "8"})
	}
	var files [][]byte
	for _, args := range commands {
		path := filepath.Join(t.TempDir(), "model.tflite")
		qat(t, append([]string{"convert", "-o", path}, args...)...)
		files = append(files, must(os.ReadFile(path)))
	}
	for i, left := range lite.OnCPU(t, files...) {
		if left != "" {
			t.Errorf("%v: Vela: %s", commands[i], left)
		}
	}
}

// saveInputs returns the path of a data file with these samples.
func saveInputs(t *testing.T, x npy.Array) string {
	t.Helper()
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "inputs.npz")
	err := cmp.Or(npy.Write(&file, map[string]npy.Array{"x": x}), os.WriteFile(path, file.Bytes(), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return path
}
