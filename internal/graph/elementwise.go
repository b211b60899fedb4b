package graph

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
)

func (identity) routine(*step) routine {
	return routine{
		forward:  func(c *call) { copy(c.y, c.x[0]) },
		backward: func(c *call) { copy(c.dx[0], c.dy) },
	}
}

func (f Function) routine(*step) routine {
	return routine{
		forward: func(c *call) {
			for i, x := range c.x[0] {
				c.y[i] = f.F(x)
			}
		},
		backward: func(c *call) {
			for i, x := range c.x[0] {
				c.dx[0][i] = c.dy[i] * f.Slope(x, c.y[i])
			}
		},
		nonlinear: true,
	}
}

func (Softmax) routine(s *step) routine {
	n := s.block.Out.Channels()
	return routine{
		forward: func(c *call) {
			for at := 0; at < len(c.y); at += n {
				Normalize(c.y[at:][:n], c.x[0][at:][:n])
			}
		},
		backward: func(c *call) {
			for at := 0; at < len(c.y); at += n {
				y, dy, dot := c.y[at:][:n], c.dy[at:][:n], float32(0)
				for i := range y {
					dot += y[i] * dy[i]
				}
				for i := range y {
					c.dx[0][at+i] = y[i] * (dy[i] - dot)
				}
			}
		},
	}
}

// Normalize sets dst to the softmax of logits, and returns log Σ exp(logits).
func Normalize(dst, logits []float32) float64 {
	top, sum := slices.Max(logits), 0.0
	for i, x := range logits {
		e := math.Exp(float64(x - top))
		dst[i], sum = float32(e), sum+e
	}
	kernel.Scale(dst, float32(1/sum), dst)
	return float64(top) + math.Log(sum)
}

// routine draws one long mask, and gives each sample a window of it at a random
// place: a draw for each element would cost more than the layers around it.
func (d Dropout) routine(s *step) routine {
	if d.Noise != nil {
		return noiseRoutine(d.Noise, s)
	}
	const places = 1 << 16
	shape := d.Mask
	if shape == nil {
		shape = s.block.Shape
	}
	var masks []float32
	id := uint64(crc32.ChecksumIEEE([]byte(s.block.Out.Name)))
	if s.Train {
		masks = make([]float32, kernel.Size(shape)+places)
		rng := rand.New(rand.NewPCG(s.Seed, id))
		for i := range masks {
			if rng.Float32() >= d.Rate {
				masks[i] = 1 / (1 - d.Rate)
			}
		}
	}
	stretch := newBroadcast(shape, s.block.Shape)
	apply := func(dst, src []float32, c *call) {
		if s.Noise == 0 || masks == nil {
			copy(dst, src)
			return
		}
		var rng rand.PCG
		rng.Seed(s.Noise, id<<32|s.place(c))
		kernel.Multiply(dst, src, stretch.read(masks[rng.Uint64()%places:][:kernel.Size(shape)], c))
	}
	return routine{
		forward:  func(c *call) { apply(c.y, c.x[0], c) },
		backward: func(c *call) { apply(c.dx[0], c.dy, c) },
	}
}

// A broadcast stretches an operand to the shape of a result.
type broadcast struct {
	kernel.Moves
	size int // of the result
}

func newBroadcast(in, out []int) broadcast {
	return broadcast{kernel.Stretch(in, out), kernel.Size(out)}
}

func (b broadcast) read(x []float32, c *call) []float32 {
	if len(x) == b.size {
		return x
	}
	stretched := kernel.Borrow[float32](c.Scratch, b.size)
	kernel.Move(stretched, x, b.Moves, 0)
	return stretched
}

// binaryRoutine makes the routine of an op on two operands of one shape. Its gradient
// sets the dx of operand i, and is given a and b if the op is nonlinear.
func binaryRoutine(s *step, nonlinear bool, forward func(y, a, b []float32), gradient func(i int, dx, dy, a, b []float32)) routine {
	in := s.block.In
	stretch := [2]broadcast{newBroadcast(in[0].Shape, s.block.Shape), newBroadcast(in[1].Shape, s.block.Shape)}
	return routine{
		forward: func(c *call) { forward(c.y, stretch[0].read(c.x[0], c), stretch[1].read(c.x[1], c)) },
		backward: func(c *call) {
			var a, b []float32
			if nonlinear {
				a, b = stretch[0].read(c.x[0], c), stretch[1].read(c.x[1], c)
			}
			for i, dx := range c.dx {
				if len(dx) == len(c.dy) {
					gradient(i, dx, c.dy, a, b)
				} else if dx != nil {
					stretched := kernel.Borrow[float32](c.Scratch, len(c.dy))
					gradient(i, stretched, c.dy, a, b)
					moveBack(dx, stretched, stretch[i].Moves)
				}
			}
		},
		nonlinear: nonlinear,
	}
}

func (op Add) routine(s *step) routine {
	weights := [2]float32{op.weight(), op.weight()}
	if op.Subtract {
		weights[1] *= -1
	}
	return binaryRoutine(s, false,
		func(y, a, b []float32) { kernel.Combine(y, weights[0], a, weights[1], b) },
		func(i int, dx, dy, _, _ []float32) { kernel.Scale(dx, weights[i], dy) })
}

func (Mul) routine(s *step) routine {
	return binaryRoutine(s, true, kernel.Multiply,
		func(i int, dx, dy, a, b []float32) { kernel.Multiply(dx, dy, [2][]float32{b, a}[i]) })
}

func (op Extremum) routine(s *step) routine {
	winner := func(a, b float32) int {
		if a == b || (a < b) == op.Minimum {
			return 0
		}
		return 1
	}
	return binaryRoutine(s, true,
		func(y, a, b []float32) {
			for j := range y {
				y[j] = [2]float32{a[j], b[j]}[winner(a[j], b[j])]
			}
		},
		func(i int, dx, dy, a, b []float32) {
			for j := range dx {
				dx[j] = [2]float32{dy[j], 0}[winner(a[j], b[j])^i]
			}
		})
}
