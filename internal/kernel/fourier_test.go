package kernel_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
)

func TestFourierSteps(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		checkFourierSteps[int32](t, rng, 1<<29, 1<<15-1)
		checkFourierSteps[float32](t, rng, 1000, 1000) // whose sums are exact
	})
}

// checkFourierSteps holds a long run against single elements, which the plain loops compute.
func checkFourierSteps[T kernel.Real](t *testing.T, rng *rand.Rand, reach, turn int) {
	const n = 53
	for name, step := range map[string]func(aRe, aIm, bRe, bIm []T, w *[4]T){
		"SumAndDifference": func(aRe, aIm, bRe, bIm []T, _ *[4]T) { kernel.SumAndDifference(aRe, aIm, bRe, bIm) },
		"Butterfly":        kernel.Butterfly[T],
		"AddRotated":       kernel.AddRotated[T],
	} {
		w := (*[4]T)(kerneltest.Whole[T](rng, 4, -turn, turn))
		var got, want [4][]T
		for i := range got {
			got[i], want[i] = kerneltest.Guarded[T](t, n), kerneltest.Whole[T](rng, n, -reach, reach)
			copy(got[i], want[i])
		}
		step(got[0], got[1], got[2], got[3], w)
		for i := range n {
			step(want[0][i:i+1], want[1][i:], want[2][i:], want[3][i:], w)
		}
		if !slices.EqualFunc(got[:], want[:], slices.Equal) {
			t.Errorf("%s of %T: got %v, want %v", name, w[0], got, want)
		}
	}
}
