// Keywords trains a keyword spotter, takes it to 4-bit weights, and writes it as C
// for a microcontroller:
//
//	go run ./examples/keywords -data features.npz -classes 12 -o keywords.c
//
// The data holds 49 frames of 10 features for each clip, as MLPerf Tiny's does.
// Without -data it makes up some words. board/main.c shows the board's side.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

const frames, features = 49, 10

func main() {
	dataPath := flag.String("data", "", "the clips' features and labels (default: made-up words)")
	classes := flag.Int("classes", 10, "the number of words")
	epochs := flag.Int("epochs", 20, "epochs in float; a quarter as many follow at 4 bits")
	output := flag.String("o", "keywords.c", "the C file, which gets a header beside it")
	flag.Parse()
	if _, err := run(context.Background(), *dataPath, *classes, *epochs, *output); err != nil {
		log.Fatal(err)
	}
}

// spotter is a small network of depthwise separable convolutions.
func spotter(classes int) (*layers.Model, error) {
	stack := []layers.Layer{layers.Input(frames, features, 1)}
	add := func(l layers.Layer) {
		stack = append(stack, l, &layers.BatchNormalization{Momentum: 0.9}, &layers.ReLU{})
	}
	add(&layers.Conv2D{Filters: 32, KernelSize: []int{10, 4}, Strides: []int{2}, Padding: "same", NoBias: true})
	for range 3 {
		add(&layers.DepthwiseConv2D{KernelSize: []int{3}, Padding: "same", NoBias: true})
		add(&layers.Conv2D{Filters: 32, KernelSize: []int{1}, NoBias: true})
	}
	stack = append(stack, &layers.GlobalAveragePooling2D{}, &layers.Dense{Units: classes, Activation: "softmax"})
	return layers.Sequential(stack...)
}

// run returns the accuracy that the board will have.
func run(ctx context.Context, dataPath string, classes, epochs int, output string) (accuracy float64, err error) {
	set := &data.Set{Train: words{classes, 1000, 0}, Test: words{classes, 200, 1}}
	if dataPath != "" {
		if set, err = data.Open(dataPath); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, set.Close()) }()
	}
	model, err := spotter(classes)
	if err != nil {
		return 0, err
	}
	recipe := train.Options{Epochs: epochs, BatchSize: 32, LearningRate: 0.01}
	if _, err := train.Fit(ctx, model, set, recipe); err != nil {
		return 0, err
	}

	q, err := layers.Quantize(model, quantizers.Config{Target: "micro", WeightBits: 4})
	if err != nil {
		return 0, err
	}
	recipe.Epochs, recipe.LearningRate = (epochs+3)/4, 0
	if _, err := train.Fit(ctx, q, set, recipe); err != nil {
		return 0, err
	}
	r, err := report.New(ctx, q, set.Test, report.Options{Float: model})
	if err != nil {
		return 0, err
	}
	fmt.Print(r)

	// A few clips go into the C with their answers, so that the board can check itself.
	frozen, err := convert.Freeze(q)
	if err != nil {
		return 0, err
	}
	clips, err := train.InputCodes(ctx, frozen, train.Sample(set.Test, 4))
	if err != nil {
		return 0, err
	}
	return r.Integer["accuracy"], convert.Export(frozen, output, convert.Options{TestVectors: clips})
}
