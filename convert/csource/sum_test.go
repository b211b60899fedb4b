package csource_test

import (
	"fmt"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// TestSumsOfEveryPair takes sums whose short form is in doubt for some pairs.
func TestSumsOfEveryPair(t *testing.T) {
	t.Parallel()
	const pairs = 1 << 16
	var vectors []tensor.Tensor
	for _, shift := range []int{0, 8} {
		codes := make([]int8, pairs)
		for i := range codes {
			codes[i] = int8(i >> shift)
		}
		vectors = append(vectors, tensor.New(tensor.WithShape(1, pairs), tensor.WithBacking(codes)))
	}
	codes := func(scale float32, zero int32) *integer.Tensor {
		format := quantizers.Format{Scale: scale, Zero: zero, Min: -128, Max: 127}
		return &integer.Tensor{Shape: []int{pairs}, Format: format}
	}
	var exports []export
	for i := 0; len(exports) < 2; i++ {
		a, b, y := codes(0.3+float32(i)/77, -128), codes(0.71, 4), codes(0.93, -7)
		op := &integer.Add{Sum: quantizers.NewSum(a.Scale, b.Scale, y.Scale, 12), Subtract: len(exports) == 1}
		l := &integer.Layer{Op: op, Inputs: []*integer.Tensor{a, b}, Output: y}
		linear, ok := op.Linear(l)
		if ok && linear.Doubt > 0 {
			m := &integer.Model{Inputs: l.Inputs, Outputs: []*integer.Tensor{y}, Layers: []*integer.Layer{l}}
			exports = append(exports, export{m, csource.Options{Name: fmt.Sprint("sum", i), TestVectors: vectors}})
		}
	}
	compare(t, sanitized, exports)
	compare(t, cortexM55, exports)
}
