// Train fine-tunes a Keras model at 4 bits and exports it:
//
//	go run ./examples/train testdata/fashion.keras testdata/fashion.npz fashion.tflite
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: train MODEL DATA OUTPUT")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, modelPath, dataPath, outputPath string) (err error) {
	model, err := keras.Load(modelPath)
	if err != nil {
		return err
	}
	set, err := data.Open(dataPath)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, set.Close()) }()

	float, err := train.Evaluate(ctx, model, set.Test)
	if err != nil {
		return err
	}
	fmt.Printf("float accuracy %.3f\n", float["accuracy"])

	q, err := layers.Quantize(model, quantizers.Config{WeightBits: 4, ActivationBits: 4})
	if err != nil {
		return err
	}
	_, err = train.Fit(ctx, q, set, train.Options{
		Epochs:    2,
		Augment:   data.Augmentation{Flip: true},
		Callbacks: []train.Callback{printEpoch},
	})
	if err != nil {
		return err
	}

	// A quantized model is scored on the integers that the device will compute.
	integer, err := train.Evaluate(ctx, q, set.Test)
	if err != nil {
		return err
	}
	fmt.Printf("integer accuracy %.3f\n", integer["accuracy"])

	frozen, err := convert.Freeze(q)
	if err != nil {
		return err
	}
	return convert.Export(frozen, outputPath)
}

func printEpoch(p *train.Progress) error {
	if p.Finished != nil {
		fmt.Printf("epoch %d: loss %.3f\n", p.Epoch, p.Loss)
	}
	return nil
}
