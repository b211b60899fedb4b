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
	shape, batch := n.Inputs[0].Shape, 0
	if n.TimeMajor {
		batch = 1
	}
	if len(shape) != 3 || shape[batch] != 1 {
		return 0, 0, fmt.Errorf("want one sequence, got shape %v", shape)
	}
	return shape[1-batch], shape[2], nil
}
