package dataflow

import (
	"errors"
	"fmt"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// The operands of an LSTM. Weights and biases come in fours: for the input,
// forget, cell and output gates.
const (
	LSTMWeights   = 1
	LSTMRecurrent = 5
	LSTMBiases    = 12
	LSTMHidden    = 18
	LSTMCell      = 19
)

// Sequence checks that an LSTM is the plain kind that TFLite Micro runs, and
// returns the number of its steps and of the inputs at each.
func (n *Node) Sequence() (steps, depth int, err error) {
	plain := !n.Diagonal && n.Activation == schema.FusedTanh
	for i := range 24 {
		needed := i < LSTMRecurrent+4 || i >= LSTMBiases && i < LSTMBiases+4 || i == LSTMHidden || i == LSTMCell
		plain = plain && needed == (n.Input(i) != nil)
	}
	if !plain {
		return 0, 0, errors.New("want four gates and tanh, with no peephole, projection or layer normalization")
	}
	for _, state := range n.Inputs[LSTMHidden : LSTMCell+1] {
		if !state.Variable || state.Data != nil {
			return 0, 0, fmt.Errorf("want a state that starts at zero, got %q", state.Name)
		}
	}
	shape, batch := n.Inputs[0].Shape, 0
	if n.TimeMajor {
		batch = 1
	}
	if len(shape) != 3 || shape[batch] != 1 {
		return 0, 0, fmt.Errorf("want one sequence, got shape %v", shape)
	}
	return shape[1-batch], shape[2], nil
}

// checkStates returns an error for a variable that one node changes and another reads.
func (g *Graph) checkStates() error {
	seen := map[*Value]bool{}
	for _, n := range g.Nodes {
		for _, v := range n.Inputs {
			if v == nil || !v.Variable {
				continue
			}
			if seen[v] {
				return fmt.Errorf("the state %q is shared, which is not supported", v.Name)
			}
			seen[v] = true
		}
	}
	return nil
}
