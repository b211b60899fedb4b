package polyline_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/polyline"
)

func tabulate(f func(x float64) float64) (table []int32) {
	for code := math.MinInt16; code <= math.MaxInt16; code++ {
		y := math.Round(math.MaxInt16 * f(float64(code)/math.MaxInt16))
		table = append(table, int32(min(max(y, math.MinInt16), math.MaxInt16)))
	}
	return table
}

func TestFunctionsNeedFewKnots(t *testing.T) {
	for name, f := range map[string]func(float64) float64{
		"log":  func(x float64) float64 { return math.Log(max(x, 1e-6)) / 14 },
		"sqrt": func(x float64) float64 { return math.Sqrt(max(x, 0)) },
		"exp":  func(x float64) float64 { return math.Exp(10*x - 10) },
		"gelu": func(x float64) float64 { return x * (1 + math.Erf(10*x)) / 2 },
		"step": func(x float64) float64 { return math.Copysign(1, x-0.3) },
	} {
		const tolerance = 2
		exact := tabulate(f)
		near := polyline.Fit(exact, tolerance).Table()
		for i, want := range exact {
			if max(near[i]-want, want-near[i]) > tolerance {
				t.Fatalf("%s: entry %d is %d, want %d", name, i, near[i], want)
			}
		}
		stored := polyline.Of(near)
		if !slices.Equal(stored.Table(), near) || len(stored.Knots) > 1024 {
			t.Errorf("%s: want the same table from at most 1024 knots, got %d", name, len(stored.Knots))
		}
	}
}

func TestNoiseHasNoPolyline(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	if polyline.Of(tabulate(func(float64) float64 { return rng.Float64() })) != nil {
		t.Error("got a polyline")
	}
}
