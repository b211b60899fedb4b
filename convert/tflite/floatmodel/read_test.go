package floatmodel_test

import (
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/tflite/floatmodel"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/oracle/lite"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func Example() {
	file, err := os.ReadFile("../testdata/classifier_float32.tflite")
	if err != nil {
		log.Fatal(err)
	}
	model, err := floatmodel.Read(file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.InputNames(), model.InputShapes(), model.OutputNames(), model.OutputShapes())
	// Output: [image] [[8 8 16]] [scores] [[4]]
}

func noise(r *rand.Rand, shape []int32) tensor.Tensor {
	sizes := []int{4}
	for _, n := range shape[1:] {
		sizes = append(sizes, int(n))
	}
	x := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(sizes...))
	for i := range x.Float32s() {
		x.Float32s()[i] = 8*r.Float32() - 4
	}
	return x
}

func TestAgainstRuntimes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	paths := must(filepath.Glob("../testdata/*_float*.tflite"))
	var jobs []lite.Job
	for _, path := range paths {
		job := lite.Job{File: must(os.ReadFile(path)), Runtimes: []string{lite.Micro}}
		if strings.Contains(path, "float16") {
			job.Runtimes[0] = lite.Reference // TFLite Micro has no float16
		}
		g := must(schema.Decode(job.File)).Graphs[0]
		for _, i := range g.Inputs {
			job.Inputs = append(job.Inputs, noise(r, g.Tensors[i].Shape))
		}
		jobs = append(jobs, job)
	}
	for i, results := range lite.Run(t, jobs...) {
		result, file := results[jobs[i].Runtimes[0]], must(schema.Decode(jobs[i].File))
		if result.Err != nil {
			t.Fatalf("%s: %v", paths[i], result.Err)
		}
		for j, output := range file.Graphs[0].Outputs {
			file.Graphs[0].Outputs = []int32{output}
			model, err := floatmodel.Read(schema.Encode(file))
			if err != nil {
				t.Errorf("%s, output %d: %v", paths[i], j, err)
				continue
			}
			got := must(model.Predict(jobs[i].Inputs...))[0].Data().([]float32)
			want := result.Outputs[j].Data().([]float32)
			// Sums of a few hundred float32 terms, in another order.
			if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 2e-5 }) {
				t.Errorf("%s, output %d (%v): got %v, want %v",
					paths[i], j, model.OutputNames(), got[:min(len(got), 8)], want[:min(len(want), 8)])
			}
		}
	}
}

func TestRefusesQuantizedModels(t *testing.T) {
	for _, name := range []string{"hybrid", "classifier_int8"} {
		if _, err := floatmodel.Read(must(os.ReadFile("../testdata/" + name + ".tflite"))); err == nil ||
			!strings.Contains(err.Error(), "int8 CONV_2D") {
			t.Errorf("%s: got error %v, want one that names the int8 CONV_2D", name, err)
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	refused := 0
	for _, path := range must(filepath.Glob("../testdata/*_float*.tflite")) {
		file := must(schema.Decode(must(os.ReadFile(path))))
		for _, output := range file.Graphs[0].Outputs {
			file.Graphs[0].Outputs = []int32{output}
			whole := schema.Encode(file)
			for range 100 {
				damaged := slices.Clone(whole)
				for range 3 {
					binary.LittleEndian.PutUint32(damaged[r.IntN(len(whole)/4)*4:], uint32(r.IntN(12)-2))
				}
				if _, err := floatmodel.Read(damaged); err != nil {
					refused++
				}
			}
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}
