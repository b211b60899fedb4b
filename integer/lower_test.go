package integer_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// mixedWidths widens bytes, convolves them in int16, adds a skip and narrows the sum again.
func mixedWidths(rng *rand.Rand) *integer.Model {
	shape, micro := []int{1 + rng.IntN(6), 1 + rng.IntN(12), 1 + rng.IntN(70)}, quantizers.Targets()[2]
	narrow := quantizers.Format{Scale: 1, Zero: rng.Int32N(256) - 128, Min: -128, Max: 127}
	x := &integer.Tensor{Name: "x", Shape: shape, Format: narrow}
	b := integer.Builder{Model: &integer.Model{Target: micro.Name(), Inputs: []*integer.Tensor{x}}, Numbered: true}
	wide := func(scale float32) *integer.Tensor {
		f := quantizers.Format{Scale: scale, Min: -1 << 15, Max: 1<<15 - 1}
		return &integer.Tensor{Shape: shape, Type: integer.Int16, Format: f}
	}
	widened := b.Add("widen", integer.NewRequantize(narrow, wide(1).Format), wide(1), x)

	n, size := shape[2], 1+2*rng.IntN(2)
	conv := &integer.Conv{Window: shapes.Point, Groups: []int{1, n}[rng.IntN(2)]}
	conv.Size, conv.Pad = [2]int{size, size}, [2][2]int{{size / 2, size / 2}, {size / 2, size / 2}}
	conv.Bits, conv.Codes = 8, kerneltest.Whole[int8](rng, conv.Taps()*n*n/conv.Groups, -127, 127)
	conv.Bias = kerneltest.Whole[int64](rng, n, -999, 999)
	for range n {
		rescale := quantizers.NewRescale(0.05+rng.Float64(), 15, quantizers.HalfUp)
		conv.Channels = append(conv.Channels, quantizers.Channel{Factor: 1, Scale: 1, Rescale: rescale})
	}
	y := b.Add("conv", conv, wide(0.01), widened)
	sum := b.Add("add", &integer.Add{Sum: quantizers.NewSum(y.Scale, 1, 0.02, 15)}, wide(0.02), y, widened)
	b.Output("wide", y)
	b.Output("narrow", b.Add("narrow", integer.NewRequantize(sum.Format, narrow), x.Like(shape), sum))
	return b.Model
}

func TestMixedWidthsEqualTheirDefinitions(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		for seed := range 30 {
			m := mixedWidths(rng)
			if integer.Routines(newEngine(t, m)) > 0 {
				t.Errorf("model %d has layers outside the pipeline", seed)
			}
			if !slices.EqualFunc(codesOf(t, m, seed), codesOf(t, integer.Uncoded(m), seed), slices.Equal) {
				t.Errorf("model %d, of shape %v, differs from its definition", seed, m.Inputs[0].Shape)
			}
		}
	})
}

func newEngine(t *testing.T, m *integer.Model) *integer.Engine {
	t.Helper()
	engine, err := integer.NewEngine(m)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

// codesOf returns the model's outputs for a few random samples.
func codesOf(t *testing.T, m *integer.Model, seed int) (codes [][]int32) {
	t.Helper()
	outputs, err := newEngine(t, m).Run(nettest.Inputs(seed, m, 3)...)
	if err != nil {
		t.Fatal(err)
	}
	for _, out := range outputs {
		codes = append(codes, nettest.Codes(out))
	}
	return codes
}
