package kernel_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
)

// TestSweepsEqualPlainGo uses quarters and small whole numbers, so that fused
// and separate multiply-adds agree exactly.
func TestSweepsEqualPlainGo(t *testing.T) {
	results := func(t *testing.T, rng *rand.Rand) (all [][]float32, codes [][]int8) {
		s := new(parallel.Scratch)
		for range 200 {
			channels := 1 + rng.IntN(70)
			n := channels * (1 + rng.IntN(12))
			table := func(rows int) kernel.Table[float32] {
				table := kernel.NewTable[float32](rows, channels)
				for r := range rows {
					kernel.Scale(table.Row(r), 0.25, kerneltest.Whole[float32](rng, channels, -8, 8))
				}
				table.Spread()
				return table
			}
			out := func(n int) []float32 {
				all = append(all, kerneltest.Guarded[float32](t, n))
				return all[len(all)-1]
			}
			x, y := kerneltest.Whole[float32](rng, n, -20, 20), kerneltest.Whole[float32](rng, n, -20, 20)
			a := kernel.Activation{Table: table(2), Min: -7, Max: 9, Scale: 0.5, Round: rng.IntN(2) == 0}
			a.Apply(out(n), x)
			sums, moments, grad := table(3), table(3), out(n)
			copy(grad, y)
			a.Gradient(grad, x, sums)
			kernel.Moments(moments, x)
			for row := range 3 {
				all = append(all, kernel.Total(sums, row), kernel.Total(moments, row))
			}
			kernel.Mix(out(n), x, y, table(3))
			kernel.Combine(out(n), 3, x, -0.5, y)
			kernel.Multiply(out(n), x, y)
			out(1)[0] = kernel.Dot(x, y)
			kernel.Max(out(n), x)
			kernel.MaxGradient(out(n), out(n), x, y)
			kernel.MaxAbs(out(channels), x)
			kernel.Adam(out(n), x, out(n), out(n), 0.5, 0.75, 0.125, 1)

			// The scales make float16 round, saturate and lose its exponent.
			halves, short := kerneltest.Guarded[kernel.Half](t, n), kerneltest.Guarded[kernel.BHalf](t, n)
			for _, scale := range []float32{4097, 0x1p-26, 1} {
				kernel.ToHalves(halves, x, scale)
				kernel.FromHalves(out(n), halves, 3)
			}
			sums, moments = table(3), table(3)
			kernel.ToHalvesWithMoments(halves, x, 0.5, moments)
			a.ApplyHalves(out(n), halves)
			a.GradientHalves(short, y, halves, sums)
			kernel.MixHalves(out(n), short, halves, table(3))
			for row := range 3 {
				all = append(all, kernel.Total(sums, row), kernel.Total(moments, row))
			}
			grad = out(n)
			kernel.Scale(grad, 129, y)
			kernel.ToBFloat16(short, grad)
			kernel.FromBFloat16(out(n), short)
			kernel.AddBFloat16(grad, short)

			outCodes := func() []int8 {
				codes = append(codes, kerneltest.Guarded[int8](t, n))
				return codes[len(codes)-1]
			}
			reals := slices.Clone(x)
			awkward := []float32{float32(math.NaN()), float32(math.Inf(1)), -1e30, math.Nextafter32(1, 0)}
			reals[rng.IntN(n)] = awkward[rng.IntN(len(awkward))]
			kernel.Quantize(outCodes(), reals, 2, -3, -10, 4) // half of them are halves
			p := kerneltest.Whole[int8](rng, n, -128, 127)
			rerange, row := kernel.Rerange{Step: 0.75, Offset: -20, Gain: 2, Base: 9, Around: true}, 1+rng.IntN(50)
			narrow, wide := kerneltest.Guarded[uint8](t, 3*(row+5)), kerneltest.Guarded[int32](t, 3*(row+5))
			rerange.Uint8(narrow, row+5, kerneltest.Whole[uint8](rng, 3*row, 0, 255), row, s)
			rerange.Int32(wide, row+5, kerneltest.Whole[int32](rng, 3*row, -math.MaxInt32, math.MaxInt32), row, s)
			lines := parallel.Make[int32](3 * 64)
			rerange.Int32(lines, 64, kerneltest.Whole[int32](rng, 3*48, -math.MaxInt32, math.MaxInt32), 48, s)
			codes = append(codes, parallel.View[int8](narrow), parallel.View[int8](wide), parallel.View[int8](lines))
			for _, word := range []kernel.Word{kernel.Uint8, kernel.Int16} {
				codes = append(codes, parallel.View[int8](kernel.Offset(word, p, s)))
			}
		}
		return all, codes
	}
	var reals [][][]float32
	var codes [][][]int8
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		r, c := results(t, rng)
		reals, codes = append(reals, r), append(codes, c)
	})
	plain := len(reals) - 1
	for i, name := range kernel.Paths()[:plain] {
		sameReals := slices.EqualFunc(reals[i], reals[plain], slices.Equal)
		if !sameReals || !slices.EqualFunc(codes[i], codes[plain], slices.Equal) {
			t.Errorf("%s differs from plain Go", name)
		}
	}
}

func TestVectorPathsHaveEveryKernel(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, _ *rand.Rand) {
		missing := kernel.Missing()
		if missing != nil && kernel.Path() != "go" {
			t.Errorf("the path lacks %v", missing)
		}
	})
}
