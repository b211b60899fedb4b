package kernel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// spin is how long an idle worker looks for the next job before it sleeps.
// Waking a thread takes longer than a small layer does.
const spin = 300 * time.Microsecond

// pool is the one team of workers. It serves one job at a time.
var pool = struct {
	owner    sync.Mutex // held by the caller whose job is running
	workers  int
	wake     chan struct{}
	sleepers atomic.Int32

	// The job shares one cache line, which a worker then fetches only once.
	*job
}{job: new(job)}

type job struct {
	task    func(i int, s *Scratch)
	count   int
	pending atomic.Int64 // tasks to claim, counted down
	running atomic.Int64 // tasks that the caller is waiting for
	_       [32]byte
}

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// Parallel calls task for each i below n, on up to GOMAXPROCS threads, and
// returns when all have. Callers choose n from the data alone, so that results
// do not depend on the number of threads. While the workers serve one call,
// others, nested ones included, run on their caller's thread.
func Parallel(n int, task func(i int, s *Scratch)) {
	s := scratches.Get().(*Scratch)
	defer scratches.Put(s)
	if n < 2 || !tryParallel(n, task, s) {
		for i := range n {
			s.Reset()
			task(i, s)
		}
	}
}

// tryParallel runs the tasks unless the workers are serving another call. The
// caller does the first, and its share of the others, in s.
func tryParallel(n int, task func(i int, s *Scratch), s *Scratch) bool {
	if !pool.owner.TryLock() {
		return false
	}
	defer pool.owner.Unlock()

	pool.task, pool.count = task, n
	pool.running.Store(int64(n - 1))
	pool.pending.Store(int64(n - 1))
	recruit(n - 1)
	s.Reset()
	task(0, s)
	drain(pool.job, s)
	for tries := 1; pool.running.Load() > 0; tries++ {
		if tries%4096 == 0 {
			runtime.Gosched()
		}
	}
	pool.task = nil
	return true
}

// recruit starts or wakes workers, if fewer are at hand than could help.
func recruit(wanted int) {
	awake := pool.workers - int(pool.sleepers.Load())
	if awake > 0 && awake >= min(wanted, pool.workers) {
		return
	}
	threads := runtime.GOMAXPROCS(0)
	if pool.wake == nil {
		pool.wake = make(chan struct{}, 1024)
	}
	for ; pool.workers < threads-1; pool.workers++ {
		awake++
		go work()
	}
	for ; awake < min(wanted, threads-1); awake++ {
		pool.sleepers.Add(-1)
		pool.wake <- struct{}{}
	}
}

func drain(j *job, s *Scratch) (worked bool) {
	for j.pending.Load() > 0 {
		if left := j.pending.Add(-1); left >= 0 {
			s.Reset()
			j.task(j.count-1-int(left), s)
			j.running.Add(-1)
			worked = true
		}
	}
	return worked
}

func work() {
	j, s := pool.job, new(Scratch)
	for idle, tries := time.Now(), 1; ; tries++ {
		if drain(j, s) {
			idle = time.Now()
		} else if tries%1024 == 0 && time.Since(idle) > spin {
			pool.sleepers.Add(1)
			<-pool.wake
			idle = time.Now()
		}
	}
}

// Split returns the bounds of part i when n items are dealt into parts.
func Split(n, parts, i int) (lo, hi int) {
	return i * n / parts, (i + 1) * n / parts
}
