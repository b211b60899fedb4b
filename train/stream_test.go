package train_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func TestWindowsPassThroughOneStream(t *testing.T) {
	remembering := 0
	for seed := range 20 {
		m := nettest.Causal(seed, quantizers.Targets()[0], nettest.Options{})
		x := normal(rand.New(rand.NewPCG(1, 1)), append([]int{3}, m.Inputs[0].Shape...)...)
		source := ok(data.FromTensors([]tensor.Tensor{x}, nil))
		predict := func(p *train.Predictor) []float32 {
			return ok(p.Predict(t.Context(), source))[0].(*tensor.Dense).Float32s()
		}
		got, want := predict(ok(train.NewStreamPredictor(m, integer.StreamOptions{}))), predict(ok(train.NewFrozenPredictor(m)))
		first := m.Outputs[0].Size()
		if !slices.Equal(got[:first], want[:first]) {
			t.Errorf("%s: the first window gives %v, want %v", m.Name, got[:first], want[:first])
		}
		_, timing, _ := m.Streaming(integer.StreamOptions{})
		if timing.Remembers == "" && got[len(got)-1] != want[len(want)-1] {
			t.Errorf("%s: the last window ends in %v, want %v", m.Name, got[len(got)-1], want[len(want)-1])
		}
		if timing.Remembers != "" && !slices.Equal(got, want) {
			remembering++
		}
	}
	if remembering == 0 {
		t.Error("no window has seen the one before")
	}
}
