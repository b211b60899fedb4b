package kernel_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// Equal operands of one sign give the largest sums that their magnitudes allow.
func TestScaledSumsDoNotOverflow(t *testing.T) {
	const channels, pixels, images, weight = 1024, 128, 2, 127
	g := kernel.Geometry{Height: 1, Width: pixels, Channels: channels, Filters: channels, Groups: 1}
	g.Size, g.Stride, g.Dilation = [2]int{1, 1}, [2]int{1, 1}, [2]int{1, 1}
	filled := func(n int, v float32) []float32 {
		x := parallel.Make[float32](n)
		shapes.Fill(x, v)
		return x
	}
	kerneltest.OnEachPath(t, func(t *testing.T, _ *rand.Rand) {
		if !kernel.ScaledInt16.HasTiles() {
			t.Skip("this path never chooses scaled words")
		}
		s, w := new(parallel.Scratch), filled(channels*channels, weight)
		for _, v := range []float32{1e-12, 0.999, -255, 3e9} {
			check := func(what string, got []float32, want float32) {
				// Each operand keeps 10 bits or more.
				if i := slices.IndexFunc(got, func(x float32) bool { return !(math.Abs(float64(x/want-1)) < 0x1p-9) }); i >= 0 {
					t.Errorf("%s of operands %v is %v, want %v", what, v, got[i], want)
				}
			}
			x, y, dw := filled(images*pixels*channels, v), filled(images*pixels*channels, 0), filled(len(w), 0)
			forward := kernel.NewConv(g, kernel.ScaledInt16, images)
			forward.Pack(parallel.Make[uint32](forward.PackedWords()), w, 0, s)
			forward.Forward(y, x, 1, s)
			check("the result", y, v*weight*channels)

			input := kernel.NewInputGradient(g, kernel.ScaledInt16, images)
			input.Pack(parallel.Make[uint32](input.PackedWords()), w, s)
			input.Run(y, x, s)
			check("the input's gradient", y, v*weight*channels)

			kernel.NewWeightGradient(g, kernel.ScaledInt16, images).Run(dw, x, x, false, s)
			check("the weights' gradient", dw, v*v*images*pixels)
		}
	})
}

// Weights this large are summed in several blocks. The other operands are small, so that every sum is exact.
func TestScaledSumsInBlocks(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		s := new(parallel.Scratch)
		for range 8 {
			g := kerneltest.RandomGeometry(rng)
			g.Channels, g.Filters, g.Groups = 40+rng.IntN(100), 40+rng.IntN(100), 1
			x := kerneltest.Whole[float32](rng, g.Height*g.Width*g.Channels, -2, 2)
			dz := kerneltest.Whole[float32](rng, g.Pixels()*g.Filters, -2, 2)
			w := kerneltest.Whole[float32](rng, g.Taps()*g.Channels*g.Filters, -6000, 6000)
			z, dx := make([]float32, len(dz)), make([]float32, len(x))
			kerneltest.EachProduct(g, 1, func(i, j, k int) {
				z[k] += x[i] * w[j]
				dx[i] += dz[k] * w[j]
			})

			forward, got := kernel.NewConv(g, kernel.ScaledInt16, 1), kerneltest.Guarded[float32](t, len(z))
			forward.Pack(parallel.Make[uint32](forward.PackedWords()), w, 0, s)
			forward.Forward(got, x, 1, s)
			if !slices.Equal(got, z) {
				t.Errorf("the result differs for %+v", g)
			}
			input, got := kernel.NewInputGradient(g, kernel.ScaledInt16, 1), kerneltest.Guarded[float32](t, len(x))
			input.Pack(parallel.Make[uint32](input.PackedWords()), w, s)
			input.Run(got, dz, s)
			if !slices.Equal(got, dx) {
				t.Errorf("the input's gradient differs for %+v", g)
			}
		}
	})
}

func TestScaledProductsPassOnANaN(t *testing.T) {
	g := kernel.Geometry{Window: shapes.Point, Height: 1, Width: 21, Channels: 16, Filters: 17, Groups: 1}
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		s, input := new(parallel.Scratch), kernel.NewInputGradient(g, kernel.ScaledInt16, 1)
		input.Pack(parallel.Make[uint32](input.PackedWords()), kerneltest.Whole[float32](rng, g.Channels*g.Filters, 1, 9), s)
		for pixel := range g.Width {
			dx, dz := parallel.Make[float32](g.Width*g.Channels), kerneltest.Whole[float32](rng, g.Width*g.Filters, -9, 9)
			dz[(pixel+1)*g.Filters-1] = float32(math.NaN())
			input.Run(dx, dz, s)
			if kernel.Finite(dx[pixel*g.Channels:][:g.Channels]) {
				t.Errorf("a NaN at pixel %d is lost", pixel)
			}
		}
	})
}
