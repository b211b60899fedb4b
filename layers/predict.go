package layers

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/cpu"
)

// Predict runs a float model on a batch for each input, and returns a batch for
// each output. If the model is stateful, the batch is one sequence from its start.
func (m *Model) Predict(inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	if m.quantization != nil {
		return nil, fmt.Errorf("model %q is quantized: freeze it with convert.Freeze, and run the integer model", m.Name)
	}
	return cpu.Predict(m.plans.Plan, inputs...)
}
