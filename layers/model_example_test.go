package layers_test

import (
	"fmt"
	"log"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

func ExampleSequential() {
	model, err := layers.Sequential(
		layers.Input(28, 28, 1),
		&layers.Conv2D{Filters: 8, KernelSize: []int{3}, Padding: "same", NoBias: true},
		&layers.BatchNormalization{},
		&layers.ReLU{},
		&layers.GlobalAveragePooling2D{},
		layers.Named("logits", &layers.Dense{Units: 10}),
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(model.Summary())
	// Output:
	// Model "sequential"
	// Layer                     Class                   Output shape  Weights
	// input_layer               InputLayer              (28, 28, 1)   0
	// conv2d                    Conv2D                  (28, 28, 8)   72
	// batch_normalization       BatchNormalization      (28, 28, 8)   32
	// re_lu                     ReLU                    (28, 28, 8)   0
	// global_average_pooling2d  GlobalAveragePooling2D  (8)           0
	// logits                    Dense                   (10)          90
	// 194 weights, of which 178 are trainable
}

func ExampleFunctional() {
	x := layers.Input(16)
	y := layers.Chain(x, &layers.Dense{Units: 32, Activation: "relu"}, &layers.Dense{Units: 16})
	model, err := layers.Functional([]*layers.InputLayer{x}, layers.Call(&layers.Add{Average: true}, x, y))
	if err != nil {
		log.Fatal(err)
	}
	quantized, err := layers.Quantize(model, quantizers.Config{Target: "fixedpoint", ActivationBits: 4})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(quantized.Layer("dense").(*layers.Quantized).OutputQuantizer.Bits)
	fmt.Println(layers.Class(quantized.Layer("add")))
	// Output:
	// 4
	// QuantizedAdd
}
