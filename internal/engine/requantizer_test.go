package engine

import (
	"math"
	"math/rand/v2"
	"testing"
)

// TestFloatsEqualIntegers tries every sum, where the fit checked only the thresholds.
func TestFloatsEqualIntegers(t *testing.T) {
	const trials = 300
	rng, fitted := rand.New(rand.NewPCG(1, 2)), 0
	for range trials {
		// A ratio of whole numbers, made a little too large, as the portable target has them.
		ratio := float64(1+rng.IntN(30)) / float64(int(2)<<rng.IntN(9)+2*rng.IntN(9)) * (1 + 0x1p-23)
		fraction, exponent := math.Frexp(ratio / 128)
		k := Rescaling{Pre: 128, Multiplier: int32(fraction * (1 << 31)), Sign: 32, Shift: int32(-exponent - 1)}
		k.Half, k.Bound = 1<<k.Shift>>1, 1<<rng.IntN(17)
		r := Requantizer{Channels: []Rescaling{k}, Zero: -128 + rng.Int32N(2)*rng.Int32N(255), Min: -128, Max: 127}
		if !r.fit(1, 1) {
			continue
		}
		fitted++
		for sum, f := -k.Bound, r.floats[0]; sum <= k.Bound; sum++ {
			y := f.apply(sum)
			if f.short {
				y = int32(int16(y))
			}
			want := k.apply(sum, 0) + r.Zero - r.Min
			if min(max(y, 0), 255) != min(max(want, 0), 255) {
				t.Fatalf("%+v takes %d to %d, and %+v to %d", k, sum, want, f, y)
			}
		}
	}
	if fitted < trials*9/10 {
		t.Errorf("only %d of %d rescales have a float form", fitted, trials)
	}
}
