package cpu

import "github.com/go-qat/qat/internal/parallel"

// An identityOperator computes an op that changes no element.
type identityOperator struct{ *stage }

func newIdentityOperator(s *stage) operator {
	s.divide(s.units, max(chunkElements/s.strip.Out.Size(), 1), maxWorkers)
	s.identity = true
	return identityOperator{s}
}

func (o identityOperator) forward(z []float32, c chunk, _ *parallel.Scratch) {
	o.in[0].readInto(z, c.lo*o.strip.Out.Size())
}

func (o identityOperator) backward(dz []float32, c chunk, _ *parallel.Scratch) {
	o.dx[0].write(dz, c.lo*o.strip.Out.Size(), c.worker)
}

func (identityOperator) prepare(*parallel.Scratch) {}
func (identityOperator) finish(*parallel.Scratch)  {}
func (identityOperator) reduce()                   {}
