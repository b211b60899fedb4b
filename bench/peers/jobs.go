package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// jobs times quantizing, reporting and learning from the float model, each as a whole process:
// through the command, and through the library.
func jobs(names []string) {
	fmt.Print("\n### Whole jobs\n\n| Network | Job | Command, s | Its peak, MiB | Library, s | Its peak, MiB |\n")
	fmt.Println("|---|---|--:|--:|--:|--:|")
	self, err := os.Executable()
	check(err)
	for _, name := range names {
		model, samples := jobFiles(name)
		quantized := work(name + ".quantized.keras")
		for _, c := range []struct {
			job     string
			command []string
		}{
			{"quantize", []string{"quantize", model, "--allow-chance", "-o", quantized}},
			{"report", []string{"report", quantized, "-o", work("report.html")}},
			{"distill", []string{
				"train", model, "--weight-bits", "4", "--epochs", "1", "--allow-chance", "-o", work("trained.keras"),
			}},
		} {
			command := timeProcess(work("qat"), append(c.command, "--data", samples)...)
			library := timeProcess(self, libraryCall, c.job, c.command[1], samples, work("library.keras"))
			fmt.Printf("| %s | %s | %s | %s |\n", name, c.job, command, library)
		}
	}
}

// jobFiles returns a model and its data: ResNet-8 with CIFAR-10, or another network with noise.
func jobFiles(name string) (model, samples string) {
	if name == "resnet8" {
		return filepath.Join(*shared, "corpus/mlperf-tiny/resnet8.h5"), filepath.Join(*shared, "corpus/data/cifar10.npz")
	}
	const count = 64
	model, samples = networkFile(name), work(name+".noise.npz")
	m, err := keras.Load(model)
	check(err)
	x := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(append([]int{count}, m.InputShapes()[0]...)...))
	rng, values := rand.New(rand.NewPCG(1, 1)), x.Float32s()
	for i := range values {
		values[i] = float32(rng.NormFloat64())
		if name == "transformer" {
			values[i] = float32(rng.IntN(1000))
		}
	}
	file, err := os.Create(samples)
	check(err)
	check(convert.Samples{Inputs: []tensor.Tensor{x}}.Write(file))
	check(file.Close())
	return model, samples
}

// timeProcess returns the seconds and the peak MiB of a process, as two cells of a table.
func timeProcess(program string, args ...string) string {
	// A child's peak starts from its parent's size, so a small process stands between.
	const measure = `import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)`
	var stderr strings.Builder
	cmd := exec.Command(interpreter("rt"), append([]string{"-c", measure, program}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), ourSettings...), &stderr
	start := time.Now()
	peak, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v\n%s", args, err, &stderr)
	}
	return digits(time.Since(start).Seconds()) + " | " + strings.TrimSpace(string(peak))
}

// libraryCall is the first argument with which this program runs one job through the library.
const libraryCall = "library"

func runInLibrary(job, model, samples, result string) {
	ctx := context.Background()
	m, err := keras.Load(model)
	check(err)
	set, err := data.Open(samples)
	check(err)
	switch job {
	case "report":
		source := set.Test
		if source == nil {
			source = set.Train
		}
		r, err := report.New(ctx, m, source)
		check(err)
		check(os.WriteFile(result+".html", []byte(r.HTML()), 0o600))
		return
	case "quantize":
		m, err = layers.Quantize(m, quantizers.Config{})
		check(err)
		err = train.Calibrate(ctx, m, set.Train)
	case "distill":
		m, err = layers.Quantize(m, quantizers.Config{WeightBits: 4})
		check(err)
		_, err = train.Fit(ctx, m, set, train.Options{})
	}
	check(err)
	check(keras.Save(m, result))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
