package cpu

import (
	"hash/crc32"
	"math/rand/v2"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// dropMasks is one long mask of dropout, of which each sample gets a window at a
// random place: a draw for each element would cost more than the layers around it.
type dropMasks struct {
	*stage
	id      uint64
	factors []float32 // nil if nothing is dropped
}

const maskPlaces = 1 << 16

// newDropMasks makes masks of a size. Those with one name draw alike.
func (s *stage) newDropMasks(rate float32, size int, name string) dropMasks {
	m := dropMasks{stage: s, id: uint64(crc32.ChecksumIEEE([]byte(name)))}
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

func dropoutRoutine(d graph.Dropout, s *stage) routine {
	if d.Noise != nil {
		return noiseRoutine(d.Noise, s)
	}
	shape := d.Mask
	if shape == nil {
		shape = s.strip.Shape
	}
	masks := s.newDropMasks(d.Rate, shapes.Size(shape), s.block.Out.Name)
	stretch := newBroadcast(shape, s.strip.Shape)
	apply := func(dst, src []float32, c *call) {
		factors := masks.draw(c.sample/s.units, c.sample%s.units)
		if factors != nil {
			kernel.Multiply(dst, src, stretch.read(factors, c))
		} else {
			copy(dst, src)
		}
	}
	return routine{
		forward:  func(c *call) { apply(c.y, c.x[0], c) },
		backward: func(c *call) { apply(c.dx[0], c.dy, c) },
		ignoresY: true,
	}
}
