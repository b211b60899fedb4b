package kernel_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// wideCodes returns random int16 of all magnitudes, with both extremes.
func wideCodes(rng *rand.Rand, n int) []int16 {
	codes := kerneltest.Whole[int16](rng, n, math.MinInt16, math.MaxInt16)
	for i := range codes {
		codes[i] = [...]int16{codes[i], codes[i] >> rng.IntN(16), math.MinInt16, math.MaxInt16}[rng.IntN(7)/2]
	}
	return codes
}

func TestWideConvIsExact(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		for range 60 {
			groups, depth, filters := 1, 1+rng.IntN(70), 1+rng.IntN(100)
			if rng.IntN(2) == 0 {
				groups, depth, filters = 1+rng.IntN(40), 1+rng.IntN(3)/2, 1+rng.IntN(3)/2
			}
			g := kernel.Geometry{
				Window: shapes.Point, Height: 5 + rng.IntN(8), Width: 5 + rng.IntN(8),
				Channels: groups * depth, Filters: groups * filters, Groups: groups,
			}
			for axis := range 2 {
				g.Size[axis], g.Stride[axis], g.Dilation[axis] = 1+rng.IntN(3), 1+rng.IntN(2), 1+rng.IntN(2)
				g.Pad[axis] = [2]int{rng.IntN(2), rng.IntN(3)}
			}
			weights := kerneltest.Whole[int8](rng, g.Taps()*depth*g.Filters, -128, 127)
			x, sources := wideCodes(rng, g.Height*g.Width*g.Channels), g.Sources(g.Height, g.Width)
			sum := func(pixel, filter int) (want int64) {
				for tap, source := range sources[pixel*g.Taps():][:g.Taps()] {
					for k := 0; k < depth && source >= 0; k++ {
						code := x[int(source)*g.Channels+filter/filters*depth+k]
						want += int64(code) * int64(weights[(tap*depth+k)*g.Filters+filter])
					}
				}
				return want
			}
			conv, done := kernel.NewWideConv(g, weights), 0
			conv.Run(x, new(parallel.Scratch), func(at int, high, low []int32) {
				for i := range high {
					got := int64(high[i])<<8 + int64(low[i]) + conv.Lift[i%g.Filters]
					want := sum((at+i)/g.Filters, i%g.Filters)
					if got != want {
						t.Fatalf("%+v: sum %d is %d, want %d", g, at+i, got, want)
					}
				}
				done += len(high)
			})
			if done != g.Pixels()*g.Filters {
				t.Fatalf("%+v: got %d sums", g, done)
			}
		}
	})
}

func TestWideRescaleIsExact(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		for shift := 1; shift <= 47; shift++ {
			channels := 1 + rng.IntN(9)
			r, multipliers := kernel.NewWideRescale(channels), make([]int32, channels)
			r.Limits = [2]int32{math.MinInt16, math.MaxInt16 - 5}
			for c := range multipliers {
				multipliers[c] = 1<<14 + rng.Int32N(1<<14)>>(c%2*14)
				if !r.Set(c, int32(c), multipliers[c], shift) {
					t.Fatalf("refused a shift of %d", shift)
				}
			}
			n := 99 * channels
			dst, high, low := make([]int16, n), make([]int32, n), make([]int32, n)
			for i := range dst {
				high[i], low[i] = int32(rng.Uint32()), int32(rng.Uint32())>>rng.IntN(32)
				low[i] -= high[i] << 8
			}
			r.Apply(dst, high, low)
			for i, got := range dst {
				sum := int64(high[i]<<8 + low[i] + int32(i%channels))
				want := (sum*int64(multipliers[i%channels]) + 1<<shift>>1) >> shift
				want = min(max(want, math.MinInt16), math.MaxInt16-5)
				if int64(got) != want {
					t.Fatalf("%d × %d >> %d is %d, want %d", sum, multipliers[i%channels], shift, got, want)
				}
			}
		}
	})
}
