package cpu_test

import (
	"fmt"
	"log"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
)

func ExampleCompile() {
	g := new(graph.Graph)
	gain := &graph.Param{Data: []float32{2, 3}}
	g.Outputs = []*graph.Value{g.Apply(graph.Norm{Gamma: gain}, g.Input(2))}
	p, err := cpu.Compile(graph.NewPlan(g), cpu.Options{Batch: 1, Train: true})
	if err != nil {
		log.Fatal(err)
	}
	copy(p.Inputs[0], []float32{5, 7})
	// The loss is the sum of the outputs.
	if err := p.Backward(1, func(_, gradients [][]float32) { copy(gradients[0], []float32{1, 1}) }); err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Outputs[0], p.Variables[0].Grad)
	// Output: [10 21] [5 7]
}
