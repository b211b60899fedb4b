package parallel

import (
	"fmt"
	"runtime"
	"runtime/debug"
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
	// sides has a job for each thread, through which a task takes help. The caller's is first.
	sides atomic.Pointer[[]*job]

	hiring   sync.Mutex
	wake     chan struct{}
	sleepers atomic.Int32
	threads  atomic.Int32 // GOMAXPROCS, when workers were last sought
}{main: new(job), wake: make(chan struct{}, 1<<16)}

func init() { pool.sides.Store(&[]*job{new(job)}) }

// A job fills one cache line, which a worker then fetches only once. Its owner takes
// tasks from the first on and others from the last, so each tends to meet its data again.
type job struct {
	task    func(i int, s *Scratch)
	count   int
	claims  atomic.Int64           // tasks that are left, × claim, plus those that others took
	running atomic.Int64           // tasks that are not done
	failure atomic.Pointer[string] // set once a task has panicked
	_       [24]byte
}

// claim is one task that is left, in a job's claims.
const claim = 1 << 32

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

func (j *job) run(n int, task func(i int, s *Scratch), s *Scratch) {
	j.task, j.count = task, n
	j.running.Store(int64(n))
	j.claims.Store(int64(n-1) * claim)
	if j == pool.main {
		recruit(n - 1)
	} else {
		recruit(n*int(pool.main.running.Load()) - 1)
	}
	returned := false
	defer func() {
		if !returned { // the panic goes on, with its own value and stack
			j.fail("")
			j.join(s)
		}
	}()
	for i := 0; i == 0 || j.claimNext(); i++ {
		j.do(i, s)
	}
	returned = true
	if failure := j.join(s); failure != nil {
		panic(*failure)
	}
}

// claimNext takes a task for the job's owner, and reports whether one was left.
func (j *job) claimNext() bool { return j.claims.Load() >= claim && j.claims.Add(-claim) >= 0 }

// join waits until no thread is at the job, and returns its failure or nil.
func (j *job) join(s *Scratch) *string {
	for tries := 1; j.running.Load() > 0; tries++ {
		if j == pool.main {
			helpSides(s)
		}
		if tries%4096 == 0 {
			runtime.Gosched()
		}
	}
	j.task = nil
	failure := j.failure.Load()
	if failure != nil {
		j.failure.Store(nil)
	}
	return failure
}

// fail ends a task that has panicked, and those that no thread has claimed.
func (j *job) fail(message string) {
	j.failure.CompareAndSwap(nil, &message)
	for claims := j.claims.Load(); claims >= claim; claims = j.claims.Load() {
		if j.claims.CompareAndSwap(claims, claims%claim) {
			j.running.Add(-claims / claim)
		}
	}
	j.running.Add(-1)
}

func (j *job) do(i int, s *Scratch) {
	mark := s.Mark()
	j.task(i, s)
	s.Release(mark)
	j.running.Add(-1)
}

// doForOwner is do on another thread than the owner's, to which it passes a panic.
func (j *job) doForOwner(i int, s *Scratch) {
	mark := s.Mark()
	defer func() {
		if value := recover(); value != nil {
			s.Release(mark)
			j.fail(fmt.Sprintf("%v\n\n%s", value, debug.Stack()))
		}
	}()
	j.do(i, s)
}

// help does tasks of another thread's job, and reports whether there were any.
func (j *job) help(s *Scratch) (worked bool) {
	for j.claims.Load() >= claim {
		if claims := j.claims.Add(1 - claim); claims >= 0 {
			j.doForOwner(j.count-int(claims%claim), s)
			worked = true
		}
	}
	return worked
}

func helpSides(s *Scratch) (worked bool) {
	for _, j := range *pool.sides.Load() {
		worked = j.help(s) || worked
	}
	return worked
}

// recruit starts or wakes workers, if fewer are at hand than could help.
func recruit(wanted int) {
	awake := func() int { return len(*pool.sides.Load()) - 1 - int(pool.sleepers.Load()) }
	if threads := int(pool.threads.Load()); awake() > 0 && awake() >= min(wanted, threads-1) {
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
