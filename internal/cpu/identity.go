package cpu

import "github.com/go-qat/qat/internal/parallel"

// An identityOperator computes an op that changes no element. It copies only where it
// must: in training, an input with no activation due serves as the raw result, and
// the stage hands the gradient on in place.
type identityOperator struct{ *stage }

func newIdentityOperator(s *stage) operator {
	s.divide(1, max(chunkElements/s.block.Out.Size(), 1), maxWorkers)
	s.identity = true
	return identityOperator{s}
}

func (o identityOperator) forward(z []float32, c chunk, _ *parallel.Scratch) {
	if !o.borrows() {
		o.in[0].readInto(z, c.lo*o.block.Out.Size())
	}
}

// borrows reports whether the stage's raw result is its input's memory.
func (s *stage) borrows() bool { return s.identity && s.Train && s.in[0].activation == nil }

func (identityOperator) prepare(*parallel.Scratch)                    {}
func (identityOperator) finish(*parallel.Scratch)                     {}
func (identityOperator) backward([]float32, chunk, *parallel.Scratch) {}
func (identityOperator) reduce()                                      {}
