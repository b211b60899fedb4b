package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// Usually each worker sums its part of a kernel's gradient, and their partial sums are added up.
// Where a batch is no larger than two such sums, the gradient is deferred. After the backward pass one thread
// finds all of it, and as that thread tends to update and pack the kernel too, less crosses between cores.

// mostKept bounds the elements that a layer keeps for a deferred gradient.
var mostKept = 1 << 17

// bothAxesKeep is how many times more a layer may keep if each worker would join 36 of Winograd's components.
const bothAxesKeep = 16

// makeWeightGradient prepares the gradients of the kernel and of its steps.
func (o *convOperator) makeWeightGradient(g kernel.Geometry, m method) {
	b, total := o.block, o.Batch*o.units
	o.learns = true
	units := o.chunkUnits // in one product
	x, dz := total*o.inSize, total*g.Pixels()*g.Filters
	most := mostKept
	if m.axes == 2 {
		most *= bothAxesKeep
	}
	if x+dz <= min(2*len(o.dw), most) {
		o.weight, units = m.newWeight(g, total), total
		reserve(o.Program, &o.keptX, x)
		reserve(o.Program, &o.keptDz, dz)
		o.deferredTask = func(_ int, s *parallel.Scratch) { o.deferredGradient(s) }
	} else {
		o.weight = m.newWeight(g, o.chunkUnits)
		need := (o.workers - 1) * o.partialSize()
		if need > len(o.partials) {
			o.partials = parallel.Make[float32](need)
		}
	}
	if m.axes > 0 {
		o.scratchElements = max(o.scratchElements, winogradScratch((x+dz)/total*units, len(o.dw), m))
	}
	if o.fold != nil && !b.Weights.PerTensor {
		o.dSteps = o.variable(b.Name()+"/steps", b.Weights.Steps, nil)
	}
}

// weightGradient takes a chunk's part in the kernel's gradient.
func (o *convOperator) weightGradient(dz []float32, c chunk, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	x := o.read(c, s)
	if o.keptX == nil {
		o.recast.weightGradient(o.weight, o.partial(c.worker), x, dz, !c.first, s)
		return
	}
	copy(o.keptX[c.lo*o.inSize:], x)
	copy(o.keptDz[c.lo*len(dz)/(c.hi-c.lo):], dz)
}

// partialSize keeps the workers' gradients off each other's cache lines.
func (o *convOperator) partialSize() int { return (len(o.dw) + 31) &^ 15 }

func (o *convOperator) partial(worker int) []float32 {
	if worker == 0 {
		return o.dw
	}
	return o.partials[(worker-1)*o.partialSize():][:len(o.dw)]
}

// mayWait reports whether gradients can wait for the end of the backward pass. A team sums each as that
// pass goes on, and [Mode.Time] counts each with its block.
func (p *Program) mayWait() bool { return p.Shard.Team == nil && p.Time == nil }

func (o *convOperator) reduce() {
	switch workers := o.busyWorkers(); {
	case o.keptX != nil && !o.mayWait():
		parallel.For(1, o.deferredTask)
	case o.keptX == nil && o.weight != nil && workers > 1:
		o.addWorkers(len(o.dw), min(len(o.dw)*workers/chunkElements, len(o.dw)/256)+1)
	}
}

func (o *convOperator) addPartials(lo, hi int) {
	for worker := 1; worker < o.busyWorkers(); worker++ {
		kernel.Add(o.dw[lo:hi], o.dw[lo:hi], o.partial(worker)[lo:hi])
	}
}

// deferredGradient sets the weights' gradient from the operands that were kept.
func (o *convOperator) deferredGradient(s *parallel.Scratch) {
	defer s.Release(s.Mark())
	x, dz := o.keptX[:len(o.keptX)/o.Batch*o.rows], o.keptDz[:len(o.keptDz)/o.Batch*o.rows]
	o.recast.weightGradient(o.weight, o.dw, x, dz, false, s)
}

func (o *convOperator) finish(s *parallel.Scratch) {
	if o.keptX != nil && o.mayWait() {
		o.deferredGradient(s)
	}
	if o.fold != nil && o.dw != nil {
		o.fold.Gradient(o.dw, o.dSteps, s)
	}
}
