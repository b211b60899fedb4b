package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

func TestWinogradEqualsThePlainProducts(t *testing.T) {
	s, scratch := sketch{Rand: rand.New(rand.NewPCG(1, 1))}, new(parallel.Scratch)
	for tested := 0; tested < 30; {
		window := graph.Window{
			Size: [2]int{3, 1 + s.IntN(4)}, Stride: [2]int{1, 1 + s.IntN(2)}, Dilation: [2]int{1, 1 + s.IntN(2)},
			Pad: [2][2]int{{s.IntN(3), s.IntN(3)}, {1, s.IntN(2)}},
		}
		g := kernel.Geometry{
			Window: window, Height: 4 + s.IntN(12), Width: 7 + s.IntN(4),
			Channels: 16 + s.IntN(40), Filters: 16 + s.IntN(40), Groups: 1,
		}
		images := 1 + s.IntN(3)
		if !suitsWinograd(g) {
			continue
		}
		tested++
		random := func(n int) []float32 { return s.fill(parallel.Make[float32](n), 0, 1) }
		x := random(images * g.Height * g.Width * g.Channels)
		weights := random(g.Taps() * g.Channels * g.Filters)
		for i, w := range weights {
			weights[i] = float32(math.Round(30 * float64(w)))
		}
		dz := random(images * g.Pixels() * g.Filters)
		products := func(m method) [3][]float32 {
			z, dx, dw := random(len(dz)), random(len(x)), random(len(weights))
			forward, input, weight := m.newForward(g, 3), m.newInput(g, 3), m.newWeight(g, 3)
			forward.Pack(weights, 0, scratch)
			forward.Forward(z, x, 1, scratch)
			input.Pack(weights, scratch)
			input.Run(dx, dz, scratch)
			weight.Run(dw, x, dz, false, scratch)
			weight.Run(dw, x, dz, true, scratch)
			return [3][]float32{z, dx, dw}
		}
		want := products(method{word: kernel.Float32})
		// The mixes amplify rounding about tenfold. In int16 that leaves what bfloat16 errs by without them.
		for m, share := range map[method]float64{{kernel.Float32, true}: 3e-6, scaledWinograd: 3e-3} {
			for k, got := range products(m) {
				var miss, size float64
				for i, v := range want[k] {
					miss, size = math.Hypot(miss, float64(got[i]-v)), math.Hypot(size, float64(v))
				}
				if !(miss <= share*size) {
					t.Fatalf("%+v by %+v: product %d is off by %v of %v", g, m, k, miss, size)
				}
			}
		}
	}
}
