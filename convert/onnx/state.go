package onnx

import (
	"encoding/json"
	"slices"

	"github.com/go-qat/qat/integer"
)

// statesProperty is the key under which a file's metadata lists its states.
const statesProperty = "qat.states"

// A stateRecord tells a file's user which output feeds an input, and what the input starts from:
// its elements, or one value for them all.
type stateRecord struct {
	Input   string    `json:"input"`
	Output  string    `json:"output"`
	Initial []float64 `json:"initial"`
}

// describeStates returns the JSON for the states, whose ports are the last of the inputs and outputs.
func describeStates(states []integer.State, inputs, outputs []string, o Options) (string, error) {
	inputs, outputs = inputs[len(inputs)-len(states):], outputs[len(outputs)-len(states):]
	var records []stateRecord
	for i, s := range states {
		var initial []float64
		for j, code := range s.InitialCodes() {
			value := float64(code)
			if o.FloatIO {
				value = float64(s.Input.Channel(j).Dequantize(code))
			}
			initial = append(initial, value)
		}
		if slices.Min(initial) == slices.Max(initial) {
			initial = initial[:1]
		}
		records = append(records, stateRecord{inputs[i], outputs[i], initial})
	}
	text, err := json.Marshal(records)
	return string(text), err
}
