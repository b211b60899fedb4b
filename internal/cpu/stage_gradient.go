package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// backward takes over dy, the gradient of the block's result.
func (s *stage) backward(dy []float32) {
	defer s.timed(s.now())
	if s.ObserveGradient != nil {
		s.withValues(func(values []float32) { s.ObserveGradient(s.block, values, dy[:len(values)]) })
	}
	for _, dx := range s.dx {
		if dx != nil && s.identity {
			dx.data = dy
		} else if dx != nil {
			dx.data = s.memory.get(shapes.Size(dx.shape))
		}
	}
	act := s.out.activation
	s.dy = dy
	// Batch statistics tie each element's gradient to all others, which costs a
	// pass of its own.
	if s.batchNorm {
		s.maskPass()
		s.collect()
	} else if act != nil {
		s.setMix()
	}
	s.backwardPass()
	if act != nil && !s.batchNorm {
		s.collect()
	}
	s.operator.reduce()
	if !s.identity || s.dx[0] == nil {
		s.memory.put(dy)
	}
}

// setMix sets the map from dy to dz, for stored statistics.
func (s *stage) setMix() {
	for c, gain := range s.gain {
		s.mix.Row(0)[c], s.mix.Row(1)[c], s.mix.Row(2)[c] = float32(gain)*s.toOperator[c], 0, 0
	}
	s.mix.Spread()
}

// maskChunk zeroes dy where the result was clamped, and sums what collect needs.
func (s *stage) maskChunk(c chunk, lo, hi int, _ *parallel.Scratch) {
	if c.first {
		s.sums[c.worker].Clear()
	}
	s.out.activation.Gradient(s.dy[lo:hi], s.out.data[lo:hi], s.sums[c.worker])
}

func (s *stage) backwardChunk(c chunk, lo, hi int, scratch *parallel.Scratch) {
	if s.out.activation != nil && !s.batchNorm {
		s.maskChunk(c, lo, hi, scratch)
	}
	dy := s.dy[lo:hi]
	if s.block.Norm != nil || s.fold != nil {
		kernel.Mix(dy, dy, s.out.data[lo:hi], s.mix)
	}
	s.operator.backward(dy, c, scratch)
}

// collect turns the workers' sums into the gradients of the bias, the norm and
// the step, and with batch statistics into the map from dy and z to dz.
func (s *stage) collect() {
	for _, t := range s.sums[1:s.busyWorkers()] {
		kernel.AddTable(s.sums[0], t)
	}
	plain, weighted, step := kernel.Total(s.sums[0], 0), kernel.Total(s.sums[0], 1), 0.0
	for _, sum := range kernel.Total(s.sums[0], 2) {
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
	for c, gain := range s.gain {
		unit, dBeta := float64(s.unit[c]), float64(plain[c])
		dGamma := s.inverse[c] * (unit*float64(weighted[c]) + s.shift[c]*dBeta)
		set(s.dGamma, c, dGamma)
		set(s.dBeta, c, dBeta)
		if !s.batchNorm {
			set(s.dBias, c, gain*dBeta)
			continue
		}
		set(s.dBias, c, 0)
		k, slope := gain*float64(s.toOperator[c]), s.inverse[c]*dGamma/n
		s.mix.Row(0)[c] = float32(k)
		s.mix.Row(1)[c] = float32(-k * slope * unit)
		s.mix.Row(2)[c] = float32(-k * (dBeta/n + slope*s.shift[c]))
	}
	s.mix.Spread()
}
