package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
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
		fewer, images := newWinograd(g), 1+s.IntN(3)
		if fewer == nil {
			continue
		}
		tested++
		random := func(n int) []float32 { return s.fill(parallel.Make[float32](n), 0, 1) }
		x := random(images * g.Height * g.Width * g.Channels)
		weights := random(g.Taps() * g.Channels * g.Filters)
		dz := random(images * g.Pixels() * g.Filters)
		products := func(w *winograd) []float32 {
			z, dx, dw := random(len(dz)), random(len(x)), random(len(weights))
			forward := w.forward(kernel.Float32, g, 3)
			input, weight := w.input(kernel.Float32, g, 3), w.weight(kernel.Float32, g, 3)
			forward.Pack(weights, 0, scratch)
			forward.Forward(z, x, 1, scratch)
			input.Pack(weights, scratch)
			input.Run(dx, dz, scratch)
			weight.Run(dw, x, dz, false, scratch)
			weight.Run(dw, x, dz, true, scratch)
			return slices.Concat(z, dx, dw)
		}
		got, want := products(fewer), products(nil)
		for i := range want {
			// The values are of size 20, and the mixes amplify float32's rounding up to a hundredfold.
			if !(math.Abs(float64(got[i]-want[i])) < 1e-3) {
				t.Fatalf("%+v: value %d is %v, want %v", g, i, got[i], want[i])
			}
		}
	}
}
