package engine

import (
	"runtime"
	"sync/atomic"

	"github.com/go-qat/qat/internal/parallel"
)

// A Runner runs a [Pipeline] in memory of its own, without allocating. It is not
// safe for concurrent use.
//
// Its threads go through the stages together, each keeping to one part, and tell
// each other what they have done through a cache line each. The caller's thread
// takes over the parts of any that is late, so it never depends on another.
type Runner struct {
	Memory []byte
	tuner

	pipeline *Pipeline
	seats    []seat
	task     func(part int, _ *parallel.Scratch)
	scratch  parallel.Scratch
	shared   *job
}

// An job is what the threads read at the start of a run.
type job struct {
	stages      []stage
	granularity int
	before      int64 // the stages of earlier runs, which seats also count
	memory      []byte
	_           [2*parallel.CacheLine - 64]byte
}

// A seat has the last stage whose part was begun, and the last that was done.
// Each has two lines to itself, since processors fetch lines in pairs.
type seat struct {
	begun, done struct {
		atomic.Int64
		_ [2*parallel.CacheLine - 8]byte
	}
}

// NewRunner returns a runner for a pipeline that is complete.
func (p *Pipeline) NewRunner() *Runner {
	memory, seats := p.newMemory(), make([]seat, p.threads)
	e := &job{memory: memory}
	return &Runner{Memory: memory, tuner: newTuner(p), pipeline: p, seats: seats, shared: e, task: func(part int, _ *parallel.Scratch) { e.work(seats, part) }}
}

// Run runs the stages from first up to end.
func (r *Runner) Run(first, end int) {
	stages, parts := r.pipeline.stages[first:end], 1
	for i := 0; i < len(stages) && r.granularity < granularities-1; i++ {
		parts = max(parts, len(stages[i][r.granularity].parts))
	}
	if e := r.shared; parts > 1 {
		e.before += int64(len(e.stages))
		if e.stages, e.granularity = stages, r.granularity; parallel.Try(parts, r.task, &r.scratch) {
			return
		}
	}
	for i := range stages {
		runCalls(stages[i][granularities-1].parts[0], r.Memory)
	}
}

// work does one part of each stage that has so many. Steps that follow count with the one before.
func (e *job) work(seats []seat, part int) {
	var late uint64 // a bit for each seat whose last part the caller took over
	last := -1
	for k := 0; k < len(e.stages); last, k = k, e.next(k) {
		if part >= len(e.stages[k][e.granularity].parts) {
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
		if next := e.next(k); next < len(e.stages) && len(e.stages[next][e.granularity].parts) > 1 {
			seats[0].done.Store(e.number(k))
		}
	}
	if part == 0 {
		e.await(seats, last, part, late)
	}
}

// next returns the first stage after k that does not follow.
func (e *job) next(k int) int {
	for k++; k < len(e.stages) && e.stages[k][e.granularity].follows; {
		k++
	}
	return k
}

// do runs a part of stage k, and of those that follow.
func (e *job) do(k, part int) {
	for end := e.next(k); k < end; k++ {
		runCalls(e.stages[k][e.granularity].parts[part], e.memory)
	}
}

func (e *job) number(k int) int64 { return e.before + int64(k) + 1 }

// try does a part of stage k, unless another thread has begun it.
func (e *job) try(seats []seat, k, part int) bool {
	s := &seats[part]
	if last := s.begun.Load(); last >= e.number(k) || !s.begun.CompareAndSwap(last, e.number(k)) {
		return false
	}
	e.do(k, part)
	s.done.Store(e.number(k))
	return true
}

// await returns when stage k is done. The caller's thread, which has part 0,
// also returns which seats are late.
func (e *job) await(seats []seat, k, part int, late uint64) uint64 {
	const patience = 1 << 12 // looks, which take a microsecond or two
	for other := range e.stages[k][e.granularity].parts {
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
