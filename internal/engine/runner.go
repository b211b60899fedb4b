package engine

import (
	"runtime"
	"sync/atomic"

	"github.com/go-qat/qat/internal/parallel"
)

// A Runner runs a [Pipeline] in memory of its own, without allocating. It is not
// safe for concurrent use.
//
// Its threads go through the dispatches together, each keeping to one part, and
// publish their progress in cache lines of their own. The caller's thread has
// part 0. It takes over the part of any thread that is late, so a run ends even
// if no worker ever wakes.
type Runner struct {
	Memory []byte
	tuner

	pipeline *Pipeline
	task     func(part int, _ *parallel.Scratch)
	scratch  parallel.Scratch
	shared   *job
}

// A job is what the threads read at the start of a run.
type job struct {
	dispatches  []dispatch
	granularity int
	before      int64 // the number of dispatches in earlier runs, from which progress counts on
	memory      []byte
	_           [2*parallel.CacheLine - 64]byte // keeps other data off these cache lines
}

// A partProgress has the numbers of the last dispatch whose part was begun, and of the last
// that was done. Each has two cache lines to itself, since processors fetch lines in pairs.
type partProgress struct {
	begun, done struct {
		atomic.Int64
		_ [2*parallel.CacheLine - 8]byte
	}
}

// NewRunner returns a runner for a pipeline that is complete.
func (p *Pipeline) NewRunner() *Runner {
	memory, progress := p.newMemory(), make([]partProgress, p.threads)
	j := &job{memory: memory}
	task := func(part int, _ *parallel.Scratch) { j.work(progress, part) }
	return &Runner{Memory: memory, tuner: newTuner(p), pipeline: p, task: task, shared: j}
}

// Run runs the dispatches from first up to end.
func (r *Runner) Run(first, end int) {
	dispatches, parts := r.pipeline.dispatches[first:end], 1
	for i := 0; i < len(dispatches) && r.granularity < serial; i++ {
		parts = max(parts, len(dispatches[i][r.granularity].parts))
	}
	if parts > 1 {
		j := r.shared
		j.before += int64(len(j.dispatches))
		j.dispatches, j.granularity = dispatches, r.granularity
		if parallel.Try(parts, r.task, &r.scratch) {
			return
		}
	}
	for i := range dispatches {
		runCalls(dispatches[i][serial].parts[0], r.Memory)
	}
}

// work does one part of each dispatch that has that part. The dispatches between two
// barriers count as one.
func (j *job) work(progress []partProgress, part int) {
	var late uint64 // a bit for each part that the caller's thread took over in the last dispatch
	last := -1
	for k := 0; k < len(j.dispatches); last, k = k, j.next(k) {
		if part >= len(j.dispatches[k][j.granularity].parts) {
			continue
		}
		if k > 0 {
			late = j.await(progress, last, part, late)
		}
		if part > 0 {
			j.try(progress, k, part)
			continue
		}
		j.do(k, 0)
		next := j.next(k)
		if next < len(j.dispatches) && len(j.dispatches[next][j.granularity].parts) > 1 {
			progress[0].done.Store(j.number(k))
		}
	}
	if part == 0 {
		j.await(progress, last, part, late)
	}
}

// next returns the first dispatch after k that has a barrier before it.
func (j *job) next(k int) int {
	for k++; k < len(j.dispatches) && j.dispatches[k][j.granularity].noBarrier; {
		k++
	}
	return k
}

// do runs a part of the dispatches from k up to the next barrier.
func (j *job) do(k, part int) {
	for end := j.next(k); k < end; k++ {
		runCalls(j.dispatches[k][j.granularity].parts[part], j.memory)
	}
}

// number returns the number of dispatch k in a partProgress.
func (j *job) number(k int) int64 { return j.before + int64(k) + 1 }

// try does a part of dispatch k, unless another thread has begun it.
func (j *job) try(progress []partProgress, k, part int) bool {
	s := &progress[part]
	last := s.begun.Load()
	if last >= j.number(k) || !s.begun.CompareAndSwap(last, j.number(k)) {
		return false
	}
	j.do(k, part)
	s.done.Store(j.number(k))
	return true
}

// await returns when all parts of dispatch k are done. The caller's thread does those that
// nobody has begun: after a short wait, or at once if their bit in late is set. It
// returns the bits of those that it did.
func (j *job) await(progress []partProgress, k, part int, late uint64) uint64 {
	const patience = 1 << 12 // looks at another's progress, which take a microsecond or two in all
	for other := range j.dispatches[k][j.granularity].parts {
		bit := uint64(1) << (other % 64)
		wasLate := late&bit != 0
		late &^= bit
		for looks := 1; (other > 0 || part > 0) && progress[other].done.Load() < j.number(k); looks++ {
			if part == 0 && (looks == patience || looks == 1 && wasLate) && j.try(progress, k, other) {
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
