package graph

import (
	"slices"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/quantizers"
)

// A Memory is a tensor that adds up from step to step, such as an LSTM's. A few of its
// units often count without end, far beyond where their readers tell values apart, while
// the others need the finest steps. So it may do better if it saturates early.
type Memory struct {
	// Reach is the largest magnitude that calibration saw in it, and Least the least limit that it can have.
	Reach, Least float32

	blocks []*Block // the state that holds it, and the cells
}

// Limit sets the [Block.Limit] of the memory's blocks.
func (m Memory) Limit(limit float32) {
	for _, b := range m.blocks {
		b.Limit = limit
		if limit > 0 && !b.IsState() {
			b.Limit = max(limit, cell.LeastReach)
		}
	}
}

// The least limits are about where tanh is 1 to the last bit of an int16, and of a byte.
const leastLimit, leastByteLimit = 8, 2

// Memories returns those of a plan that may gain by a limit.
func (s *Survey) Memories(p *Plan) (all []Memory) {
	for _, state := range p.States {
		entry := p.Blocks[slices.IndexFunc(p.Blocks, func(b *Block) bool { return b.In[0] == state.In })]
		seen := s.tensors[entry.Out].extent()
		m := Memory{max(-seen.Min, seen.Max), leastLimit, []*Block{entry}}
		if entry.Output.Bits < WideBits && !entry.MayWiden {
			m.Least = leastByteLimit
		}
		for _, b := range p.Blocks {
			if b.memory() != nil && p.Producer(b.memory()).Output == entry.Output {
				m.Reach, m.blocks = max(m.Reach, b.StateReach), append(m.blocks, b)
			}
		}
		if len(m.blocks) > 1 || p.endsInSum(state.Out) && m.Reach > m.Least {
			all = append(all, m)
		}
	}
	for _, b := range p.Blocks {
		op, _ := b.Op.(Recurrent)
		kept := slices.ContainsFunc(all, func(m Memory) bool { return slices.Contains(m.blocks, b) })
		if op.Cell == cell.LSTM && op.Yield != cell.Memory && b.StateReach > cell.LeastReach && !kept {
			all = append(all, Memory{b.StateReach, cell.LeastReach, []*Block{b}})
		}
	}
	return all
}

// endsInSum reports whether v is a sum, though perhaps rescaled or reshaped since.
func (p *Plan) endsInSum(v *Value) bool {
	b := p.Producer(v)
	switch b.Op.(type) {
	case Add:
		return true
	case Identity, Reshape:
		return p.endsInSum(b.In[0])
	}
	return false
}

// FitLimit has a quantizer of 16 bits spend no codes beyond its [Survey.Saturation]. A state with a
// [Block.Limit] gets just that range, which is its cell's own, so that the two exchange codes as they are.
func (p *Plan) FitLimit(q *quantizers.OutputQuantizer, saturation Clamp) {
	limited := slices.ContainsFunc(p.Blocks, func(b *Block) bool { return b.Output == q && b.IsState() && b.Limit > 0 })
	step := max(-saturation.Min, saturation.Max) / (1 << 15)
	if q.Bits == WideBits && step > 0 && (step < q.Step || limited) {
		q.Step = step
	}
}
