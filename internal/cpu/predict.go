package cpu

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/memory"
)

// checkBatch checks what is given for an input, beside the shape given for the first.
func checkBatch(v *graph.Value, dtype tensor.Dtype, shape, first tensor.Shape) error {
	if dtype != tensor.Float32 || len(shape) == 0 || !slices.Equal(shape[1:], v.Shape) || shape[0] != first[0] {
		return fmt.Errorf("input %q: want a batch of float32 with shape %v, got %v with shape %v",
			v.Name, v.Shape, dtype, shape)
	}
	return nil
}

// Predict runs a float plan on batches of float32 inputs. If it has states, they are one sequence.
func Predict(plan *graph.Plan, inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	own := plan.OwnInputs()
	if len(inputs) != len(own) {
		return nil, fmt.Errorf("want %d inputs, got %d", len(own), len(inputs))
	}
	var x, y [][]float32
	for i, v := range own {
		got := inputs[i]
		if err := checkBatch(v, got.Dtype(), got.Shape(), inputs[0].Shape()); err != nil {
			return nil, err
		}
		x = append(x, tensor.Materialize(got).(*tensor.Dense).Float32s())
	}
	samples := inputs[0].Shape()[0]
	p, err := NewStream(plan, plan.BatchFor(min(samples, 256)), plan.Outputs...)
	if err != nil {
		return nil, err
	}
	var outputs []tensor.Tensor
	for i, v := range plan.Outputs {
		if err := memory.Check(runningOn(samples), 4*samples*v.Size()); err != nil {
			return nil, err
		}
		y = append(y, make([]float32, samples*v.Size()))
		shape := append([]int{samples}, v.Shape...)
		outputs = append(outputs, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(y[i])))
	}
	for done := 0; done < samples; done += p.Batch {
		for i, v := range own {
			copy(p.Inputs[i], x[i][done*v.Size():])
		}
		if err := p.Forward(min(p.Batch, samples-done)); err != nil {
			return nil, err
		}
		for i, v := range plan.Outputs {
			copy(y[i][done*v.Size():], p.Outputs[i])
		}
	}
	return outputs, nil
}
