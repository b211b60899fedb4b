package onnx_test

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

var (
	qonnxNetworks = flag.Int("qonnx", 6, "run so many random networks in qonnx")
	hlsNetworks   = flag.Int("hls4ml", 0, "compile and run hls4ml's C++ for so many random networks")
)

// qonnxCases draws networks for each target in turn, without the layers that skip reports.
func qonnxCases(t *testing.T, n int, skip func(*integer.Layer) bool) (cases []nettest.Case) {
	t.Helper()
	paddedMean := func(l *integer.Layer) bool {
		pool, ok := l.Op.(*integer.AveragePool)
		return ok && pool.Pad != [2][2]int{}
	}
	for seed := range n {
		target, err := quantizers.NewTarget(quantizers.Config{Target: onnx.Targets()[seed%2]})
		if err != nil {
			t.Fatal(err)
		}
		m := nettest.Network(seed, target, nettest.Options{
			Skip: func(l *integer.Layer) bool { return paddedMean(l) || skip(l) },
		})
		cases = append(cases, nettest.NewCase(t, m, 2, onnx.WriteQONNX))
	}
	return cases
}

func beyondHLS4ML(l *integer.Layer) bool {
	return onnx.BeyondHLS4ML(&integer.Model{Layers: []*integer.Layer{l}}) != nil
}

func TestQONNXGivesOurIntegers(t *testing.T) {
	t.Parallel()
	cases := qonnxCases(t, *qonnxNetworks, func(*integer.Layer) bool { return false })
	raw := nettest.RawCases()[2]
	m, err := raw.Model.WithRawInputs(raw.Type)
	if err != nil {
		t.Fatal(err)
	}
	pixels := nettest.NewCase(t, m, 2, onnx.WriteQONNX)
	pixels.Inputs[0] = integer.Unsign(pixels.Inputs[0])
	nettest.Agree(t, "testdata/run_qonnx.py", append(cases, pixels))
}

func TestHLS4MLGivesOurIntegers(t *testing.T) {
	if *hlsNetworks == 0 {
		t.Skip("each network takes seconds to compile: give -hls4ml N")
	}
	nettest.Agree(t, "testdata/run_hls4ml.py", qonnxCases(t, *hlsNetworks, beyondHLS4ML))
}

func TestQONNXRefusesByName(t *testing.T) {
	const depth = 1024 // whose sum of 255 × 127 passes 24 bits
	tensor := func(size int) *integer.Tensor {
		return &integer.Tensor{Shape: []int{size}, Format: quantizers.Format{Scale: 1, Zero: -128, Min: -128, Max: 127}}
	}
	b := integer.Builder{Model: &integer.Model{Target: "portable", Inputs: []*integer.Tensor{tensor(depth)}}}
	sums := b.Add("deep", &integer.Dense{Weights: integer.Weights{
		Codes: slices.Repeat([]int8{127}, depth), Bits: 8, Bias: []int64{0},
		Channels: []quantizers.Channel{{Factor: 1, Scale: 1e-5, Rescale: quantizers.NewRescale(1e-5, 31, quantizers.Double)}},
	}}, tensor(1), b.Model.Inputs[0])
	sums = b.Add("shallow", &integer.Dense{Weights: integer.Weights{
		Codes: []int8{127}, Bits: 8, Bias: []int64{0},
		Channels: []quantizers.Channel{{Factor: 1, Scale: 0.5, Rescale: quantizers.NewRescale(0.5, 31, quantizers.Double)}},
	}}, tensor(1), sums)
	scores := tensor(1)
	scores.Scale = 1.0 / 256
	b.Output("y", b.Add("scores", integer.NewSoftmax(1), scores, sums))
	err := onnx.WriteQONNX(io.Discard, b.Model)
	if strings.Contains(fmt.Sprint(err), "shallow") {
		t.Errorf("a layer is blamed for the one before it: %v", err)
	}
	for _, want := range []string{`"deep": its sums can need 25 bits`, `"scores": QONNX has no exact softmax`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %s, got %v", want, err)
		}
	}
}
