package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// shortcuts returns blocks that train as these do, with fewer moves of elements. They
// round the same tensors under the same names, but some tensors are laid out in
// another order, and some are never stored.
func shortcuts(blocks []*graph.Block, readers map[*graph.Value]int) []*graph.Block {
	return joinMoves(scaleInPlace(blocks, readers), readers)
}

// scaleInPlace finds each run of three blocks that moves an axis to the end, scales
// it by fixed weights and moves it back. It has the elements scaled where they lie.
func scaleInPlace(blocks []*graph.Block, readers map[*graph.Value]int) []*graph.Block {
	blocks = slices.Clone(blocks)
	feeds := func(a, b *graph.Block) bool { return b.In[0] == a.Out && readers[a.Out] == 1 }
	for i := 0; i+2 < len(blocks); i++ {
		there, scale, back := *blocks[i], *blocks[i+1], *blocks[i+2]
		first, moves := there.Op.(graph.Move)
		second, returns := back.Op.(graph.Move)
		if !moves || !returns || !isFixedScale(&scale) || !feeds(&there, &scale) || !feeds(&scale, &back) {
			continue
		}
		if there.In[0].Size() != scale.Out.Size() || back.Out.Size() != scale.Out.Size() {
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

// isFixedScale reports whether a block is a norm with no statistics and no weights that train.
func isFixedScale(b *graph.Block) bool {
	fixed := func(p *graph.Param) bool { return p == nil || p.Frozen }
	_, alone := b.Op.(graph.Identity)
	return alone && b.Norm != nil && b.Norm.Mean == nil && fixed(b.Norm.Gamma) && fixed(b.Norm.Beta)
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

func movedNormRoutine(op movedNorm, s *stage) routine {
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
			if gains == nil || !slices.Equal(gamma, values(op.Gamma)) || !slices.Equal(beta, values(op.Beta)) {
				gains, offsets = spread(op.Gamma, 1), spread(op.Beta, 0)
				gamma, beta = slices.Clone(values(op.Gamma)), slices.Clone(values(op.Beta))
			}
		},
		forward: func(c *call) {
			kernel.Multiply(c.y, c.x[0], gains)
			kernel.Add(c.y, c.y, offsets)
		},
		backward: func(c *call) { kernel.Multiply(c.dx[0], c.dy, gains) },
		ignoresY: true,
	}
}

// values returns those of a weight, which may be nil.
func values(p *graph.Param) []float32 {
	if p == nil {
		return nil
	}
	return p.Data
}

// joinMoves makes one block of each two in a row that only move elements, if nothing
// else reads the first.
func joinMoves(blocks []*graph.Block, readers map[*graph.Value]int) (joined []*graph.Block) {
	for _, b := range blocks {
		last := len(joined) - 1
		if last >= 0 && b.In[0] == joined[last].Out && readers[b.In[0]] == 1 {
			if both, ok := join(joined[last], b); ok {
				joined[last] = both
				continue
			}
		}
		joined = append(joined, b)
	}
	return joined
}

// join returns one block that moves elements as a and then b do. It does not join
// long runs with short ones, which would cut them up.
func join(a, b *graph.Block) (*graph.Block, bool) {
	const longRun = 8
	first, aMoves := a.Op.(graph.Move)
	second, bMoves := b.Op.(graph.Move)
	if !aMoves || !bMoves {
		return nil, false
	}
	moves, next := first.Moves(a.In[0].Shape), second.Moves(b.In[0].Shape)
	if (moves.Run < longRun) != (next.Run < longRun) {
		return nil, false
	}
	both := *b
	both.Op, both.In = graph.Move{Layout: listed{b.Shape, moves.Then(next)}}, a.In
	return &both, true
}

// listed is a layout whose moves are already worked out.
type listed struct {
	shape []int
	moves shapes.Moves
}

func (l listed) Shape([]int) ([]int, error) { return l.shape, nil }
func (l listed) Moves([]int) shapes.Moves   { return l.moves }
