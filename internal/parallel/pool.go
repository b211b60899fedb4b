package parallel

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// spin is how long an idle worker looks for the next job before it sleeps.
// Waking a thread takes longer than a small layer does.
const spin = 300 * time.Microsecond

// pool is the one team of workers. It serves one call of [For] at a time.
var pool = struct {
	owner sync.Mutex // held by the caller whose job is running
	main  *job
	// sides has a job for each thread, the caller's first. A task that is running on
	// that thread posts its own parts there, for idle threads to help with.
	sides atomic.Pointer[[]*job]

	hiring   sync.Mutex // held to start or wake workers
	wake     chan struct{}
	sleepers atomic.Int32
	threads  atomic.Int32 // GOMAXPROCS, when workers were last sought
}{main: new(job), wake: make(chan struct{}, 1<<16)}

func init() { pool.sides.Store(&[]*job{new(job)}) }

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// For calls task for each i below n, on up to GOMAXPROCS threads, and
// returns when all have. Callers choose n from the data alone, so that results
// do not depend on the number of threads. While the workers serve one call,
// others, nested ones included, run on their caller's thread.
//
// If a task panics, on whichever thread, For drops those that have not begun,
// waits for the others, and panics on the caller's.
func For(n int, task func(i int, s *Scratch)) {
	s := scratches.Get().(*Scratch)
	if s.Reset(); n < 2 || !Try(n, task, s) {
		for i := range n {
			s.Reset()
			task(i, s)
		}
	}
	scratches.Put(s)
}

// Try runs the tasks unless the workers are serving another call. The
// caller does the first, and its share of the others, in s.
func Try(n int, task func(i int, s *Scratch), s *Scratch) bool {
	if !pool.owner.TryLock() {
		return false
	}
	s.side = (*pool.sides.Load())[0]
	defer func() {
		s.side = nil
		pool.owner.Unlock()
	}()
	pool.main.run(n, task, s)
	return true
}

// IdleThreads returns the threads that could work on the task which has s, its own included.
func (s *Scratch) IdleThreads() int {
	if s.side == nil {
		return runtime.GOMAXPROCS(0)
	}
	return max(int(pool.threads.Load())/int(max(pool.main.running.Load(), 1)), 1)
}

// Share is [For] within the task that has s, on threads that have no task of
// their own. Results must not depend on n. It reports false if it ran nothing.
func (s *Scratch) Share(n int, task func(i int, s *Scratch)) bool {
	if s.side == nil {
		return Try(n, task, s)
	}
	s.side.run(n, task, s)
	return true
}

// helpSides is help for the parts that running tasks have posted.
func helpSides(s *Scratch) (worked bool) {
	for _, j := range *pool.sides.Load() {
		worked = j.help(s) || worked
	}
	return worked
}

// recruit starts or wakes workers, if fewer are at hand than could help.
func recruit(wanted int) {
	awake := func() int { return len(*pool.sides.Load()) - 1 - int(pool.sleepers.Load()) }
	if awake() > 0 && awake() >= min(wanted, int(pool.threads.Load())-1) {
		return
	}
	pool.hiring.Lock()
	defer pool.hiring.Unlock()
	threads := runtime.GOMAXPROCS(0)
	pool.threads.Store(int32(threads))
	for len(*pool.sides.Load()) < threads {
		side := new(job)
		sides := append(slices.Clip(*pool.sides.Load()), side)
		pool.sides.Store(&sides)
		go work(&Scratch{side: side})
	}
	for awake() < min(wanted, threads-1) {
		pool.sleepers.Add(-1)
		pool.wake <- struct{}{}
	}
}

// work is the life of a worker: it looks for tasks, and sleeps when it has long found none.
func work(s *Scratch) {
	for idle, tries := time.Now(), 1; ; tries++ {
		if pool.main.help(s) || helpSides(s) {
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

// Failed reports whether a task of the call that the workers serve has panicked.
// A task that waits for another must then give up.
func Failed() bool { return pool.main.failure.Load() != nil }
