package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// shortcuts returns blocks that train as these do, and move less. They round the
// same tensors under the same names, but some lie in another order or not at all.
func shortcuts(blocks []*graph.Block, readers map[*graph.Value]int) []*graph.Block {
	return joinMoves(scaleInPlace(blocks, readers), readers)
}

// scaleInPlace finds each fixed scaling of an axis that is moved to the end for it
// and back again, and has it done where the elements lie.
func scaleInPlace(blocks []*graph.Block, readers map[*graph.Value]int) []*graph.Block {
	blocks = slices.Clone(blocks)
	feeds := func(a, b *graph.Block) bool { return b.In[0] == a.Out && readers[a.Out] == 1 }
	fixed := func(p *graph.Param) bool { return p == nil || p.Frozen }
	for i := 0; i+2 < len(blocks); i++ {
		there, scale, back := *blocks[i], *blocks[i+1], *blocks[i+2]
		first, moves := there.Op.(graph.Move)
		second, returns := back.Op.(graph.Move)
		_, passes := scale.Op.(graph.Identity)
		if n := scale.Norm; !moves || !returns || !passes || n == nil || n.Mean != nil || !fixed(n.Gamma) || !fixed(n.Beta) ||
			!feeds(&there, &scale) || !feeds(&scale, &back) || there.In[0].Size() != scale.Out.Size() || back.Out.Size() != scale.Out.Size() {
			continue
		}
		undo := second.Moves(scale.Out.Shape)
		if !stays(first.Moves(there.In[0].Shape).Then(undo)) {
			continue
		}
		there.Op, back.Op = graph.Reshape{Shape: there.Shape}, graph.Reshape{Shape: back.Shape}
		scale.Op, scale.Norm = movedNorm{*scale.Norm, undo}, nil
		blocks[i], blocks[i+1], blocks[i+2] = &there, &scale, &back
	}
	return blocks
}

// stays reports whether each run is left in its place.
func stays(m shapes.Moves) bool {
	for i, from := range m.From {
		if int(from) != i*m.Run {
			return false
		}
	}
	return true
}

// A movedNorm is a norm without statistics, for a tensor that has had some moves.
type movedNorm struct {
	graph.Norm
	moves shapes.Moves
}

func movedNormRoutine(op movedNorm, s *step) routine {
	out := s.block.Out
	spread := func(p *graph.Param, absent float64) []float32 {
		unmoved, moved := make([]float32, out.Size()), make([]float32, out.Size())
		for i := range unmoved {
			unmoved[i] = float32(p.At(i%out.Channels(), absent))
		}
		shapes.Move(moved, unmoved, op.moves, 0)
		return moved
	}
	var gains, offsets, gamma, beta []float32 // for each element, and what they were made from
	return routine{
		prepare: func() {
			if gains == nil || op.Gamma != nil && !slices.Equal(gamma, op.Gamma.Data) || op.Beta != nil && !slices.Equal(beta, op.Beta.Data) {
				gains, offsets = spread(op.Gamma, 1), spread(op.Beta, 0)
				gamma, beta = snapshot(op.Gamma), snapshot(op.Beta)
			}
		},
		forward: func(c *call) {
			kernel.Multiply(c.y, c.x[0], gains)
			kernel.Add(c.y, c.y, offsets)
		},
		backward: func(c *call) { kernel.Multiply(c.dx[0], c.dy, gains) },
		blind:    true,
	}
}

// snapshot copies the values of a parameter, which may be nil.
func snapshot(p *graph.Param) []float32 {
	if p == nil {
		return nil
	}
	return slices.Clone(p.Data)
}

// joinMoves makes one block of each two in a row that only move elements, if nothing else
// reads the first. Long runs are not cut up to join short ones.
func joinMoves(blocks []*graph.Block, readers map[*graph.Value]int) (joined []*graph.Block) {
	const longRun = 8
	for _, b := range blocks {
		if last := len(joined) - 1; last >= 0 && b.In[0] == joined[last].Out && readers[b.In[0]] == 1 {
			first, moves := joined[last].Op.(graph.Move)
			if second, both := b.Op.(graph.Move); moves && both {
				in := joined[last].In
				if m, next := first.Moves(in[0].Shape), second.Moves(b.In[0].Shape); m.Run < longRun == (next.Run < longRun) {
					one := *b
					one.Op, one.In = graph.Move{Layout: listed{b.Shape, m.Then(next)}}, in
					joined[last] = &one
					continue
				}
			}
		}
		joined = append(joined, b)
	}
	return joined
}

// listed is a layout whose moves are already worked out.
type listed struct {
	shape []int
	moves shapes.Moves
}

func (l listed) Shape([]int) ([]int, error) { return l.shape, nil }
func (l listed) Moves([]int) shapes.Moves   { return l.moves }
