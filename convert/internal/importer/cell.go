package importer

import (
	"slices"

	"github.com/go-qat/qat/layers"
)

// A Cell has the weights and settings of a recurrent layer, with its gates in Keras's order.
type Cell struct {
	// Class is "SimpleRNN", "GRU" or "LSTM".
	Class string
	// Kernel and Recurrent have a column for each unit of each gate.
	Kernel, Recurrent *Constant
	// Bias has two rows for a GRU that resets after its recurrent kernel, and else one.
	Bias             []float32
	Activation, Gate string
	ResetBefore      bool
	Backwards        bool
	// Memory asks for the last memory of an LSTM, which takes a second pass.
	Memory bool
}

// Recur runs a cell over a batch of sequences. It starts from states of shape
// (batch, units), which may be constants. It returns the output at each step, in
// the order of the input, and the last states.
func (b *Builder) Recur(x Value, c Cell, states []Value) (outputs Value, last []Value) {
	units := c.Recurrent.Shape[0]
	if x.unbatched || len(x.shape) != 2 || x.shape[1] != c.Kernel.Shape[0] {
		b.Fail("want a batch of sequences of %d features, got shape %s", c.Kernel.Shape[0], b.shapeText(x))
		return x, []Value{x, x}
	}
	r := layers.Recurrence{
		Units: units, Activation: c.Activation, ReturnSequences: true, ReturnState: c.Memory, GoBackwards: c.Backwards,
	}
	var l layers.Layer
	switch c.Class {
	case "LSTM":
		l = &layers.LSTM{Recurrence: r, RecurrentActivation: c.Gate}
	case "GRU":
		l = &layers.GRU{Recurrence: r, RecurrentActivation: c.Gate, ResetBefore: c.ResetBefore}
	default:
		l = &layers.SimpleRNN{Recurrence: r}
	}
	b.weights[l] = [][]float32{c.Kernel.Values, c.Recurrent.Values, c.Bias}
	var initial []Value
	var indices []any
	if slices.ContainsFunc(states, func(s Value) bool { return !s.Constant.is(0) }) {
		for i, state := range states {
			initial, indices = append(initial, b.state(x, state, units)), append(indices, layers.InputIndex(1+i))
		}
	}
	steps := x.shape[0]
	outputs = b.apply(l, b.first(x), initial...).shaped([]int{steps, units})
	call, _ := outputs.tensor.Source()
	if initial != nil {
		call.Args, call.Keywords = []any{layers.InputIndex(0)}, map[string]any{"initial_state": indices}
	}
	last = []Value{b.view(b.slice(outputs, 0, Range{steps - 1, 1, 1}), []int{units}, false)}
	if c.Memory {
		last = append(last, Value{tensor: call.Output(2), shape: []int{units}})
	}
	if c.Backwards {
		outputs = b.slice(outputs, 0, Range{steps - 1, steps, -1})
	}
	return outputs, last
}

// Apart returns a copy of x that is free to have another format, once quantized.
func (b *Builder) Apart(x Value) Value { return b.apply(scalarRescaling(1, 0), x) }

// state returns an initial state as a tensor.
func (b *Builder) state(x, state Value, units int) Value {
	if state.Constant != nil {
		state = b.lift(b.Expand(state, []int{1, units}).Constant, 2, x)
	}
	return b.first(b.Reshape(state, []int{b.Batch, units}))
}
