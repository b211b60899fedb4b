// Command families times one training step of each layer family beside Keras 3,
// on JAX and on TensorFlow, and prints the table of docs/layers.md.
//
//	go run ./bench/families
//
// The peers must be installed, by scripts/install-oracles rt tf.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

var (
	envs    = flag.String("envs", cmp.Or(os.Getenv("QAT_PEERS"), ".peers"), "the folder of the Python environments")
	pattern = flag.String("run", "", "time only the families that match this `regexp`")
	budget  = flag.Duration("time", 200*time.Millisecond, "how long to repeat each step, of which the quickest counts")
)

// batch is that of families.py.
const batch = 32

// A timing is Keras's step on the model that it saved.
type timing struct {
	Family, Path string
	Seconds      float64
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	folder := filepath.Join(*envs, "bench", "families")
	if err := os.MkdirAll(folder, 0o755); err != nil {
		log.Fatal(err)
	}
	jax, tensorFlow := theirs("rt", "jax", folder), theirs("tf", "tensorflow", folder)
	fmt.Println("| Family | Keras on JAX, ms | Keras on TensorFlow, ms | qat, float | Gain | qat, 8 bits | Gain |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|")
	for i, t := range jax {
		m, best := must(keras.Load(t.Path)), min(t.Seconds, tensorFlow[i].Seconds)
		fmt.Printf("| %s | %.1f | %.1f |", t.Family, 1e3*t.Seconds, 1e3*tensorFlow[i].Seconds)
		for _, m := range []*layers.Model{m, must(layers.Quantize(m, quantizers.Config{}))} {
			seconds := ours(m)
			fmt.Printf(" %.1f | %.1f× |", 1e3*seconds, best/seconds)
		}
		fmt.Println()
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func ours(m *layers.Model) float64 {
	step, least := must(train.Stepper(context.Background(), m, batch)), math.Inf(1)
	for n, began := 0, time.Now(); n < 3 || time.Since(began) < *budget; n++ {
		start := time.Now()
		if err := step(); err != nil {
			log.Fatal(err)
		}
		least = min(least, time.Since(start).Seconds())
	}
	return least
}

func theirs(environment, backend, folder string) (all []timing) {
	var stderr bytes.Buffer
	python := filepath.Join(*envs, environment, "bin", "python")
	cmd := exec.Command(python, "bench/families/families.py", folder, fmt.Sprint(budget.Seconds()), *pattern)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KERAS_BACKEND="+backend), &stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	for line := range bytes.Lines(out) {
		var t timing
		if err := json.Unmarshal(line, &t); err != nil {
			log.Fatalf("%s: %v", line, err)
		}
		all = append(all, t)
	}
	return all
}
