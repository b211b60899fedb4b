package kmodel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// The scales are 42.5, 127.5 and 25.5 codes to the unit, and 25.5 / (42.5 × 127.5) is 1 / 212.5.
func ExampleNewQuantizedAdd() {
	add := NewQuantizedAdd(Add{Count: 64}, [2]float64{-1, 5}, [2]float64{0, 2}, [2]float64{-2, 8})
	fmt.Printf("%+v\n%+v\n%+v\n", add.ScaleA, add.ScaleB, add.ScaleOut)
	// Output:
	// {Offset:-42 Multiplier:2139095040 Shift:24}
	// {Offset:0 Multiplier:1426063360 Shift:25}
	// {Offset:51 Multiplier:20211611 Shift:32}
}

// Both sets of constants run on every pair of codes, against the sum of the reals.
func TestOurAddIsNearestWhereNncasesIsTwoLow(t *testing.T) {
	const pairs, trials = 256 * 256, 40
	a, b, y := make([]byte, pairs), make([]byte, pairs), make([]byte, pairs)
	for i := range a {
		a[i], b[i] = byte(i>>8), byte(i)
	}
	k210, r := must(quantizers.NewTarget(quantizers.Config{Target: target})), rand.New(rand.NewPCG(7, 8))
	var worst, wrong [2]float64
	for range trials {
		var tensors [3]*integer.Tensor
		var ranges [3][2]float64
		for i, span := range []float32{2 + 4*r.Float32(), 2 + 4*r.Float32(), 8 + 4*r.Float32()} {
			f := k210.Format(span/255, 96+r.Int32N(64), 8)
			tensors[i] = &integer.Tensor{Format: f}
			ranges[i] = [2]float64{float64(f.Dequantize(f.Min)), float64(f.Dequantize(f.Max))}
		}
		p, q, out := tensors[0], tensors[1], tensors[2]
		sum, _, err := k210.Sum(p.Format, q.Format, out.Format)
		ours := must(exactAdd(&integer.Layer{
			Op: &integer.Add{Sum: must(sum, err)}, Inputs: tensors[:2], Output: out,
		}, Add{}))
		for k, add := range []*QuantizedAdd{ours, NewQuantizedAdd(Add{}, ranges[0], ranges[1], ranges[2])} {
			add.compute(y, [][]byte{a, b}, nil)
			for i, code := range y {
				total := p.Dequantize(int32(a[i])-128) + q.Dequantize(int32(b[i])-128)
				want := total/out.Scale + float32(zeroOf(out.Format))
				off := math.Abs(float64(float32(code) - min(max(want, 0), 255)))
				worst[k] = max(worst[k], off)
				if off > 1 {
					wrong[k] += 1.0 / (pairs * trials)
				}
			}
		}
	}
	t.Logf("ours is off by up to %.3f codes; nncase's by up to %.3f, and by over 1 in %.1f%% of sums",
		worst[0], worst[1], 100*wrong[1])
	// Our multipliers have 21 bits, which leaves a few thousandths of a code.
	if worst[0] > 0.505 || math.Abs(worst[1]-2) > 0.1 || wrong[1] < 0.2 {
		t.Error("want half a code from ours, and up to two in a quarter of nncase's sums")
	}
}
