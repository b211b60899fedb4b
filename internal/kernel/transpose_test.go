package kernel_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
)

func TestTransposeLeavesTheGapsBetweenRows(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		for range 200 {
			rows, columns := 1+rng.IntN(30), 1+rng.IntN(30)
			srcStride, dstStride := columns+rng.IntN(3), rows+rng.IntN(3)
			src := kerneltest.Whole[float32](rng, rows*srcStride, -999, 999)
			got := kerneltest.Guarded[float32](t, columns*dstStride)
			clear(got)
			want := slices.Clone(got)
			for i := range rows {
				for j := range columns {
					want[j*dstStride+i] = src[i*srcStride+j]
				}
			}
			kernel.Transpose(got, dstStride, src, srcStride, rows, columns)
			if !slices.Equal(got, want) {
				t.Fatalf("%d×%d with strides %d and %d differs", rows, columns, srcStride, dstStride)
			}
		}
	})
}
