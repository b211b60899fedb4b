package keras

import (
	"fmt"

	"github.com/go-qat/qat/quantizers"
)

// scalingKey holds a model's input scaling, beside its config. Stock Keras passes over it.
const scalingKey = "qat_input_scaling"

func decodeScaling(root object) (quantizers.InputScaling, error) {
	saved, ok := reread[quantizers.InputScaling]([]any{root[scalingKey]})
	if !ok {
		return quantizers.InputScaling{}, fmt.Errorf("%s: want scales and offsets, got %v", scalingKey, root[scalingKey])
	}
	return saved[0], saved[0].Validate()
}
