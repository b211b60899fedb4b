package freeze

import (
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/layers"
)

// Deployed is [Model] and then [Prune].
func Deployed(m *layers.Model) (*integer.Model, error) {
	frozen, err := Model(m)
	if err != nil {
		return nil, err
	}
	return Prune(frozen), nil
}

// Prune leaves out the channels that cannot change the outputs. A model for QuantizeML stays
// whole: its biases have too few bits to take in a constant, and its file must go back as it came.
// A model that keeps state also loses the second run of each LSTM, which gives its memory.
func Prune(m *integer.Model) *integer.Model {
	if len(m.States) > 0 {
		m = m.WithCellsJoined()
	}
	if m.Target == "fixedpoint" {
		return m
	}
	return m.Pruned()
}
