package parallel

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
)

// A job is the tasks of one call. It fills one cache line, which a worker fetches only
// once. Its owner takes tasks from the first up, and other threads from the last down,
// so that in the next call each tends to get the data that is in its cache.
type job struct {
	task    func(i int, s *Scratch)
	count   int
	claims  atomic.Int64           // claim × (tasks that are left) + (tasks that other threads took)
	running atomic.Int64           // tasks that are not done
	failure atomic.Pointer[string] // set once a task has panicked
	_       [24]byte
}

// claim is one task that is left, in a job's claims.
const claim = 1 << 32

// run posts n tasks, does its share of them in s, and waits for the rest.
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
	failure := j.join(s)
	if failure != nil {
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
		value := recover()
		if value != nil {
			s.Release(mark)
			j.fail(fmt.Sprintf("%v\n\n%s", value, debug.Stack()))
		}
	}()
	j.do(i, s)
}

// help does tasks of another thread's job, and reports whether there were any.
func (j *job) help(s *Scratch) (worked bool) {
	for j.claims.Load() >= claim {
		claims := j.claims.Add(1 - claim)
		if claims >= 0 {
			j.doForOwner(j.count-int(claims%claim), s)
			worked = true
		}
	}
	return worked
}
