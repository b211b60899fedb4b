package cpu

import "github.com/go-qat/qat/internal/parallel"

// A routine computes an op and its gradient.
type routine struct {
	// prepare, if not nil, runs once the weights have changed.
	prepare func()
	// forward sets y from x.
	forward func(c *call)
	// backward sets each dx that is not nil from dy, which it may overwrite, and y.
	backward func(c *call)
	// nonlinear says that backward also needs x, and blind that it does not need y.
	nonlinear, blind bool
}

// A call is the operands of a routine.
type call struct {
	x, dx  [][]float32
	y, dy  []float32
	sample int
	*parallel.Scratch
}

// A sampleHead runs a routine over the batch.
type sampleHead struct {
	*step
	routine routine
	calls   []call // for each lane
}

func newSampleHead(s *step) *sampleHead {
	size := s.block.Out.Size()
	for _, v := range s.block.In {
		size += v.Size()
	}
	s.divide(1, max(chunkElements/size, 1), maxLanes)
	h := &sampleHead{s, newRoutine(s), make([]call, s.lanes)}
	for i := range h.calls {
		h.calls[i].x, h.calls[i].dx = make([][]float32, len(s.in)), make([][]float32, len(s.in))
	}
	return h
}

func (h *sampleHead) prepare(*parallel.Scratch) {
	if h.routine.prepare != nil {
		h.routine.prepare()
	}
}

func (*sampleHead) finish(*parallel.Scratch) {}
func (*sampleHead) reduce()                  {}

// start sets up the call for a sample.
func (h *sampleHead) start(lane, sample int, readInputs bool, s *parallel.Scratch) *call {
	c, size := &h.calls[lane], h.block.Out.Size()
	s.Reset()
	c.sample, c.Scratch, c.y = sample, s, h.out.data[sample*size:][:size]
	for i, v := range h.block.In {
		if readInputs {
			c.x[i] = h.in[i].read(sample*v.Size(), (sample+1)*v.Size(), s)
		}
	}
	return c
}

func (h *sampleHead) forward(_ []float32, c chunk, s *parallel.Scratch) {
	for sample := c.lo; sample < c.hi; sample++ {
		h.routine.forward(h.start(c.lane, sample, true, s))
	}
}

func (h *sampleHead) backward(dz []float32, c chunk, s *parallel.Scratch) {
	for sample := c.lo; sample < c.hi; sample++ {
		call, wanted := h.start(c.lane, sample, h.routine.nonlinear, s), false
		call.dy = dz[(sample-c.lo)*len(call.y):][:len(call.y)]
		for i, v := range h.block.In {
			if h.dx[i] != nil {
				call.dx[i], wanted = h.dx[i].data[sample*v.Size():][:v.Size()], true
			}
		}
		if wanted {
			h.routine.backward(call)
		}
	}
}
