// Command quantizeml trains one float model at 4 bits with qat and then with
// QuantizeML, on the same samples for the same epochs, and prints the accuracy
// and the speed of each.
//
//	go run ./bench/quantizeml
//
// QuantizeML must be installed, by scripts/install-oracles tf.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var (
	envs    = flag.String("envs", cmp.Or(os.Getenv("QAT_PEERS"), ".peers"), "the folder of the peers' Python environments")
	model   = flag.String("model", "../shared/corpus/mlperf-tiny/resnet8.h5", "a Keras 2 classifier with a softmax")
	samples = flag.String("data", "../shared/corpus/data/cifar10.npz", "its training and test data")
	limit   = flag.Int("samples", 1<<30, "use only the first `N` samples of each split")
	epochs  = flag.Int("epochs", 1, "how long to train")
	bits    = flag.Int("bits", 4, "the width of weights and activations")
	rates   = flag.String("rates", "3e-5,1e-4", "QuantizeML's learning rates for Adam, each with a row of its own")
)

// A result is one toolkit's. Seconds covers quantizing, calibrating and training.
type result struct {
	Accuracy, Seconds float64
	Samples           int
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	fmt.Println("| Toolkit | Accuracy | Seconds | Samples/s |\n|---|---|---|---|")
	row := func(name string, r result) {
		fmt.Printf("| %s | %.2f%% | %.1f | %.0f |\n", name, 100*r.Accuracy, r.Seconds, float64(r.Samples**epochs)/r.Seconds)
	}
	row("`qat`", ours())
	for rate := range strings.SplitSeq(*rates, ",") {
		row("QuantizeML, learning rate "+rate, theirs(rate))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func first(source data.Source) data.Source {
	indices := make([]int, min(*limit, source.Len()))
	for i := range indices {
		indices[i] = i
	}
	return data.Subset(source, indices)
}

func ours() result {
	ctx, float, set := context.Background(), must(keras.Load(*model)), must(data.Open(*samples))
	set.Train, set.Test = first(set.Train), first(set.Test)
	start := time.Now()
	q := must(layers.Quantize(float, quantizers.Config{Target: "fixedpoint", WeightBits: *bits, ActivationBits: *bits}))
	must(train.Fit(ctx, q, set, train.Options{Epochs: *epochs}))
	seconds := time.Since(start).Seconds()
	return result{must(train.Evaluate(ctx, q, set.Test))["accuracy"], seconds, set.Train.Len()}
}

func theirs(rate string) (r result) {
	cmd := exec.Command(filepath.Join(*envs, "tf", "bin", "python"), "bench/quantizeml/train.py",
		*model, *samples, fmt.Sprint(*limit), fmt.Sprint(*epochs), fmt.Sprint(*bits), rate)
	cmd.Env, cmd.Stderr = append(os.Environ(), "TF_USE_LEGACY_KERAS=1", "TF_CPP_MIN_LOG_LEVEL=3"), os.Stderr
	if err := json.Unmarshal(must(cmd.Output()), &r); err != nil {
		log.Fatal(err)
	}
	return r
}
