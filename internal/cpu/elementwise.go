package cpu

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A broadcast stretches an operand to the shape of a result.
type broadcast struct{ *mover }

func newBroadcast(in, out []int) broadcast {
	if shapes.Size(in) == shapes.Size(out) {
		return broadcast{}
	}
	return broadcast{newMover(shapes.Stretch(in, out), shapes.Size(in))}
}

func (b broadcast) read(x []float32, c *call) []float32 { return b.moved(x, 1, c.Scratch) }

// binaryRoutine makes the routine of an op on two operands, which it broadcasts to
// one shape. The gradient sets the dx of operand i, and is given a and b if needsX.
func binaryRoutine(
	s *stage, needsX bool,
	forward func(y, a, b []float32, s *parallel.Scratch),
	gradient func(i int, dx, dy, a, b []float32),
) routine {
	in := s.strip.In
	stretch := [2]broadcast{newBroadcast(in[0].Shape, s.strip.Shape), newBroadcast(in[1].Shape, s.strip.Shape)}
	return routine{
		forward: func(c *call) { forward(c.y, stretch[0].read(c.x[0], c), stretch[1].read(c.x[1], c), c.Scratch) },
		backward: func(c *call) {
			var a, b []float32
			if needsX {
				a, b = stretch[0].read(c.x[0], c), stretch[1].read(c.x[1], c)
			}
			for i, dx := range c.dx {
				if len(dx) == len(c.dy) {
					gradient(i, dx, c.dy, a, b)
				} else if dx != nil {
					stretched := parallel.Borrow[float32](c.Scratch, len(c.dy))
					gradient(i, stretched, c.dy, a, b)
					stretch[i].backward(dx, stretched)
				}
			}
		},
		needsX:   needsX,
		ignoresY: true,
	}
}

func addRoutine(op graph.Add, s *stage) routine {
	weights := [2]float32{op.Weight(), op.Weight()}
	if op.Subtract {
		weights[1] *= -1
	}
	return binaryRoutine(s, false,
		func(y, a, b []float32, _ *parallel.Scratch) { kernel.Combine(y, weights[0], a, weights[1], b) },
		func(i int, dx, dy, _, _ []float32) { kernel.Scale(dx, weights[i], dy) })
}

func mulRoutine(s *stage) routine {
	return binaryRoutine(s, true,
		func(y, a, b []float32, _ *parallel.Scratch) { kernel.Multiply(y, a, b) },
		func(i int, dx, dy, a, b []float32) { kernel.Multiply(dx, dy, [2][]float32{b, a}[i]) })
}

func extremumRoutine(op graph.Extremum, s *stage) routine {
	// The first operand wins a tie, and a − b is above zero just where a is above b.
	sign := float32(1)
	if op.Minimum {
		sign = -1
	}
	return binaryRoutine(s, true,
		func(y, a, b []float32, c *parallel.Scratch) {
			if !op.Minimum {
				copy(y, a)
				kernel.Max(y, b)
				return
			}
			other := parallel.Borrow[float32](c, len(y))
			kernel.Scale(y, sign, a)
			kernel.Scale(other, sign, b)
			kernel.Max(y, other)
			kernel.Scale(y, sign, y)
		},
		func(i int, dx, dy, a, b []float32) {
			kernel.Combine(dx, -sign, a, sign, b)
			kernel.RampGradient(dx, dy, dx, 1, 0, graph.Unbounded.Max)
			if i == 0 {
				kernel.Combine(dx, 1, dy, -1, dx)
			}
		})
}
