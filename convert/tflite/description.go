package tflite

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-qat/qat/integer"
)

// In the description of a file, these come before a model's InputScaling and then its Losses.
const scalingMark, lossesMark = "; input scaling: ", "; losses: "

// describe returns the description of a valid model's file.
func describe(m *integer.Model, target string) string {
	text := "qat " + target
	if !m.InputScaling.IsZero() {
		scaling, _ := json.Marshal(m.InputScaling) // its numbers are finite
		text += scalingMark + string(scaling)
	}
	if m.Losses != "" {
		text += lossesMark + m.Losses
	}
	return text
}

// described returns a model without layers, with what a file's description says of it.
func described(name, description string) (*integer.Model, error) {
	m := &integer.Model{Name: name, Target: microTarget}
	description, m.Losses, _ = strings.Cut(description, lossesMark)
	if _, scaling, ok := strings.Cut(description, scalingMark); ok {
		if err := json.Unmarshal([]byte(scaling), &m.InputScaling); err != nil {
			return nil, fmt.Errorf("the input scaling in its description: %w", err)
		}
	}
	return m, nil
}
