package shapes

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestInsideCountsSources(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	pair := func(lo, n int) [2]int { return [2]int{lo + r.IntN(n), lo + r.IntN(n)} }
	for range 200 {
		w := Window{pair(1, 3), pair(1, 3), pair(1, 3), [2][2]int{pair(0, 9), pair(0, 9)}}
		var want []int32
		for taps := range slices.Chunk(w.Sources(7, 8), w.Taps()) {
			want = append(want, int32(len(slices.DeleteFunc(taps, func(pixel int32) bool { return pixel < 0 }))))
		}
		got := w.Inside(7, 8)
		if !slices.Equal(got, want) {
			t.Fatalf("%+v: got %v, want %v", w, got, want)
		}
	}
}
