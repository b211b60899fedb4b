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
			forward.Pack(w, 0, s)
			forward.Forward(y, x, 1, s)
			check("the result", y, v*weight*channels)

			input := kernel.NewInputGradient(g, kernel.ScaledInt16, images)
			input.Pack(w, s)
			input.Run(y, x, s)
			check("the input's gradient", y, v*weight*channels)

			kernel.NewWeightGradient(g, kernel.ScaledInt16, images).Run(dw, x, x, false, s)
			check("the weights' gradient", dw, v*v*images*pixels)
		}
	})
}
