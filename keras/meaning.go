package keras

import (
	"fmt"

	"github.com/go-qat/qat/quantizers"
)

// These keys say what a model's inputs and outputs mean, beside its config. Stock Keras passes over them.
const scalingKey, classesKey = "qat_input_scaling", "qat_classes"

func decodeScaling(root object) (quantizers.InputScaling, error) {
	saved, ok := reread[quantizers.InputScaling]([]any{root[scalingKey]})
	if !ok {
		return quantizers.InputScaling{}, fmt.Errorf("%s: want scales and offsets, got %v", scalingKey, root[scalingKey])
	}
	return saved[0], saved[0].Validate()
}

func decodeClasses(root object) ([]string, error) {
	saved, ok := reread[[]string]([]any{root[classesKey]})
	if !ok {
		return nil, fmt.Errorf("%s: want a list of names, got %v", classesKey, root[classesKey])
	}
	return saved[0], nil
}
