package cpu

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// The rows of a softmax are short, so its passes go over many of them at once.
func softmaxRoutine(s *step) routine {
	n := s.block.Out.Channels()
	ones := slices.Repeat([]float32{1}, n)
	return routine{
		forward: func(c *call) {
			x := c.x[0]
			if !mild(x, c.Scratch) {
				for at := 0; at < len(x); at += n {
					kernel.Combine(c.y[at:][:n], 1, x[at:], -largest(x[at:][:n]), ones)
				}
				x = c.y
			}
			kernel.Exp(c.y, 1, x)
			for y := range slices.Chunk(c.y, n) {
				kernel.Scale(y, 1/kernel.Dot(y, ones), y)
			}
		},
		backward: func(c *call) {
			kernel.Multiply(c.dx[0], c.y, c.dy)
			for at := 0; at < len(c.y); at += n {
				dx := c.dx[0][at:][:n]
				kernel.Combine(dx, 1, dx, -kernel.Dot(dx, ones), c.y[at:])
			}
		},
	}
}

// mild reports whether there are many logits, all so near zero that their
// exponentials are accurate without a shift.
func mild(logits []float32, s *parallel.Scratch) bool {
	const width, limit = 256, 16
	if len(logits) < 4*width {
		return false
	}
	peaks, whole := parallel.Borrow[float32](s, 2*width), len(logits)/width*width
	kernel.Peaks(peaks[:width], logits[:whole])
	kernel.Peaks(peaks[width:], logits[len(logits)-width:])
	return largest(peaks) < limit
}

// largest compares the numbers' bits, in an order that is theirs, since that needs no branch.
func largest(x []float32) float32 {
	ordered := func(bits int32) int32 { return bits ^ bits>>31&math.MaxInt32 }
	top := int32(math.MinInt32)
	for _, bits := range parallel.View[int32](x) {
		top = max(top, ordered(bits))
	}
	return math.Float32frombits(uint32(ordered(top)))
}

// Softmax sets dst to the softmax of logits, and returns log Σ exp(logits).
func Softmax(dst, logits []float32) float64 {
	top, sum, dst := largest(logits), 0.0, dst[:len(logits)]
	kernel.Ramp(dst, logits, 1, -top, graph.Unbounded.Min, graph.Unbounded.Max)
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

func dropoutRoutine(d graph.Dropout, s *step) routine {
	if d.Noise != nil {
		return noiseRoutine(d.Noise, s)
	}
	shape := d.Mask
	if shape == nil {
		shape = s.block.Shape
	}
	masks, stretch := s.newDropMasks(d.Rate, shapes.Size(shape), s.block.Out.Name), newBroadcast(shape, s.block.Shape)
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
		blind:    true,
	}
}

// A broadcast stretches an operand to the shape of a result.
type broadcast struct{ *mover }

func newBroadcast(in, out []int) broadcast {
	if shapes.Size(in) == shapes.Size(out) {
		return broadcast{}
	}
	return broadcast{newMover(shapes.Stretch(in, out), shapes.Size(in))}
}

func (b broadcast) read(x []float32, c *call) []float32 { return b.moved(x, 1, c.Scratch) }

// binaryRoutine makes the routine of an op on two operands of one shape. Its gradient
// sets the dx of operand i, and is given a and b if the op is nonlinear.
func binaryRoutine(s *step, nonlinear bool, forward func(y, a, b []float32, s *parallel.Scratch), gradient func(i int, dx, dy, a, b []float32)) routine {
	in := s.block.In
	stretch := [2]broadcast{newBroadcast(in[0].Shape, s.block.Shape), newBroadcast(in[1].Shape, s.block.Shape)}
	return routine{
		forward: func(c *call) { forward(c.y, stretch[0].read(c.x[0], c), stretch[1].read(c.x[1], c), c.Scratch) },
		backward: func(c *call) {
			var a, b []float32
			if nonlinear {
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
		nonlinear: nonlinear,
		blind:     true,
	}
}

func addRoutine(op graph.Add, s *step) routine {
	weights := [2]float32{op.Weight(), op.Weight()}
	if op.Subtract {
		weights[1] *= -1
	}
	return binaryRoutine(s, false,
		func(y, a, b []float32, _ *parallel.Scratch) { kernel.Combine(y, weights[0], a, weights[1], b) },
		func(i int, dx, dy, _, _ []float32) { kernel.Scale(dx, weights[i], dy) })
}

func mulRoutine(s *step) routine {
	return binaryRoutine(s, true,
		func(y, a, b []float32, _ *parallel.Scratch) { kernel.Multiply(y, a, b) },
		func(i int, dx, dy, a, b []float32) { kernel.Multiply(dx, dy, [2][]float32{b, a}[i]) })
}

func extremumRoutine(op graph.Extremum, s *step) routine {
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
			if kernel.RampGradient(dx, dy, dx, 1, 0, graph.Unbounded.Max); i == 0 {
				kernel.Combine(dx, 1, dy, -1, dx)
			}
		})
}
