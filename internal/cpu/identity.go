package cpu

import "github.com/go-qat/qat/internal/parallel"

// A passHead is that of an op which changes no element. It copies only where it
// must: in training, a final input is its raw result as it lies, and the step
// hands the gradient on in place.
type passHead struct{ *step }

func newPassHead(s *step) head {
	s.divide(1, max(chunkElements/s.block.Out.Size(), 1), maxLanes)
	s.passes = true
	return passHead{s}
}

func (h passHead) forward(z []float32, c chunk, _ *parallel.Scratch) {
	if !h.borrows() {
		h.in[0].readInto(z, c.lo*h.block.Out.Size())
	}
}

// borrows reports whether the step's raw result is its input's memory.
func (s *step) borrows() bool { return s.passes && s.Train && s.in[0].activation == nil }

func (passHead) prepare(*parallel.Scratch)                    {}
func (passHead) finish(*parallel.Scratch)                     {}
func (passHead) backward([]float32, chunk, *parallel.Scratch) {}
func (passHead) reduce()                                      {}
