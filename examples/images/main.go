// Images trains a classifier on a folder that has a folder of images for each
// class, and writes model.keras, model.tflite, labels.txt and report.html:
//
//	go run ./examples/images -data photos -size 64 -o out
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func main() {
	folder := flag.String("data", "", "the folder of classes, or of train/ and test/")
	size := flag.Int("size", 64, "the side that images are resized to")
	epochs := flag.Int("epochs", 20, "epochs in float; a quarter as many follow with quantization")
	output := flag.String("o", ".", "the folder to write to")
	flag.Parse()
	if *folder == "" {
		log.Fatal("usage: images -data FOLDER")
	}
	if err := run(context.Background(), *folder, *size, *epochs, *output); err != nil {
		log.Fatal(err)
	}
}

// classifier takes pixels from 0 to 255, as a camera gives them.
func classifier(size, classes int) (*layers.Model, error) {
	stack := []layers.Layer{layers.Input(size, size, 3), &layers.Rescaling{Scale: 1.0 / 255}}
	for _, filters := range []int{16, 32, 64} {
		conv := &layers.Conv2D{Filters: filters, KernelSize: []int{3}, Strides: []int{2}, Padding: "same", NoBias: true}
		stack = append(stack, conv, &layers.BatchNormalization{Momentum: 0.9}, &layers.ReLU{})
	}
	scores := &layers.Dense{Units: classes, Activation: "softmax"}
	return layers.Sequential(append(stack, &layers.Flatten{}, &layers.Dropout{Rate: 0.3}, scores)...)
}

// holdOut makes every fifth sample a test sample.
func holdOut(set *data.Set) {
	var kept, held []int
	for i := range set.Train.Len() {
		if i%5 == 4 {
			held = append(held, i)
		} else {
			kept = append(kept, i)
		}
	}
	set.Train, set.Test = data.Subset(set.Train, kept), data.Subset(set.Train, held)
}

func run(ctx context.Context, folder string, size, epochs int, output string) (err error) {
	set, err := data.Open(folder)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	if set.Train == nil || len(set.Classes) < 2 {
		return fmt.Errorf("%s: want a folder of training images for each of two classes or more", folder)
	}
	if set.Test == nil {
		holdOut(set)
	}
	if err := os.MkdirAll(output, 0o777); err != nil {
		return err
	}

	model, err := classifier(size, len(set.Classes))
	if err != nil {
		return err
	}
	recipe := train.Options{Epochs: epochs, BatchSize: 32, Augment: data.Augmentation{Flip: true}, ValidationSplit: 0.1}
	if _, err := train.Fit(ctx, model, set, recipe); err != nil {
		return err
	}
	q, err := layers.Quantize(model, quantizers.Config{})
	if err != nil {
		return err
	}
	recipe.Epochs = (epochs + 3) / 4
	if _, err := train.Fit(ctx, q, set, recipe); err != nil {
		return err
	}

	r, err := report.New(ctx, q, set.Test, report.Options{Float: model, Classes: set.Classes})
	if err != nil {
		return err
	}
	fmt.Print(r)
	frozen, err := convert.Freeze(q)
	if err != nil {
		return err
	}
	return errors.Join(
		keras.Save(q, filepath.Join(output, "model.keras")),
		convert.Export(frozen, filepath.Join(output, "model.tflite")),
		convert.WriteFiles(
			convert.File{Path: filepath.Join(output, "labels.txt"), Data: []byte(strings.Join(set.Classes, "\n") + "\n")},
			convert.File{Path: filepath.Join(output, "report.html"), Data: []byte(r.HTML())},
		),
	)
}
