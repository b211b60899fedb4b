package train_test

import (
	"slices"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

func TestBinaryAndTernaryWeightsTrain(t *testing.T) {
	for _, c := range []struct {
		quantizers.Config
		codes []int8
	}{
		{quantizers.Config{WeightBits: 1}, []int8{-1, 1}},
		{quantizers.Config{WeightBits: 2, Ternary: true}, []int8{-1, 0, 1}},
	} {
		m, set := fashion(t, &c.Config)
		ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 2}))
		var codes []int8
		for _, l := range ok(convert.Freeze(m)).Layers {
			w := l.Weights()
			if w != nil && w.Bits == c.WeightBits {
				codes = append(codes, w.Codes...)
			}
		}
		slices.Sort(codes)
		codes = slices.Compact(codes)
		got := accuracy(t, m, set)
		if !slices.Equal(codes, c.codes) || got < 0.84 {
			t.Errorf("%+v: codes %v, accuracy %v", c.Config, codes, got)
		}
	}
}

func TestNarrowAccumulatorsHold(t *testing.T) {
	for _, target := range []string{"portable", "micro"} {
		widest := func(bits int) (widest int, score float64) {
			m, set := fashion(t, &quantizers.Config{
				Target:          target,
				WeightBits:      4,
				ActivationBits:  4,
				AccumulatorBits: bits,
			})
			ok(train.Fit(t.Context(), m, set, train.Options{}))
			for _, l := range ok(convert.Freeze(m)).Layers {
				w := l.Weights()
				if w != nil {
					widest = max(widest, w.AccumulatorBits(l.Inputs[0].Format))
				}
			}
			return widest, accuracy(t, m, set)
		}
		free, _ := widest(0)
		bits, score := widest(16)
		if free <= 16 || bits > 16 || score < 0.87 {
			t.Errorf("%s: %d bits with accuracy %v, and %d bits when free", target, bits, score, free)
		}
	}
}

func TestRangeMethodsClipInOrder(t *testing.T) {
	var sums []float64
	for _, method := range []string{"mse", "percentile", "minmax"} {
		m, set := fashion(t, &quantizers.Config{ActivationBits: 3, Ranges: method})
		if err := train.Calibrate(t.Context(), m, set.Train); err != nil {
			t.Fatal(err)
		}
		sum := 0.0
		for _, b := range plans.Of(m).Blocks {
			if b.Output.Bits == 3 {
				sum += float64(b.Output.Step)
			}
		}
		sums = append(sums, sum)
	}
	if !(sums[0] < sums[1] && sums[1] < sums[2]) {
		t.Errorf("the steps add up to %v, which should rise", sums)
	}
}
