package graph

import "github.com/go-qat/qat/internal/kernel"

func (Reshape) routine(s *step) routine { return identity{}.routine(s) }

func (m Move) routine(s *step) routine {
	moves := m.Moves(s.block.In[0].Shape)
	return routine{
		forward:  func(c *call) { kernel.Move(c.y, c.x[0], moves, 0) },
		backward: func(c *call) { moveBack(c.dx[0], c.dy, moves) },
	}
}

// moveBack sets dx to the gradient of [kernel.Move].
func moveBack(dx, dy []float32, m kernel.Moves) {
	clear(dx)
	for i, from := range m.From {
		switch {
		case from < 0:
		case m.Run == 1:
			dx[from] += dy[i]
		default:
			run := dx[from:][:m.Run]
			kernel.Add(run, run, dy[i*m.Run:])
		}
	}
}

func (op Concat) routine(s *step) routine {
	rows := kernel.Size(s.block.Shape[:op.Axis])
	stride := s.block.Out.Size() / rows
	return routine{
		forward: func(c *call) {
			column := 0
			for _, x := range c.x {
				n := len(x) / rows
				kernel.CopyRows(c.y[column:], stride, x, n, rows, n)
				column += n
			}
		},
		backward: func(c *call) {
			column := 0
			for i, v := range s.block.In {
				n := v.Size() / rows
				if c.dx[i] != nil {
					kernel.CopyRows(c.dx[i], n, c.dy[column:], stride, rows, n)
				}
				column += n
			}
		},
	}
}
