// Command concat times integer.QuantizedConcat beside TensorFlow's op, on the
// same large shapes and ranges, and prints the table of docs/quantized-concat.md.
//
//	go run ./bench/concat
//
// Both use every core that the process may. TensorFlow must be installed, by
// scripts/install-oracles tf.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

var envs = flag.String("envs", cmp.Or(os.Getenv("QAT_PEERS"), ".peers"), "the folder of the peers' Python environments")

// A job joins an input of this shape for each range, on the last axis.
type job struct {
	Type   string
	Shape  []int
	Ranges [][2]float32
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	var jobs []job
	for _, kind := range []string{"quint8", "qint32"} {
		for _, shape := range [][]int{{16, 56, 56, 64}, {64, 28, 28, 100}, {1 << 22}} {
			jobs = append(jobs, job{kind, shape, [][2]float32{{-1, 2}, {0, 6}, {-3, 1}}})
		}
	}
	fmt.Println("| Each input | TensorFlow, ms | `Apply` | Faster by | `Reuse` | Faster by | A plain copy |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|")
	for i, theirs := range tensorFlow(jobs) {
		inputs, concat := jobs[i].inputs(), integer.QuantizedConcat{Axis: len(jobs[i].Shape) - 1}
		var y integer.RangedTensor
		fresh := median(func() { y = must(concat.Apply(inputs...)) })
		reused := median(func() { y = must(concat.Reuse(y, inputs...)) })
		for j := range inputs {
			inputs[j].Min, inputs[j].Max = y.Min, y.Max
		}
		copied := median(func() { y = must(integer.QuantizedConcat{}.Reuse(y, inputs...)) })
		fmt.Printf("| %s %v | %.2f | %.2f | %.1f | %.2f | %.1f | %.2f |\n",
			jobs[i].Type, jobs[i].Shape, 1e3*theirs, 1e3*fresh, theirs/fresh, 1e3*reused, theirs/reused, 1e3*copied)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func (j job) inputs() (inputs []integer.RangedTensor) {
	random := rand.NewChaCha8([32]byte{})
	for _, r := range j.Ranges {
		noise := make([]byte, 4*shapes.Size(j.Shape))
		must(random.Read(noise))
		t := integer.RangedTensor{Shape: j.Shape, Codes: noise[:len(noise)/4], Min: r[0], Max: r[1]}
		if j.Type == "qint32" {
			t.Codes = parallel.View[int32](noise)
		}
		inputs = append(inputs, t)
	}
	return inputs
}

// median returns the usual seconds of a step, over one second of them.
func median(step func()) float64 {
	var times []time.Duration
	for begun := time.Now(); time.Since(begun) < time.Second; {
		start := time.Now()
		step()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2].Seconds()
}

func tensorFlow(jobs []job) (seconds []float64) {
	cmd := exec.Command(filepath.Join(*envs, "tf", "bin", "python"), "-B", "bench/concat/time_tf.py")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(jobs))), os.Stderr
	cmd.Env = append(os.Environ(), "PYTHONPATH=../shared/peers", "TF_CPP_MIN_LOG_LEVEL=3")
	must(0, json.Unmarshal(must(cmd.Output()), &seconds))
	return seconds
}
