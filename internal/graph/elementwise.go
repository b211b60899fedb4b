package graph

import (
	"hash/crc32"
	"math"
	"math/rand/v2"

	"github.com/go-qat/qat/internal/kernel"
)

func (identity) routine(*step) routine {
	return routine{
		forward:  func(c *call) { copy(c.y, c.x[0]) },
		backward: func(c *call) { copy(c.dx[0], c.dy) },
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
	top, sum, dst := logits[0], 0.0, dst[:len(logits)]
	for _, x := range logits {
		if x > top {
			top = x
		}
	}
	kernel.Ramp(dst, logits, 1, -top, unbounded.Min, unbounded.Max)
	kernel.Exp(dst, 1, dst)
	for _, e := range dst {
		sum += float64(e)
	}
	kernel.Scale(dst, float32(1/sum), dst)
	return float64(top) + math.Log(sum)
}

// dropMasks is one long mask of dropout, of which each sample gets a window at a
// random place: a draw for each element would cost more than the layers around it.
type dropMasks struct {
	*step
	id      uint64
	factors []float32 // nil if nothing is dropped
}

const maskPlaces = 1 << 16

// newDropMasks makes masks of a size. Those with one name draw alike.
func (s *step) newDropMasks(rate float32, size int, name string) dropMasks {
	m := dropMasks{step: s, id: uint64(crc32.ChecksumIEEE([]byte(name)))}
	if s.Train && rate > 0 {
		m.factors = make([]float32, size+maskPlaces)
		rng := rand.New(rand.NewPCG(s.Seed, m.id))
		for i := range m.factors {
			if rng.Float32() >= rate {
				m.factors[i] = 1 / (1 - rate)
			}
		}
	}
	return m
}

// draw returns the factors for one of a sample's parts, or nil to drop nothing.
func (m dropMasks) draw(sample, part int) []float32 {
	if m.Noise == 0 || m.factors == nil {
		return nil
	}
	var rng rand.PCG
	rng.Seed(m.Noise, (m.id+uint64(part))<<32|m.place(sample))
	return m.factors[rng.Uint64()%maskPlaces:][:len(m.factors)-maskPlaces]
}

func (d Dropout) routine(s *step) routine {
	if d.Noise != nil {
		return noiseRoutine(d.Noise, s)
	}
	shape := d.Mask
	if shape == nil {
		shape = s.block.Shape
	}
	masks, stretch := s.newDropMasks(d.Rate, kernel.Size(shape), s.block.Out.Name), newBroadcast(shape, s.block.Shape)
	apply := func(dst, src []float32, c *call) {
		if factors := masks.draw(c.sample, 0); factors != nil {
			kernel.Multiply(dst, src, stretch.read(factors, c))
		} else {
			copy(dst, src)
		}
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
