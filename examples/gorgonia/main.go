// Gorgonia trains a model in a graph of its own, with its own cost and a stock
// solver. One of the model's layers is written in gorgonia's ops.
//
//	go run ./examples/gorgonia
package main

import (
	"fmt"
	"log"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
)

// Siren computes sin(Frequency × x·kernel).
type Siren struct {
	layers.Base
	Units     int     `keras:"units"`
	Frequency float64 `keras:"frequency,default=8"`
}

// With this, keras.Load reads files whose class "Siren" was written in Python.
func init() { layers.Register("Siren", &Siren{}) }

// Emit implements [layers.Layer].
func (l *Siren) Emit(b *layers.Builder, x *layers.Value) *layers.Value {
	kernel := b.Weight(layers.Weight{
		Name:        "kernel",
		Shape:       []int{x.Channels(), l.Units},
		Initializer: layers.Initializer{Class: "GlorotUniform"},
	})
	return b.Gorgonia(func(inputs, weights G.Nodes) (*G.Node, error) {
		product := G.Must(G.Mul(inputs[0], weights[0]))
		return G.Sin(G.Must(G.Mul(product, G.NewConstant(float32(l.Frequency)))))
	}, []*layers.Value{x}, kernel)
}

func main() {
	before, after, err := run()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the largest error went from %.3f to %.3f\n", before, after)
}

// ripples returns the points of a grid, and the height of a surface at each.
func ripples(side int) (points, heights *tensor.Dense) {
	var x, y []float32
	for i := range side * side {
		a, b := 2*float64(i/side)/float64(side)-1, 2*float64(i%side)/float64(side)-1
		x, y = append(x, float32(a), float32(b)), append(y, float32(math.Sin(3*a)*math.Cos(2*b)))
	}
	points = tensor.New(tensor.WithShape(len(y), 2), tensor.WithBacking(x))
	heights = tensor.New(tensor.WithShape(len(y), 1), tensor.WithBacking(y))
	return points, heights
}

// largestError runs the model outside any graph, on another grid than it trains on.
func largestError(model *layers.Model) (worst float64, err error) {
	points, heights := ripples(9)
	outputs, err := model.Predict(points)
	if err != nil {
		return 0, err
	}
	for i, y := range outputs[0].Data().([]float32) {
		worst = max(worst, math.Abs(float64(y-heights.Float32s()[i])))
	}
	return worst, nil
}

func run() (before, after float64, err error) {
	model, err := layers.Sequential(layers.Input(2), &Siren{Units: 32}, &layers.Dense{Units: 1})
	if err != nil {
		return 0, 0, err
	}
	if before, err = largestError(model); err != nil {
		return 0, 0, err
	}

	g := G.NewGraph()
	points, heights := ripples(16)
	applied, err := layers.Apply(model, G.NodeFromAny(g, points, G.WithName("points")))
	if err != nil {
		return 0, 0, err
	}
	applied.Training = true
	miss := G.Must(G.Sub(applied.Outputs[0], G.NodeFromAny(g, heights, G.WithName("heights"))))
	cost := G.Must(G.Mean(G.Must(G.Log1p(G.Must(G.Square(miss))))))
	if _, err := G.Grad(cost, applied.Learnables...); err != nil {
		return 0, 0, err
	}

	machine, solver := G.NewTapeMachine(g), G.NewAdamSolver(G.WithLearnRate(0.01))
	for range 300 {
		if err := machine.RunAll(); err != nil {
			return 0, 0, err
		}
		if err := solver.Step(G.NodesToValueGrads(applied.Learnables)); err != nil {
			return 0, 0, err
		}
		machine.Reset()
	}

	// The solver has changed the model's own weights.
	after, err = largestError(model)
	return before, after, err
}
