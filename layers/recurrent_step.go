package layers

import "github.com/go-qat/qat/internal/graph"

// lstmStep spells out one step of an LSTM whose states are kept between samples, and returns the new ones.
// As a [graph.Recurrent] it would run once for each state, and its memory would share a format with its sums.
func (b *Builder) lstmStep(op graph.Recurrent, driven, hidden, memory *Value) (nextHidden, nextMemory *Value) {
	const input, forget, candidate, output = 0, 1, 2, 3
	units := hidden.Channels()
	precise := func(op graph.Op, in ...*Value) *Value {
		y := b.apply(op, in...)
		b.graph.Precise = append(b.graph.Precise, y)
		return y
	}
	projected := b.apply(graph.Dense{Units: driven.Size(), Kernel: op.Kernel}, hidden)
	sums := precise(graph.Add{}, b.reshape(driven, driven.Size()), projected)
	gate := func(f graph.Function, i int) *Value { return precise(f, b.slice(sums, 0, i*units, units, 1)) }

	added := precise(graph.Mul{}, gate(op.Gate, input), gate(op.Activation, candidate))
	nextMemory = precise(graph.Add{}, added, precise(graph.Mul{}, gate(op.Gate, forget), memory))
	return b.apply(graph.Mul{}, gate(op.Gate, output), precise(op.Activation, nextMemory)), nextMemory
}
