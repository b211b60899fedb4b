package cpu

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// moveRoutine trains with vector shuffles where the kernels have them.
func moveRoutine(m graph.Move, s *stage) routine {
	in, r := s.strip.In[0], moveByRuns(m, s)
	if !s.Train {
		return r
	}
	there, back := kernel.NewShuffles(m.Moves(in.Shape), in.Size())
	return routine{
		forward: func(c *call) {
			if !there.Run(c.y, c.x[0], c.Scratch) {
				r.forward(c)
			}
		},
		backward: func(c *call) {
			if !back.Run(c.dx[0], c.dy, c.Scratch) {
				r.backward(c)
			}
		},
		ignoresY: true,
	}
}

func moveByRuns(m graph.Move, s *stage) routine {
	in := s.strip.In[0]
	if t, ok := m.Layout.(shapes.Transpose); ok && t.Order[len(t.Order)-1] != len(t.Order)-1 {
		inverse := make([]int, len(t.Order))
		for i, axis := range t.Order {
			inverse[axis] = i
		}
		there, back := newTransposer(in.Shape, t.Order), newTransposer(s.strip.Shape, inverse)
		return linearRoutine(there, back)
	}
	v := newMover(m.Moves(in.Shape), in.Size())
	return linearRoutine(v.forward, v.backward)
}

func linearRoutine(forward, backward func(dst, src []float32)) routine {
	return routine{
		forward:  func(c *call) { forward(c.y, c.x[0]) },
		backward: func(c *call) { backward(c.dx[0], c.dy) },
		ignoresY: true,
	}
}

func concatRoutine(op graph.Concat, s *stage) routine {
	rows := shapes.Size(s.strip.Shape[:op.Axis])
	stride := s.strip.Out.Size() / rows
	return routine{
		forward: func(c *call) {
			column := 0
			for _, x := range c.x {
				n := len(x) / rows
				shapes.CopyRows(c.y[column:], stride, x, n, rows, n)
				column += n
			}
		},
		backward: func(c *call) {
			column := 0
			for i, v := range s.strip.In {
				n := v.Size() / rows
				if c.dx[i] != nil {
					shapes.CopyRows(c.dx[i], n, c.dy[column:], stride, rows, n)
				}
				column += n
			}
		},
		ignoresY: true,
	}
}
