package layers

import (
	"fmt"

	"github.com/go-qat/qat/internal/graph"
	"gorgonia.org/tensor"
)

// Predict runs a float model on a batch for each input, and returns a batch for
// each output.
func (m *Model) Predict(inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	if m.quantization != nil {
		return nil, fmt.Errorf("model %q is quantized: freeze it with convert.Freeze, and run the integer model", m.Name)
	}
	return graph.Predict(m.plans.Plan, inputs...)
}
