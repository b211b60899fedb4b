package kernel

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/parallel"
)

// TestSweepsEqualPlainGo uses quarters and small whole numbers, so that fused
// and separate multiply-adds agree exactly.
func TestSweepsEqualPlainGo(t *testing.T) {
	results := func(t *testing.T, rng *rand.Rand) (all [][]float32, codes [][]int8) {
		for range 200 {
			channels := 1 + rng.IntN(70)
			n := channels * (1 + rng.IntN(12))
			table := func(rows int) Table[float32] {
				table := NewTable[float32](rows, channels)
				for r := range rows {
					Scale(table.Row(r), 0.25, whole[float32](rng, channels, -8, 8))
				}
				table.Spread()
				return table
			}
			out := func(n int) []float32 {
				all = append(all, guarded[float32](t, n))
				return all[len(all)-1]
			}
			x, y := whole[float32](rng, n, -20, 20), whole[float32](rng, n, -20, 20)
			a := Activation{table(2), -7, 9, 0.5, rng.IntN(2) == 0}
			a.Apply(out(n), x)
			sums, moments, grad := table(3), table(3), out(n)
			copy(grad, y)
			a.Gradient(grad, x, sums)
			Moments(moments, x)
			all = append(all, Fold(sums, 0), Fold(sums, 1), Fold(sums, 2), Fold(moments, 1), Fold(moments, 2))
			Mix(out(n), x, y, table(3))
			Combine(out(n), 3, x, -0.5, y)
			Multiply(out(n), x, y)
			out(1)[0] = Dot(x, y)
			Max(out(n), x)
			Claim(out(n), out(n), x, y)
			Peaks(out(channels), x)
			Adam(out(n), x, out(n), out(n), 0.5, 0.75, 0.125, 1)

			outCodes := func() []int8 {
				codes = append(codes, guarded[int8](t, n))
				return codes[len(codes)-1]
			}
			reals := slices.Clone(x)
			reals[rng.IntN(n)] = []float32{float32(math.NaN()), float32(math.Inf(1)), -1e30, math.Nextafter32(1, 0)}[rng.IntN(4)]
			Quantize(outCodes(), reals, 2, -3, -10, 4) // half of them are halves
			p, q := whole[int8](rng, n, -128, 127), whole[int8](rng, n, -128, 127)
			(&CodeSum{700, -300, 99, 9, [2]int32{-120, 127}, nil}).Apply(outCodes(), p, q)
			rerange, row := Rerange{0.75, -20, 2, 9, true}, 1+rng.IntN(50)
			narrow, wide := guarded[uint8](t, 3*(row+5)), guarded[int32](t, 3*(row+5))
			rerange.Uint8(narrow, row+5, whole[uint8](rng, 3*row, 0, 255), row, new(parallel.Scratch))
			rerange.Int32(wide, row+5, whole[int32](rng, 3*row, -math.MaxInt32, math.MaxInt32), row, new(parallel.Scratch))
			lines := parallel.Make[int32](3 * 64)
			rerange.Int32(lines, 64, whole[int32](rng, 3*48, -math.MaxInt32, math.MaxInt32), 48, new(parallel.Scratch))
			codes = append(codes, parallel.View[int8](narrow), parallel.View[int8](wide), parallel.View[int8](lines))
			codes = append(codes, parallel.View[int8](Uint8.offset(p, new(parallel.Scratch))), parallel.View[int8](Int16.offset(p, new(parallel.Scratch))))
		}
		return all, codes
	}
	var reals [][][]float32
	var codes [][][]int8
	onEachPath(t, func(t *testing.T, rng *rand.Rand) {
		r, c := results(t, rng)
		reals, codes = append(reals, r), append(codes, c)
	})
	plain := len(reals) - 1
	for i, name := range Paths()[:plain] {
		if !slices.EqualFunc(reals[i], reals[plain], slices.Equal) || !slices.EqualFunc(codes[i], codes[plain], slices.Equal) {
			t.Errorf("%s differs from plain Go", name)
		}
	}
}

func TestVectorPathsHaveEveryKernel(t *testing.T) {
	for _, p := range paths[:len(paths)-1] {
		for field, value := range reflect.ValueOf(*p).Fields() {
			if value.IsZero() {
				t.Errorf("%s lacks %s", p.name, field.Name)
			}
		}
	}
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		for _, word := range []Word{Float32, IntegerWord(), laneFloat32, laneUint8} {
			if active.lanes > 0 && active.tiles[word] == nil {
				t.Errorf("no tiles for word %d", word)
			}
		}
	})
}
