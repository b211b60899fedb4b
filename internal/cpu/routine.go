package cpu

import "github.com/go-qat/qat/internal/parallel"

// A routine computes an op without weights, and its gradient, on one sample.
type routine struct {
	// prepare, if not nil, runs once the weights have changed.
	prepare func()
	// forward sets y from x.
	forward func(c *call)
	// backward sets each dx that is not nil from dy, which it may overwrite, and y.
	backward func(c *call)
	// needsX says that backward reads x, and ignoresY that it does not read y.
	needsX, ignoresY bool
}

// A call is the operands of a routine.
type call struct {
	x, dx  [][]float32
	y, dy  []float32
	sample int
	*parallel.Scratch
}

// A sampleOperator runs a routine over the batch.
type sampleOperator struct {
	*stage
	routine routine
	calls   []call // for each worker
}

func newSampleOperator(s *stage) *sampleOperator {
	size := s.block.Out.Size()
	for _, v := range s.block.In {
		size += v.Size()
	}
	s.divide(1, max(chunkElements/size, 1), maxWorkers)
	o := &sampleOperator{s, newRoutine(s), make([]call, s.workers)}
	for i := range o.calls {
		o.calls[i].x, o.calls[i].dx = make([][]float32, len(s.in)), make([][]float32, len(s.in))
	}
	return o
}

func (o *sampleOperator) prepare(*parallel.Scratch) {
	if o.routine.prepare != nil {
		o.routine.prepare()
	}
}

func (*sampleOperator) finish(*parallel.Scratch) {}
func (*sampleOperator) reduce()                  {}

// start sets up the call for a sample.
func (o *sampleOperator) start(worker, sample int, readInputs bool, s *parallel.Scratch) *call {
	c, size := &o.calls[worker], o.block.Out.Size()
	s.Reset()
	c.sample, c.Scratch, c.y = sample, s, o.out.data[sample*size:][:size]
	for i, v := range o.block.In {
		if readInputs {
			c.x[i] = o.in[i].read(sample*v.Size(), (sample+1)*v.Size(), s)
		}
	}
	return c
}

func (o *sampleOperator) forward(_ []float32, c chunk, s *parallel.Scratch) {
	for sample := c.lo; sample < c.hi; sample++ {
		o.routine.forward(o.start(c.worker, sample, true, s))
	}
}

func (o *sampleOperator) backward(dz []float32, c chunk, s *parallel.Scratch) {
	for sample := c.lo; sample < c.hi; sample++ {
		call, wanted := o.start(c.worker, sample, o.routine.needsX, s), false
		call.dy = dz[(sample-c.lo)*len(call.y):][:len(call.y)]
		for i, v := range o.block.In {
			if o.dx[i] != nil {
				call.dx[i], wanted = o.dx[i].data[sample*v.Size():][:v.Size()], true
			}
		}
		if wanted {
			o.routine.backward(call)
		}
	}
}
