package csource_test

import (
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

func TestMLIFallback(t *testing.T) {
	codes := func(typ integer.Type, least int32) *integer.Tensor {
		return &integer.Tensor{Shape: []int{3, 3, 4}, Type: typ, Format: quantizers.Format{Min: least, Max: 127}}
	}
	full, clamped, wide := codes(integer.Int8, -128), codes(integer.Int8, 0), codes(integer.Int16, -128)
	two, vector := &integer.Tensor{Shape: []int{3, 3, 2}}, &integer.Tensor{Shape: []int{4}}
	weights := func(bits int, last float32) integer.Weights {
		return integer.Weights{
			Bits: bits, Channels: []quantizers.Channel{{Scale: 1}, {Scale: 1}, {Scale: 1}, {Scale: last}},
		}
	}
	conv := func(groups, dilation int, w integer.Weights) *integer.Conv {
		c := &integer.Conv{Window: shapes.Point, Groups: groups, Weights: w}
		c.Dilation[1] = dilation
		return c
	}
	for i, test := range []struct {
		target string
		op     integer.Op
		x, y   *integer.Tensor
		want   string
	}{
		{"micro", &integer.Dense{Weights: weights(8, 1)}, clamped, full, ""},
		{"portable", &integer.Dense{Weights: weights(4, 1)}, full, full, ""},
		{"micro", &integer.Dense{Weights: weights(4, 1)}, full, full, "int4"},
		{"micro", &integer.Dense{Weights: weights(8, 2)}, vector, clamped, ""},
		{"micro", &integer.Dense{Weights: weights(8, 1)}, vector, clamped, "0..127"},
		{"micro", &integer.Dense{Weights: weights(8, 1)}, full, clamped, ""},
		{"micro", &integer.Dense{Weights: weights(8, 1)}, wide, wide, "int16"},
		{"micro", conv(1, 1, weights(5, 2)), full, clamped, ""},
		{"micro", conv(4, 1, weights(8, 2)), full, full, ""},
		{"micro", conv(1, 1, weights(2, 2)), full, full, "int4"},
		{"micro", conv(1, 2, weights(8, 2)), full, full, "dilation is 1x2"},
		{"micro", conv(2, 1, weights(8, 2)), full, full, ""},
		{"micro", conv(4, 1, weights(4, 2)), full, full, ""},
		{"micro", conv(2, 1, weights(8, 2)), two, full, "multiplier is 2"},
		{"micro", conv(1, 1, weights(8, 1)), full, full, ""},
		{"micro", &integer.MaxPool{}, clamped, clamped, ""},
		{"micro", &integer.AveragePool{}, full, clamped, "fused activation"},
		{"micro", &integer.Softmax{}, full, full, "no kernel for Softmax"},
	} {
		got := csource.MLIFallback(&integer.Model{Target: test.target}, &integer.Layer{
			Op: test.op, Inputs: []*integer.Tensor{test.x}, Output: test.y,
		})
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("case %d: got reason %q, want %q", i, got, test.want)
		}
	}
}
