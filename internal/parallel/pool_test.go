package parallel

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// onTwoThreads reports whether two tasks of one call run at the same time.
func onTwoThreads() bool {
	begun := make(chan struct{})
	met := false
	For(2, func(i int, _ *Scratch) {
		if i == 1 {
			close(begun)
			return
		}
		select {
		case <-begun:
			met = true
		case <-time.After(10 * time.Second):
		}
	})
	return met
}

// recovered returns what f panics with.
func recovered(f func()) (message string) {
	defer func() { message = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestAPanicReachesTheCallerAndSpoilsNoLaterCall(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for faulty, thread := range []string{"the caller's thread", "a worker"} {
		var finished atomic.Bool
		begun := make(chan struct{})
		got := recovered(func() {
			For(2, func(i int, _ *Scratch) {
				if i == faulty {
					<-begun
					panic("a source's fault")
				}
				close(begun)
				time.Sleep(20 * time.Millisecond)
				finished.Store(true)
			})
		})
		if !strings.HasPrefix(got, "a source's fault") || !finished.Load() {
			t.Errorf("%s: got the panic %q, and the other task had finished: %t", thread, got, finished.Load())
		}
		if !onTwoThreads() {
			t.Fatalf("after a panic on %s, tasks run on one thread", thread)
		}
	}
}

func TestPanicsAtAnyTaskLeaveNoneRunning(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const tasks = 16
	for round := range 20 * tasks {
		var running atomic.Int32
		got := recovered(func() {
			For(tasks, func(i int, s *Scratch) {
				running.Add(1)
				defer running.Add(-1)
				s.Share(3, func(part int, _ *Scratch) {
					if i%(1+round%tasks) == round%tasks && part == round%3 {
						panic("fault")
					}
					runtime.Gosched()
				})
			})
		})
		if !strings.HasPrefix(got, "fault") || running.Load() != 0 {
			t.Fatalf("round %d: got the panic %q with %d tasks running", round, got, running.Load())
		}
	}
	if !onTwoThreads() {
		t.Error("tasks run on one thread")
	}
}

func TestParallelRunsEachTaskOnce(t *testing.T) {
	for n := range 200 {
		counts := make([]atomic.Int32, n)
		For(n, func(i int, _ *Scratch) {
			For(3, func(int, *Scratch) { counts[i].Add(1) })
		})
		for i := range counts {
			got := counts[i].Load()
			if got != 3 {
				t.Fatalf("task %d of %d ran %d nested tasks, want 3", i, n, got)
			}
		}
	}
}
