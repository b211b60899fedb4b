package importer

import (
	"slices"

	"github.com/go-qat/qat/layers"
)

// A Gate has the weights of one gate of a recurrent layer. Its matrices have a column for each unit.
type Gate struct {
	Kernel, Recurrent *Constant
	Bias              []float32
}

// LSTM returns the hidden state after each step of x, which has a batch, steps and
// features. The gates are those of the input, forgetting, the cell and the output.
// The states start at zero, and a positive clip limits the cell.
//
// It is one recurrent layer unless the cell can reach its clip, which that has none of.
// It is then unrolled into dense layers that the steps share.
func (b *Builder) LSTM(x Value, gates [4]Gate, clip float64) Value {
	if x.unbatched || len(x.shape) != 2 {
		b.Fail("want a batch of sequences, got shape %s", b.shapeText(x))
	}
	if b.err == nil && (clip <= 0 || clip >= float64(x.shape[0])) { // a cell grows by less than 1 a step
		return b.plainLSTM(x, gates)
	}
	var driven [4]Value
	var recurrent [4]layers.Layer
	for i, g := range gates {
		driven[i] = b.Dense(x, g.Kernel, g.Bias)
		if b.err != nil {
			return x
		}
		units := driven[0].shape[1]
		if driven[i].shape[1] != units || !slices.Equal(g.Recurrent.Shape, []int{units, units}) {
			b.Fail("want %d units in each gate, got shapes %v and %v", units, g.Kernel.Shape, g.Recurrent.Shape)
			return x
		}
		recurrent[i] = b.denseLayer(units, g.Recurrent, nil)
	}
	squash := func(name string, x Value) Value { return b.apply(&layers.Activation{Activation: name}, x) }
	var hidden []Value
	var cell Value
	for step := 0; step < x.shape[0] && b.err == nil; step++ {
		gate := func(i int, function string) Value {
			sum := b.slice(driven[i], 0, Range{step, 1, 1})
			if step > 0 {
				sum = b.Combine(Add, sum, b.apply(recurrent[i], hidden[step-1]))
			}
			return squash(function, sum)
		}
		next := b.Combine(Mul, gate(0, "sigmoid"), gate(2, "tanh"))
		if step > 0 {
			next = b.Combine(Add, next, b.Combine(Mul, gate(1, "sigmoid"), cell))
		}
		if float64(step+1) > clip {
			next = b.Scale(squash("hard_tanh", b.Scale(next, 1/clip, 0)), clip, 0)
		}
		cell, hidden = next, append(hidden, b.Combine(Mul, gate(3, "sigmoid"), squash("tanh", next)))
	}
	return b.Concat(1, hidden...)
}

func (b *Builder) plainLSTM(x Value, gates [4]Gate) Value {
	c := Cell{Class: "LSTM", Activation: "tanh", Gate: "sigmoid"}
	units := len(gates[0].Bias)
	var kernels, recurrents []Value
	for _, g := range gates {
		square := slices.Equal(g.Recurrent.Shape, []int{units, units})
		if !square || len(g.Bias) != units || !slices.Equal(g.Kernel.Shape, []int{x.shape[1], units}) {
			b.Fail("want %d units in each gate, got shapes %v and %v", units, g.Kernel.Shape, g.Recurrent.Shape)
			return x
		}
		kernels, recurrents = append(kernels, Value{Constant: g.Kernel}), append(recurrents, Value{Constant: g.Recurrent})
		c.Bias = append(c.Bias, g.Bias...)
	}
	c.Kernel, c.Recurrent = b.Concat(1, kernels...).Constant, b.Concat(1, recurrents...).Constant
	if b.err != nil {
		return x
	}
	outputs, _ := b.Recur(x, c, nil)
	return outputs
}
