package convert_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A convolution, its batch norm and its ReLU become one integer layer.
func ExampleFreeze() {
	model, err := layers.Sequential(layers.Input(28, 28, 1),
		&layers.Conv2D{Filters: 8, KernelSize: []int{3}}, &layers.BatchNormalization{}, &layers.ReLU{},
		&layers.MaxPooling2D{})
	if err != nil {
		log.Fatal(err)
	}
	set, err := data.Open("../testdata/fashion.npz")
	if err != nil {
		log.Fatal(err)
	}
	quantized, err := layers.Quantize(model, quantizers.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := train.Calibrate(context.Background(), quantized, set.Train); err != nil {
		log.Fatal(err)
	}
	frozen, err := convert.Freeze(quantized)
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range frozen.Layers {
		fmt.Printf("%T %v %v\n", l.Op, l.Output.Type, l.Output.Shape)
	}
	// Output:
	// *integer.Conv int8 [26 26 8]
	// *integer.MaxPool int8 [13 13 8]
}
