package kmodel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSegmentsGiveEveryEntryOfALeakyReLU(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	for range 100 {
		leak, gain, from, to := 0.4*r.Float64(), 0.5+2.5*r.Float64(), r.IntN(256), r.IntN(100)
		table := make([]uint8, 256)
		for code := range table {
			x := gain * float64(code-from)
			table[code] = saturate(int64(math.Round(max(x, leak*x))) + int64(to))
		}
		activation, ok := fitSegments(table)
		ascending := slices.IsSortedFunc(activation[:], func(a, b Segment) int { return int(a.Start - b.Start) })
		for code, want := range table {
			got := (&Conv{Activation: activation}).activate(int64(code) * codeWidth)
			if !ok || !ascending || got != want {
				t.Fatalf("leak %v, gain %v, code %d: got %d, want %d, from %v", leak, gain, code, got, want, activation)
			}
		}
	}
}
