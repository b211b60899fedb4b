package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// backward runs once every reader has added its share to the gradient of the block's result.
func (s *stage) backward() {
	defer s.timed(s.now())
	if s.ObserveGradient != nil {
		values := s.values()
		s.ObserveGradient(s.block, values, s.out.gradient.data[:len(values)])
	}
	if s.out.activation != nil {
		if s.Sensitivity { // which observes the gradient before the mask
			s.maskPass()
		}
		s.collect()
	}
	s.preludes.backward.do()
	s.backwardPass()
	s.operator.reduce()
}

// setMix sets the map from dy to dz, for stored statistics.
func (s *stage) setMix() {
	for c, gain := range s.gain {
		s.mix.Row(0)[c], s.mix.Row(1)[c], s.mix.Row(2)[c] = float32(gain)*s.toOperator[c], 0, 0
	}
	s.mix.Spread()
}

// maskChunk does what the last reader does otherwise.
func (s *stage) maskChunk(c chunk, lo, hi int, _ *parallel.Scratch) {
	g := &s.out.gradient
	if c.first {
		g.begin(c.worker, s.busyWorkers())
	}
	s.out.activation.Gradient(g.data[lo:hi], s.out.data[lo:hi], g.sums[c.worker])
}

func (s *stage) backwardChunk(c chunk, lo, hi int, scratch *parallel.Scratch) {
	if c.first {
		beginShares(s.dx, c.worker, s.busyWorkers())
	}
	var dz []float32
	if s.mixes() || s.out.short {
		dz = parallel.Borrow[float32](scratch, hi-lo)
		s.rawGradient(dz, lo)
	} else {
		dz = s.out.gradient.data[lo:hi]
	}
	s.operator.backward(dz, c, scratch)
}

// mixes reports whether the gradient of the raw result differs from the masked one.
func (s *stage) mixes() bool { return s.block.Norm != nil || s.fold != nil }

// rawGradient fills dz with the gradient of the raw results from lo on.
func (s *stage) rawGradient(dz []float32, lo int) {
	t, g := s.out, &s.out.gradient
	switch {
	case s.mixes() && t.short:
		kernel.MixHalves(dz, g.halves[lo:], t.halves[lo:], s.mix)
	case s.mixes():
		kernel.Mix(dz, g.data[lo:], t.data[lo:], s.mix)
	case t.short:
		kernel.FromBFloat16(dz, g.halves[lo:])
	default:
		copy(dz, g.data[lo:])
	}
}

// collect turns the workers' sums into the gradients of the bias, the norm and
// the step, and into the map from dy and z to dz.
func (s *stage) collect() {
	g := &s.out.gradient
	for _, t := range g.sums[1:g.workers] {
		kernel.AddTable(g.sums[0], t)
	}
	plain, weighted, step := kernel.Total(g.sums[0], 0), kernel.Total(g.sums[0], 1), 0.0
	for _, sum := range kernel.Total(g.sums[0], 2) {
		step += float64(sum)
	}
	if s.batchNorm {
		s.poolSums(plain, weighted)
	}
	set := func(grad []float32, c int, v float64) {
		if grad != nil {
			grad[c] = float32(v)
		}
	}
	set(s.dScale, 0, step*float64(s.out.activation.Scale))

	n := float64(s.rows * s.block.Out.Size() / len(plain))
	dy, z, constant := s.mix.Row(0), s.mix.Row(1), s.mix.Row(2)
	for c, gain := range s.gain {
		unit, dBeta := float64(s.unit[c])*float64(s.out.halfUnit), float64(plain[c])
		dGamma := s.inverse[c] * (unit*float64(weighted[c]) + s.shift[c]*dBeta)
		set(s.dGamma, c, dGamma)
		set(s.dBeta, c, dBeta)
		k := gain * float64(s.toOperator[c])
		if !s.batchNorm {
			set(s.dBias, c, gain*dBeta)
			dy[c], z[c], constant[c] = float32(k), 0, 0
			continue
		}
		set(s.dBias, c, 0)
		slope := s.inverse[c] * dGamma / n
		dy[c], z[c], constant[c] = float32(k), float32(-k*slope*unit), float32(-k*(dBeta/n+slope*s.shift[c]))
	}
	s.mix.Spread()
}
