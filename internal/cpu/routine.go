package cpu

import "github.com/go-qat/qat/internal/parallel"

// A routine computes an op without weights, and its gradient, on one unit: a sample,
// or a strip of one if the op is one that [stripOf] can cut.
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
	sample int // counts units
	*parallel.Scratch
}

// A sampleOperator runs a routine over the batch.
type sampleOperator struct {
	*stage
	routine routine
	calls   []call // for each worker
}

func newSampleOperator(s *stage) *sampleOperator {
	size := s.strip.Out.Size()
	for _, v := range s.strip.In {
		size += v.Size()
	}
	s.divide(s.units, max(chunkElements/size, 1), maxWorkers)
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

// start sets up the call for a unit.
func (o *sampleOperator) start(worker, unit int, readInputs bool, s *parallel.Scratch) *call {
	c := &o.calls[worker]
	c.sample, c.Scratch = unit, s
	for i, v := range o.strip.In {
		if readInputs {
			c.x[i] = o.in[i].read(unit*v.Size(), (unit+1)*v.Size(), s)
		}
	}
	return c
}

func (o *sampleOperator) forward(z []float32, c chunk, s *parallel.Scratch) {
	size, mark := o.strip.Out.Size(), s.Mark()
	for unit := c.lo; unit < c.hi; unit++ {
		call := o.start(c.worker, unit, true, s)
		call.y = z[(unit-c.lo)*size:][:size]
		o.routine.forward(call)
		s.Release(mark)
	}
}

func (o *sampleOperator) backward(dz []float32, c chunk, s *parallel.Scratch) {
	size, mark := o.strip.Out.Size(), s.Mark()
	for unit := c.lo; unit < c.hi && o.needsInputGradient(); unit++ {
		call := o.start(c.worker, unit, o.routine.needsX, s)
		call.y, call.dy = nil, dz[(unit-c.lo)*size:][:size]
		if !o.routine.ignoresY {
			call.y = o.out.raw(unit*size, (unit+1)*size, s)
		}
		for i, v := range o.strip.In {
			call.dx[i] = o.dx[i].room(unit*v.Size(), (unit+1)*v.Size(), s)
		}
		o.routine.backward(call)
		for i, dx := range call.dx {
			o.dx[i].write(dx, unit*len(dx), c.worker)
		}
		s.Release(mark)
	}
}
