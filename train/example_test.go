package train_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func ExampleFit() {
	model, err := keras.Load("../testdata/fashion.keras")
	if err != nil {
		log.Fatal(err)
	}
	set, err := data.Open("../testdata/fashion.npz")
	if err != nil {
		log.Fatal(err)
	}
	quantized, err := layers.Quantize(model, quantizers.Config{WeightBits: 4, ActivationBits: 4})
	if err != nil {
		log.Fatal(err)
	}
	history, err := train.Fit(context.Background(), quantized, set, train.Options{})
	if err != nil {
		log.Fatal(err)
	}
	metrics, err := train.Evaluate(context.Background(), quantized, set.Test)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v, distilled: %v, accuracy of the integers: %.1f\n",
		history.Losses, history.Distilled, metrics["accuracy"])
	// Output: [crossentropy], distilled: true, accuracy of the integers: 0.9
}
