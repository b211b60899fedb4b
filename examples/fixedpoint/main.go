// Command fixedpoint computes on fixed-point tensors by hand, and then gives a
// layer of its own a quantized form.
//
//	go run ./examples/fixedpoint
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"gorgonia.org/gorgonia"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

func main() {
	if err := errors.Join(byHand(), ownLayer()); err != nil {
		log.Fatal(err)
	}
}

func byHand() error {
	a, errA := quantizers.NewFixedPoint([]float32{1.5, -2.25}, []int{1, 2}, 7, 2)
	b, errB := quantizers.NewFixedPoint([]float32{0.125, 0.5}, []int{1, 2}, 7, 5)
	add := layers.QuantizedAdd{Add: layers.Add{Average: true}, OutputQuantizer: quantizers.NewOutputQuantizer(8, true, 2)}
	mean, err := add.Call(a, b)
	if err := errors.Join(errA, errB, err); err != nil {
		return err
	}
	fmt.Println("mean:", mean.Float32(), "after shifts of", add.AShift.Value(), "and", add.BShift.Value())

	joined, err := new(layers.QuantizedConcatenate).Call(a, mean)
	fmt.Println("joined:", joined)
	return err
}

// distance is |a − b|, written in gorgonia's ops, which have no integer form.
type distance struct{ layers.Base }

func (*distance) Emit(b *layers.Builder, _ *layers.Value) *layers.Value {
	return b.Gorgonia(func(x, _ gorgonia.Nodes) (*gorgonia.Node, error) {
		difference, err := gorgonia.Sub(x[0], x[1])
		if err != nil {
			return nil, err
		}
		return gorgonia.Abs(difference)
	}, b.Inputs())
}

func init() {
	layers.Register("Distance", &distance{})
	layers.RegisterQuantized(&distance{}, layers.QuantizedForm{
		AlignedInputs: true,
		Emit: func(_ layers.Layer, b *layers.Builder, _ *layers.Value) *layers.Value {
			larger, smaller := b.Call("", &layers.Maximum{}, b.Inputs()...), b.Call("", &layers.Minimum{}, b.Inputs()...)
			return b.Call("", &layers.Subtract{}, larger, smaller)
		},
	})
}

func ownLayer() error {
	x := layers.Input(8)
	y := layers.Call(&distance{}, layers.Call(&layers.Dense{Units: 4}, x), layers.Call(&layers.Dense{Units: 4}, x))
	model, err := layers.Functional([]*layers.InputLayer{x}, y)
	if err != nil {
		return err
	}
	// Rehearse calibrates on noise. With data, use layers.Quantize and train.Fit.
	frozen, err := train.Rehearse(context.Background(), model, quantizers.Config{Target: "fixedpoint"})
	if err != nil {
		return err
	}
	last := frozen.Layers[len(frozen.Layers)-1]
	fmt.Printf("%s ends in an %T\n", last.Name, last.Op)
	return nil
}
