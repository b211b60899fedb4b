package kernel_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
)

// Each element of a row is a signal of its own, which the tilings must convolve with its own three weights.
func TestTilingsConvolveRows(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		s := new(parallel.Scratch)
		for range 50 {
			size, rows, padding := 1+rng.IntN(70), 3+rng.IntN(9), rng.IntN(3)
			results := rows + 2*padding - 2
			x, w := kerneltest.Whole[float32](rng, rows*size, -9, 9), kerneltest.Whole[float32](rng, 3*size, -9, 9)
			dz := kerneltest.Whole[float32](rng, results*size, -9, 9)
			wantZ, wantDw := make([]float32, len(dz)), make([]float32, len(w))
			for i := range dz {
				for tap := range 3 {
					at := i + (tap-padding)*size
					if at >= 0 && at < len(x) {
						wantZ[i] += x[at] * w[tap*size+i%size]
						wantDw[tap*size+i%size] += 3 * x[at] * dz[i]
					}
				}
			}

			tiles := (results + kernel.TileRows - 1) / kernel.TileRows
			in := kernel.NewTiling(kernel.InputTransform, rows, size, tiles, padding)
			out := kernel.NewTiling(kernel.ResultTransform, results, size, tiles, 0)
			weights := kernel.NewKernelTiling(size, false)
			z, dw := kerneltest.Guarded[float32](t, len(dz)), kerneltest.Guarded[float32](t, len(w))
			inputs, gradients, products, sums := in.Split(x, s), out.Split(dz, s), out.Room(z, s), weights.Room(dw, s)
			for k := range kernel.Components {
				component := weights.KernelComponent(k, w, s)
				clear(sums.At(k))
				for i, v := range inputs.At(k) {
					products.At(k)[i] = v * component[i%size]
					sums.At(k)[i%size] += v * gradients.At(k)[i]
				}
			}
			out.Join(z, products, s)
			weights.Join(dw, sums, s)
			weights.AddKernel(dw, sums)
			for k := range kernel.Components {
				weights.AddKernelComponent(dw, k, sums.At(k))
			}

			// The results are whole numbers, but sixths are rounded on the way.
			for _, pair := range [][2][]float32{{z, wantZ}, {dw, wantDw}} {
				for i, got := range pair[0] {
					if !(math.Abs(float64(got-pair[1][i])) < 0.01) {
						t.Fatalf("%d rows of %d, padded by %d: got %v, want %v", rows, size, padding, got, pair[1][i])
					}
				}
			}
		}
	})
}
