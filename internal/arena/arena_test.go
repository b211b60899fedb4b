package arena

import (
	"math/rand/v2"
	"testing"
)

const (
	testSteps = 12
	testAlign = 4
)

// randomArena also returns the bytes that each buffer was asked to hold at each step.
func randomArena(seed uint64) (*Arena, map[*Buffer]*[testSteps]int) {
	rng := rand.New(rand.NewPCG(seed, 0))
	a, needs := New(testAlign), map[*Buffer]*[testSteps]int{}
	for range 10 {
		need := new([testSteps]int)
		step := rng.IntN(testSteps)
		need[step] = 1 + rng.IntN(40)
		b := a.Open(step, need[step])
		for range rng.IntN(4) {
			next, bytes := min(step+rng.IntN(3), testSteps-1), 1+rng.IntN(40)
			b.Hold(next, bytes)
			for at := min(step+1, next); at <= next; at++ {
				need[at] = max(need[at], bytes)
			}
			step = next
		}
		needs[b] = need
	}
	return a, needs
}

func checkPlaces(t *testing.T, size int, needs map[*Buffer]*[testSteps]int) {
	t.Helper()
	for step := range testSteps {
		used := make([]bool, size)
		for b, need := range needs {
			for at := b.Offset; at < b.Offset+need[step]; at++ {
				if b.Offset%testAlign != 0 || at >= size || used[at] {
					t.Fatalf("step %d: %d bytes at %d of %d are misplaced", step, need[step], b.Offset, size)
				}
				used[at] = true
			}
		}
	}
}

func TestBuffersDoNotOverlap(t *testing.T) {
	saved := 0
	for seed := range uint64(30) {
		a, needs := randomArena(seed)
		placed := a.Place()
		checkPlaces(t, placed, needs)
		searched := a.Search()
		checkPlaces(t, searched, needs)
		if searched > placed {
			t.Errorf("seed %d: Search takes %d bytes, and Place %d", seed, searched, placed)
		}
		saved += placed - searched
	}
	if saved == 0 {
		t.Error("Search never improved on Place")
	}
}

func TestChainNeedsTwoBuffers(t *testing.T) {
	a := New(1)
	for step := range 9 {
		a.Open(step, 10).Hold(step+1, 10)
	}
	got := a.Place()
	if got != 20 {
		t.Errorf("got %d bytes, want 20", got)
	}
}
