package csource_test

import (
	"fmt"
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

const pairs = 1 << 16

// everyPair returns the export of a sum of two int8 inputs, whose one test vector holds every pair of codes.
func everyPair(name string, op *integer.Add, formats [3]quantizers.Format) export {
	var tensors []*integer.Tensor
	for _, format := range formats {
		tensors = append(tensors, &integer.Tensor{Shape: []int{pairs}, Format: format})
	}
	l := &integer.Layer{Op: op, Inputs: tensors[:2:2], Output: tensors[2]}
	e := export{Model: &integer.Model{Inputs: l.Inputs, Outputs: tensors[2:], Layers: []*integer.Layer{l}}}
	e.Options.Name = name
	for _, shift := range []int{0, 8} {
		codes := make([]int8, pairs)
		for i := range codes {
			codes[i] = int8(i >> shift)
		}
		e.TestVectors = append(e.TestVectors, tensor.New(tensor.WithShape(1, pairs), tensor.WithBacking(codes)))
	}
	return e
}

func byteFormat(scale float32, zero int32) quantizers.Format {
	return quantizers.Format{Scale: scale, Zero: zero, Min: -128, Max: 127}
}

// TestSumsOfEveryPair takes sums whose short form is in doubt for some pairs.
func TestSumsOfEveryPair(t *testing.T) {
	t.Parallel()
	var exports []export
	for i := 0; len(exports) < 2; i++ {
		a, b, y := byteFormat(0.3+float32(i)/77, -128), byteFormat(0.71, 4), byteFormat(0.93, -7)
		op := &integer.Add{Sum: quantizers.NewSum(a.Scale, b.Scale, y.Scale, 12), Subtract: len(exports) == 1}
		e := everyPair(fmt.Sprint("sum", i), op, [3]quantizers.Format{a, b, y})
		linear, ok := op.Linear(e.Layers[0])
		if ok && linear.Doubt > 0 {
			exports = append(exports, e)
		}
	}
	compare(t, sanitized, exports)
	compare(t, cortexM55, exports)
}

func TestSumsByWords(t *testing.T) {
	t.Parallel()
	var exports []export
	for i, y := range []quantizers.Format{
		byteFormat(0.25, -7), {Scale: 4, Zero: 112, Min: 112, Max: 127}, {Scale: 1, Zero: 3, Min: -100, Max: 57},
	} {
		a, b := byteFormat(0.375, -128), byteFormat(1, 4)
		op := &integer.Add{Subtract: i == 2}
		op.LeftShift = 8
		op.A = quantizers.NewRescale(0.375, 15, quantizers.HalfUp)
		op.B = quantizers.NewRescale(1, 15, quantizers.HalfUp)
		op.Out = quantizers.NewRescale(1/(256*float64(y.Scale)), 15, quantizers.HalfUp)
		exports = append(exports, everyPair(fmt.Sprint("sum", i), op, [3]quantizers.Format{a, b, y}))
	}
	for i, count := range compare(t, cortexM4, exports) {
		estimate := csource.Times(exports[i].Model)[0].M4Cycles
		if count.Cycles > 9*pairs || math.Abs(float64(estimate-count.Cycles)) > 0.15*float64(count.Cycles) {
			t.Errorf("sum %d takes %d cycles, want at most 9 a code and about %d", i, count.Cycles, estimate)
		}
	}
	compare(t, cortexM4, exports[1:2], "-O0")
}
