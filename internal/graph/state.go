package graph

import (
	"cmp"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/quantizers"
)

// A State is a tensor that a model keeps from one sample to the next: In is what
// Out was in the sample before. The two have one shape and, once quantized, one format.
type State struct {
	In, Out *Value
	// Initial is In for the first sample, or nil for zeros.
	Initial []float32
}

// Previous returns a value for the In of a state. The caller adds that to States.
func (g *Graph) Previous(shape ...int) *Value { return g.value(shape, nil) }

// OwnInputs returns the inputs that are not states.
func (p *Plan) OwnInputs() []*Value { return p.Inputs[:len(p.Inputs)-len(p.States)] }

// NextStates returns the Out of each state.
func (p *Plan) NextStates() (next []*Value) {
	for _, s := range p.States {
		next = append(next, s.Out)
	}
	return next
}

// IsState reports whether the block quantizes the In of a state.
func (b *Block) IsState() bool {
	e, _ := b.Op.(entry)
	return e.state
}

func (b *Block) isOwnInput() bool { return b.IsInput() && !b.IsState() }

// memory returns the memory that an LSTM is given to start from, or nil.
func (b *Block) memory() *Value {
	op, ok := b.Op.(Recurrent)
	if !ok || op.Cell != cell.LSTM || len(b.In) <= op.Cell.States() {
		return nil
	}
	return b.In[len(b.In)-1]
}

// placeWideCells gives 16 bits to the inside of each spelled-out cell, and to each state that holds
// an LSTM's memory. A byte would lose the small amounts that each step adds to that.
func (p *Plan) placeWideCells(c quantizers.Config, groups map[*Value]*group) {
	if !p.Target.Rules().WideTensors || c.ActivationBits == 8 || c.AccumulatorBits != 0 {
		return
	}
	widen := func(v *Value) { groups[v].root().bits = cmp.Or(groups[v].root().bits, WideBits) }
	for _, b := range p.Blocks {
		if b.Precise {
			widen(b.Out)
		}
		_, multiplies := b.Op.(Mul)
		if b.Precise && multiplies && groups[b.In[1]].root().kept { // by the forget gate
			widen(b.In[1])
		}
		if b.memory() != nil && groups[b.memory()].root().kept {
			widen(b.memory())
		}
	}
}
