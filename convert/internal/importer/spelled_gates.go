package importer

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// A spelledGate is a function of products with the input and the hidden state.
// Its matrices have a column for each unit.
type spelledGate struct {
	function                string
	kernel, recurrent, bias []float32
}

// gate matches a function of the input and the hidden state. Its function is "" if s is none such.
func (m *stepMatcher) gate(s sum) spelledGate {
	name, operand := m.function(s)
	return m.gateOf(name, operand, m.hidden)
}

// gateOf is gate for the function's operand, whose recurrent kernel multiplies seen.
func (m *stepMatcher) gateOf(name string, s sum, seen *graph.Value) spelledGate {
	units := m.hidden.Size()
	if len(s.bias) != units || seen == nil || seen.Size() != units {
		return spelledGate{}
	}
	g := spelledGate{name, make([]float32, m.x.Size()*units), make([]float32, units*units), s.bias}
	for _, p := range s.parts {
		b := m.plan.Producer(p.of)
		if b == nil || p.clamped {
			return spelledGate{}
		}
		dense, ok := b.Op.(graph.Dense)
		source, matrix := m.sumOf(b.In[0]).whole(), g.kernel
		if source == seen {
			matrix = g.recurrent
		}
		if !ok || source != m.x && source != seen || b.Out.Size() != dense.Units {
			return spelledGate{}
		}
		for i := range matrix {
			matrix[i] += p.factor * dense.Kernel.Data[i/units*dense.Units+p.at[i%units]]
		}
	}
	return g
}

// cellOf joins some gates, which are in Keras's order. The one at candidate has the activation.
func (m *stepMatcher) cellOf(class string, candidate int, gates ...spelledGate) *Cell {
	units, n := m.hidden.Size(), m.hidden.Size()*len(gates)
	c := &Cell{
		Class: class, Activation: gates[candidate].function, Gate: gates[0].function,
		Kernel:    &Constant{Shape: []int{m.x.Size(), n}, Values: make([]float32, m.x.Size()*n)},
		Recurrent: &Constant{Shape: []int{units, n}, Values: make([]float32, units*n)},
	}
	for i, g := range gates {
		if g.function == "" || i != candidate && g.function != c.Gate {
			return nil
		}
		shapes.CopyRows(c.Kernel.Values[i*units:], n, g.kernel, units, m.x.Size(), units)
		shapes.CopyRows(c.Recurrent.Values[i*units:], n, g.recurrent, units, units, units)
		c.Bias = append(c.Bias, g.bias...)
	}
	return c
}

// lstm matches next = output × f(nextMemory), and nextMemory = forget × memory + input × candidate.
func (m *stepMatcher) lstm(next, nextMemory sum, memory *graph.Value) *Cell {
	for _, shown := range m.factors(next) {
		activation, operand := m.function(shown[1])
		if !operand.equal(nextMemory) {
			continue
		}
		for _, addends := range nextMemory.addends() {
			for _, kept := range m.factors(addends[0]) {
				for _, added := range m.factors(addends[1]) {
					c := m.cellOf("LSTM", 2, m.gate(added[0]), m.gate(kept[0]), m.gate(added[1]), m.gate(shown[0]))
					if c != nil && kept[1].whole() == memory && c.Activation == activation {
						return c
					}
				}
			}
		}
	}
	return nil
}

// gru matches next = update × hidden + (1 − update) × candidate.
func (m *stepMatcher) gru(next sum) *Cell {
	for _, addends := range next.addends() {
		for _, kept := range m.factors(addends[0]) {
			for _, added := range m.factors(addends[1]) {
				if kept[1].whole() == m.hidden && added[0].equal(kept[0].complement()) {
					return m.gruWith(m.gate(kept[0]), added[1])
				}
			}
		}
	}
	return nil
}

// gruWith finds the reset gate in a GRU's candidate, after the recurrent kernel or before it.
func (m *stepMatcher) gruWith(update spelledGate, candidate sum) *Cell {
	activation, operand := m.function(candidate)
	for i, p := range operand.parts {
		rest := sum{slices.Delete(slices.Clone(operand.parts), i, i+1), operand.bias}
		for _, product := range m.factors(operand.alone(i)) {
			driven, recurrent := m.gateOf(activation, rest, m.hidden), m.gateOf(activation, product[1], m.hidden)
			if recurrent.function == "" || !allZero(driven.recurrent) || !allZero(recurrent.kernel) {
				continue
			}
			driven.recurrent = recurrent.recurrent
			c := m.cellOf("GRU", 2, update, m.gate(product[0]), driven)
			if c != nil {
				c.Bias = slices.Concat(c.Bias, make([]float32, 2*m.hidden.Size()), recurrent.bias)
				return c
			}
		}
		b := m.plan.Producer(p.of)
		if b == nil {
			continue
		}
		seen := m.sumOf(b.In[0])
		for _, product := range m.factors(seen) {
			c := m.cellOf("GRU", 2, update, m.gate(product[0]), m.gateOf(activation, operand, seen.whole()))
			if c != nil && product[1].whole() == m.hidden {
				c.ResetBefore = true
				return c
			}
		}
	}
	return nil
}

func allZero(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return v != 0 })
}

// matchCell returns the cell that a plan is one step of, and the numbers of its hidden state and any memory.
// The plan takes the step's input and then the states, and its first outputs are the next states.
// For each output, holds has the index in states of the one that it is the next of, or −1.
func matchCell(plan *graph.Plan) (c *Cell, states, holds []int) {
	m := &stepMatcher{plan: plan, x: plan.Inputs[0], sums: map[*graph.Value]sum{}}
	given := plan.Inputs[1:]
	var next []sum
	for _, v := range plan.Outputs {
		next = append(next, m.sumOf(v))
	}
	for h := 0; h < len(given) && c == nil; h++ {
		m.hidden, states = given[h], []int{h}
		c = cmp.Or(m.cellOf("SimpleRNN", 0, m.gate(next[h])), m.gru(next[h]))
		for memory := 0; memory < len(given) && c == nil; memory++ {
			c, states = m.lstm(next[h], next[memory], given[memory]), []int{h, memory}
		}
	}
	if c == nil {
		return nil, nil, nil
	}
	for _, s := range next {
		holds = append(holds, slices.IndexFunc(states, func(state int) bool { return s.equal(next[state]) }))
	}
	return c, states, holds
}
