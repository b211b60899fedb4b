package kernel

import (
	"runtime"
	"sync/atomic"

	"github.com/go-qat/qat/internal/parallel"
)

// A Runner runs a [Program] in memory of its own, without allocating. It is not
// safe for concurrent use.
//
// Its threads go through the steps together, each keeping to one part, and tell
// each other what they have done through a cache line each. The caller's thread
// takes over the parts of any that is late, so it never depends on another.
type Runner struct {
	Memory []byte
	tuner

	program *Program
	seats   []seat
	task    func(part int, _ *parallel.Scratch)
	scratch parallel.Scratch
	shared  *errand
}

// An errand is what the threads read at the start of a run.
type errand struct {
	steps  []step
	grain  int
	before int64 // the steps of earlier runs, which seats also count
	memory []byte
	_      [2*parallel.CacheLine - 64]byte
}

// A seat has the last step whose part was begun, and the last that was done.
// Each has two lines to itself, since processors fetch lines in pairs.
type seat struct {
	begun, done struct {
		atomic.Int64
		_ [2*parallel.CacheLine - 8]byte
	}
}

// NewRunner returns a runner for a program that is complete.
func (p *Program) NewRunner() *Runner {
	memory, seats := p.newMemory(), make([]seat, p.threads)
	e := &errand{memory: memory}
	return &Runner{Memory: memory, tuner: newTuner(p), program: p, seats: seats, shared: e, task: func(part int, _ *parallel.Scratch) { e.work(seats, part) }}
}

// Run runs the steps from first up to end.
func (r *Runner) Run(first, end int) {
	steps, parts := r.program.steps[first:end], 1
	for i := 0; i < len(steps) && r.grain < grains-1; i++ {
		parts = max(parts, len(steps[i][r.grain].parts))
	}
	if e := r.shared; parts > 1 {
		e.before += int64(len(e.steps))
		if e.steps, e.grain = steps, r.grain; parallel.Try(parts, r.task, &r.scratch) {
			return
		}
	}
	for i := range steps {
		runCalls(steps[i][grains-1].parts[0], r.Memory)
	}
}

// work does one part of each step that has so many. Steps that follow count with the one before.
func (e *errand) work(seats []seat, part int) {
	var late uint64 // a bit for each seat whose last part the caller took over
	last := -1
	for k := 0; k < len(e.steps); last, k = k, e.next(k) {
		if part >= len(e.steps[k][e.grain].parts) {
			continue
		}
		if k > 0 {
			late = e.await(seats, last, part, late)
		}
		if part > 0 {
			e.try(seats, k, part)
			continue
		}
		e.do(k, 0)
		if next := e.next(k); next < len(e.steps) && len(e.steps[next][e.grain].parts) > 1 {
			seats[0].done.Store(e.number(k))
		}
	}
	if part == 0 {
		e.await(seats, last, part, late)
	}
}

// next returns the first step after k that does not follow.
func (e *errand) next(k int) int {
	for k++; k < len(e.steps) && e.steps[k][e.grain].follows; {
		k++
	}
	return k
}

// do runs a part of step k, and of those that follow.
func (e *errand) do(k, part int) {
	for end := e.next(k); k < end; k++ {
		runCalls(e.steps[k][e.grain].parts[part], e.memory)
	}
}

func (e *errand) number(k int) int64 { return e.before + int64(k) + 1 }

// try does a part of step k, unless another thread has begun it.
func (e *errand) try(seats []seat, k, part int) bool {
	s := &seats[part]
	if last := s.begun.Load(); last >= e.number(k) || !s.begun.CompareAndSwap(last, e.number(k)) {
		return false
	}
	e.do(k, part)
	s.done.Store(e.number(k))
	return true
}

// await returns when step k is done. The caller's thread, which has part 0,
// also returns which seats are late.
func (e *errand) await(seats []seat, k, part int, late uint64) uint64 {
	const patience = 1 << 12 // looks, which take a microsecond or two
	for other := range e.steps[k][e.grain].parts {
		bit := uint64(1) << (other % 64)
		wasLate := late&bit != 0
		late &^= bit
		for looks := 1; (other > 0 || part > 0) && seats[other].done.Load() < e.number(k); looks++ {
			if part == 0 && (looks == patience || looks == 1 && wasLate) && e.try(seats, k, other) {
				late |= bit
			} else if looks%(16*patience) == 0 {
				if parallel.Failed() {
					panic("the part that was awaited has panicked")
				}
				runtime.Gosched()
			}
		}
	}
	return late
}
