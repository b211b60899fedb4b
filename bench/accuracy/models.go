package main

import (
	"slices"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// fromScratch trains a classifier of ten classes in float.
func fromScratch(body []layers.Layer, set *data.Set, epochs int) task {
	head := &layers.Dense{Units: 10, Activation: "softmax"}
	m := must(layers.Sequential(append(body, &layers.GlobalAveragePooling2D{}, head)...))
	must(train.Fit(ctx, m, set, train.Options{Epochs: epochs, LearningRate: 3e-3}))
	return task{m, set, train.Options{Epochs: 5}}
}

func unit(l layers.Layer) []layers.Layer {
	return []layers.Layer{l, &layers.BatchNormalization{}, &layers.ReLU{}}
}

func conv(filters, stride int, kernel ...int) []layers.Layer {
	return unit(&layers.Conv2D{
		Filters: filters, KernelSize: kernel, Strides: []int{stride}, Padding: "same", NoBias: true,
	})
}

func separable(filters, stride int) []layers.Layer {
	depthwise := &layers.DepthwiseConv2D{KernelSize: []int{3}, Strides: []int{stride}, Padding: "same", NoBias: true}
	return append(unit(depthwise), conv(filters, 1, 1)...)
}

func dscnn() []layers.Layer {
	return slices.Concat([]layers.Layer{layers.Input(49, 10, 1)}, conv(64, 2, 10, 4),
		separable(64, 1), separable(64, 1), separable(64, 1), separable(64, 1))
}

func mobileNet() []layers.Layer {
	return slices.Concat([]layers.Layer{layers.Input(28, 28, 1), &layers.Rescaling{Scale: 1.0 / 255}},
		conv(16, 2, 3), separable(32, 1), separable(64, 2), separable(64, 1), separable(128, 2), separable(128, 1))
}
