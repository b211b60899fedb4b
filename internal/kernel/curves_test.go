package kernel_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
)

func TestCurvesFollowTheLibrary(t *testing.T) {
	curves := map[string]struct {
		sweep func(dst, x []float32)
		exact func(x float64) float64
	}{
		"exp": {
			func(dst, x []float32) { kernel.Exp(dst, 0.5, x) },
			func(x float64) float64 { return math.Exp(x / 2) },
		},
		"sigmoid": {kernel.Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }},
		"tanh":    {kernel.Tanh, math.Tanh},
		"normal":  {kernel.Normal, func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }},
		"quadratic": {
			func(dst, x []float32) { kernel.Quadratic(dst, x, x, 1, 2, 3) },
			func(x float64) float64 { return x * (1 + 2*x + 3*x*x) },
		},
		"ramp": {
			func(dst, x []float32) { kernel.Ramp(dst, x, 0.2, 0.5, 0, 1) },
			func(x float64) float64 { return min(max(0.2*x+0.5, 0), 1) },
		},
		"ramp gradient": {
			func(dst, x []float32) { kernel.RampGradient(dst, x, x, 2, -1, 1) },
			func(x float64) float64 {
				if math.Abs(x) < 1 {
					return 2 * x
				}
				return 0
			},
		},
	}
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		for name, c := range curves {
			x := make([]float32, 1000+rng.IntN(16))
			for i := range x {
				x[i] = float32(rng.NormFloat64() * math.Ldexp(8, -rng.IntN(8)))
			}
			y := kerneltest.Guarded[float32](t, len(x))
			c.sweep(y, x)
			for i := range x {
				// Some ten roundings of float32, the first magnified by the exponent.
				want := c.exact(float64(x[i]))
				if !(math.Abs(float64(y[i])-want) <= 2e-6*max(math.Abs(want), 0.5)) {
					t.Fatalf("%s(%v) is %v, want %v", name, x[i], y[i], want)
				}
			}
		}
	})
}
