package convert_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func retargeted(m *layers.Model, target string) *layers.Model {
	c := *m.Quantization()
	c.Target = target
	return must(layers.Requantize(m, c))
}

// narrowCodes returns the codes of each kernel that has learned steps.
func narrowCodes(m *integer.Model) (codes [][]int8) {
	for _, l := range m.Layers {
		w := l.Weights()
		if w != nil && w.Bits < 8 && slices.Min(w.Codes) < 0 {
			codes = append(codes, w.Codes)
		}
	}
	return codes
}

func TestAnotherTargetKeepsTheCodes(t *testing.T) {
	names := []string{"image-portable3", "image-ternary", "image-micro4", "image-fixedpoint4", "series-micro4"}
	for _, name := range names {
		m := must(keras.Load(oracle.Root("testdata", "stored", "1", name+".keras")))
		before := must(convert.Freeze(m))
		same := must(convert.Freeze(retargeted(m, m.Quantization().Target)))
		if !reflect.DeepEqual(same, before) {
			t.Errorf("%s: its own target changes it", name)
		}
		for _, target := range []string{"portable", "micro"} {
			want, got := narrowCodes(before), narrowCodes(must(convert.Freeze(retargeted(m, target))))
			if len(want) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("%s on %s: the codes of its %d narrow kernels differ", name, target, len(want))
			}
		}
		if !reflect.DeepEqual(must(convert.Freeze(m)), before) {
			t.Errorf("%s: the source has changed", name)
		}
	}
}

func TestRequantizeLeavesOtherWidthsToCalibration(t *testing.T) {
	m := must(keras.Load(oracle.Root("testdata", "stored", "1", "image-micro4.keras")))
	narrower, byExtremes := *m.Quantization(), *m.Quantization()
	narrower.WeightBits, byExtremes.Ranges = 3, "minmax"
	for _, c := range []quantizers.Config{narrower, byExtremes} {
		for _, b := range plans.Of(must(layers.Requantize(m, c))).Blocks {
			if b.Weights == nil || b.Weights.Bits == 8 {
				continue
			}
			kept := b.Weights.Steps != nil
			if kept != (c.WeightBits == 4) || kept == (b.Output.Step != 0) {
				t.Errorf("%+v: layer %q has the weight steps %v and the step %v",
					c, b.Name(), b.Weights.Steps, b.Output.Step)
			}
		}
	}
}

func TestMoreWeightBitsKeepTheWeights(t *testing.T) {
	for _, name := range []string{"image-portable3", "image-ternary", "image-micro4"} {
		m := must(keras.Load(oracle.Root("testdata", "stored", "1", name+".keras")))
		wider := *m.Quantization()
		wider.WeightBits, wider.Ternary, wider.AccumulatorBits = 6, false, 0
		wider.Target = "micro" // whose scales are free
		before := narrowCodes(must(convert.Freeze(m)))
		after := narrowCodes(must(convert.Freeze(must(layers.Requantize(m, wider)))))
		if len(before) == 0 || len(after) != len(before) {
			t.Fatalf("%s: %d narrow kernels became %d", name, len(before), len(after))
		}
		for i, codes := range before {
			factor := slices.Min(after[i]) / slices.Min(codes)
			if !slices.EqualFunc(codes, after[i], func(was, is int8) bool { return is == factor*was }) {
				t.Errorf("%s: the codes of kernel %d are not %d times what they were", name, i, factor)
			}
		}
	}
}

// Its depthwise layers sum nine products of two bits, so it feels each threshold.
func TestAnotherTargetKeepsTheAccuracyOfTwoBits(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains a model")
	}
	float := must(keras.Load(oracle.Corpus(t, "mlperf-tiny/kws.h5")))
	set := must(data.Open(oracle.Corpus(t, "mlperf-tiny/kws_eval.npz")))
	if set.Train == nil {
		set.Train = set.Test
	}
	set.Test = set.Train
	m := must(layers.Quantize(float, quantizers.Config{WeightBits: 2, ActivationBits: 2}))
	must(train.Fit(t.Context(), m, set, train.Options{Epochs: 8}))
	trained := accuracy(t, m, set)
	for _, target := range []string{"micro", "k210"} {
		// Of 1,000 answers, those that the 8-bit layers' rounding changes are worth up to two points.
		got := accuracy(t, retargeted(m, target), set)
		t.Logf("%.1f%% on portable, %.1f%% on %s", 100*trained, 100*got, target)
		if trained < 0.6 || got < trained-0.04 {
			t.Error("want 60%, and at most four points less")
		}
	}
}
