package integer

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/quantizers"
)

// Stretched vectors stay within the 32 bits that fits promises, whatever their length and shape.
func TestStretchingNeverOverflows(t *testing.T) {
	in := quantizers.Format{Scale: 1e-3, Min: math.MinInt16, Max: math.MaxInt16}
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, 2, 3, 8, 33, 384, 5000} {
		for trial := range 400 {
			out := quantizers.WideFormat(8 + trial%7)
			op := NewStandardize(in, out, n, trial%2 == 0, math.Pow(10, -12*rng.Float64()), 1)
			op.Stretch(in, n)
			spread, centre := int32(1)<<rng.IntN(17), int32(rng.IntN(3)-1)<<rng.IntN(16)
			codes, e := make([]int32, n), make([]int32, n)
			for i := range codes {
				codes[i] = in.Saturate(int64(centre))
				if i == 0 || trial%3 > 0 {
					codes[i] = in.Saturate(int64(centre + spread*int32(1-2*rng.IntN(2))))
				}
			}
			gain := max(op.Length/newtonRoot(op.deviations(e, codes, 0, 1)+int32(n)), 1)
			squares := op.deviations(e, codes, 0, gain)
			want := int64(op.Epsilon) * int64(gain) * int64(gain)
			for _, v := range e {
				want += int64(v) * int64(v)
			}
			product := int64(max(slices.Max(e), -slices.Min(e))) * int64(op.Multiplier)
			if int64(squares) != want || product > math.MaxInt32 {
				t.Fatalf("%+v on %d codes: squares of %d, want %d; a product of %d", *op, n, squares, want, product)
			}
		}
	}
}

func TestShortcutsEqualTheirDivisions(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for root := int32(1); root*root < math.MaxInt32-2*root; root++ {
		for _, past := range []int32{0, 1, rng.Int32N(2 * root), 2*root - 1, 2 * root} {
			v := root*root + past
			if newtonRoot(v) != newtonSteps(v) {
				t.Fatalf("the root of %d is %d, want %d", v, newtonRoot(v), newtonSteps(v))
			}
		}
	}
	for range 100_000 {
		d := 1 + rng.Int32N(math.MaxInt32)>>rng.IntN(31)
		multiple := d * (1 + rng.Int32N(math.MaxInt32/d))
		for _, x := range []int32{multiple, multiple - 1, -multiple, 1 - multiple, math.MaxInt32, -math.MaxInt32} {
			if newDivisor(d).into(x) != x/d {
				t.Fatalf("%d / %d is %d, want %d", x, d, newDivisor(d).into(x), x/d)
			}
		}
	}
}
