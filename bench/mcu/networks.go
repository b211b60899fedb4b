package main

import (
	"context"
	"math/rand/v2"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A network is a classifier with random weights, whose shapes no kernel was written for.
type network struct {
	name  string
	input []int
	body  []layers.Layer
}

func networks() []network {
	conv := func(filters, size int) layers.Layer {
		return &layers.Conv2D{Filters: filters, KernelSize: []int{size}, Padding: "same", Activation: "relu"}
	}
	conv1D := func(filters, size int) layers.Layer {
		return &layers.Conv1D{Filters: filters, KernelSize: []int{size}, Padding: "same", Activation: "relu"}
	}
	separable := func(filters, size, stride int) layers.Layer {
		return &layers.SeparableConv2D{
			Filters: filters, KernelSize: []int{size}, Strides: []int{stride}, Padding: "same", Activation: "relu",
		}
	}
	return []network{
		{"plain", []int{28, 28, 3}, []layers.Layer{
			conv(6, 5), &layers.MaxPooling2D{}, conv(19, 5), &layers.MaxPooling2D{}, conv(35, 3),
			&layers.GlobalAveragePooling2D{},
		}},
		{"conv1d", []int{125, 6}, []layers.Layer{
			conv1D(18, 7), &layers.MaxPooling1D{}, conv1D(37, 5), &layers.MaxPooling1D{}, conv1D(50, 3),
			&layers.GlobalAveragePooling1D{},
		}},
		{"separable", []int{30, 30, 3}, []layers.Layer{
			conv(10, 3), separable(21, 3, 1), separable(38, 5, 2), separable(53, 3, 1), separable(75, 3, 2),
			&layers.GlobalAveragePooling2D{},
		}},
		{"gru", []int{49, 10}, []layers.Layer{
			&layers.GRU{Recurrence: layers.Recurrence{Units: 64, ReturnSequences: true}},
			&layers.GRU{Recurrence: layers.Recurrence{Units: 64}},
		}},
	}
}

// freeze returns the network at 8 bits, calibrated on noise.
func (n network) freeze() (*integer.Model, error) {
	const samples = 8
	all := append([]layers.Layer{layers.Input(n.input...)}, n.body...)
	m, err := layers.Sequential(append(all, &layers.Dense{Units: 10})...)
	if err != nil {
		return nil, err
	}
	if m, err = layers.Quantize(m, quantizers.Config{ActivationBits: 8}); err != nil {
		return nil, err
	}
	r, noise := rand.New(rand.NewPCG(1, 1)), make([]float32, samples*shapes.Size(n.input))
	for i := range noise {
		noise[i] = r.Float32()
	}
	x := tensor.New(tensor.WithShape(append([]int{samples}, n.input...)...), tensor.WithBacking(noise))
	source, err := data.FromTensors([]tensor.Tensor{x}, nil)
	if err != nil {
		return nil, err
	}
	if err := train.Calibrate(context.Background(), m, source); err != nil {
		return nil, err
	}
	return convert.Freeze(m)
}
