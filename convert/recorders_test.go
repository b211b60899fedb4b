package convert_test

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"gorgonia.org/tensor"
)

// recorded returns what the recorders of the case "sums" hold.
func recorded(m *layers.Model) [][]int {
	first, sum := m.Layer("first").(*layers.Quantized), m.Layer("add").(*layers.QuantizedAdd)
	return [][]int{
		first.Multiplier.Value(), first.OutputShift.Value(), first.BiasShift.Value(),
		sum.AShift.Value(), sum.BShift.Value(), sum.OutputShift.Value(),
	}
}

func TestRunningFillsTheRecorders(t *testing.T) {
	float := hardCases["sums"](layers.Input(6, 6, 3))
	config := quantizers.Config{Target: "fixedpoint"}
	source := must(data.FromTensors([]tensor.Tensor{inputs()}, nil))

	trained := must(layers.Quantize(float, config))
	must(train.Fit(t.Context(), trained, &data.Set{Train: source}, train.Options{Epochs: 1}))
	predicted := must(calibrated(t, float, config).Clone()) // a copy has no multipliers yet
	must(must(train.NewPredictor(predicted)).Predict(t.Context(), source))

	models := map[string]*layers.Model{"Calibrate": calibrated(t, float, config), "Fit": trained, "Predict": predicted}
	for name, m := range models {
		var multipliers, shifts []int
		var want [][]int
		for _, l := range must(convert.Freeze(m)).Layers {
			if sum, ok := l.Op.(*integer.Add); ok && l.Name == "add" {
				want = [][]int{{math.Ilogb(sum.A.Real())}, {math.Ilogb(sum.B.Real())}, {math.Ilogb(sum.Out.Real())}}
			}
			if l.Name == "first" {
				for _, c := range l.Weights().Channels {
					multipliers, shifts = append(multipliers, int(c.Rescale.Multiplier)), append(shifts, -c.Rescale.Shift)
				}
			}
		}
		got := recorded(m)
		want = append([][]int{multipliers, shifts}, want...)
		if len(got[2]) != len(shifts) || !reflect.DeepEqual(slices.Concat(got[:2], got[3:]), want) {
			t.Errorf("%s: recorded %v, and froze %v with a bias for each channel", name, got, want)
		}
	}
}

func TestFreezeOnlyReads(t *testing.T) {
	for _, target := range quantizers.Targets() {
		m := calibrated(t, hardCases["sums"](layers.Input(6, 6, 3)), quantizers.Config{Target: target.Name()})
		before := must(convert.Freeze(m))

		// The recorders go stale, and must neither mislead Freeze nor be rewritten by it.
		kernel.Scale(weight(m, "first", 0), 0.3, weight(m, "first", 0))
		m.Layer("branch").(*layers.Quantized).OutputQuantizer.Step *= 4
		snapshot := func() []any { return []any{recorded(m), m.QuantizerState(), slices.Clone(weight(m, "first", 0))} }
		stale := snapshot()
		after := must(convert.Freeze(m))
		if !reflect.DeepEqual(snapshot(), stale) {
			t.Errorf("%s: Freeze changed the model", target.Name())
		}

		must(train.NewPredictor(m))
		if reflect.DeepEqual(after, before) || reflect.DeepEqual(snapshot(), stale) {
			t.Errorf("%s: the change had no effect", target.Name())
		}
		if !reflect.DeepEqual(must(convert.Freeze(m)), after) {
			t.Errorf("%s: the frozen model depends on the recorders", target.Name())
		}
	}
}

// Called by hand, a model's QuantizedAdd gives the codes of the frozen layer for every pair of operands.
func TestQuantizedAddIsTheFrozenSum(t *testing.T) {
	m := calibrated(t, hardCases["sums"](layers.Input(6, 6, 3)), quantizers.Config{Target: "fixedpoint"})
	sums := 0
	for _, l := range must(convert.Freeze(m)).Layers {
		op, ok := l.Op.(*integer.Add)
		if !ok {
			continue
		}
		sums++
		var operands [2]quantizers.FixedPoint
		for i, in := range l.Inputs {
			x := quantizers.FixedPoint{
				Shape: []int{1 << 16}, FracBits: []int{-math.Ilogb(float64(in.Scale))}, ValueBits: 8,
			}
			for pair := range 1 << 16 {
				x.Values = append(x.Values, int64(int8(pair>>(8*i)))-int64(in.Zero))
			}
			operands[i] = x
		}
		for i, got := range must(m.Layer(l.Name).(*layers.QuantizedAdd).Call(operands[0], operands[1])).Values {
			a, b := operands[0].Values[i], operands[1].Values[i]
			want := l.Output.Saturate(op.Apply(a, b)) - l.Output.Zero
			if got != int64(want) {
				t.Fatalf("%s of %d and %d: got %d, and the frozen layer gives %d", l.Name, a, b, got, want)
			}
		}
	}
	if sums != 2 {
		t.Errorf("compared %d sums, want 2", sums)
	}
}

func TestFreezeRefusesASumBeyondTheBuffer(t *testing.T) {
	config := quantizers.Config{Target: "fixedpoint", BufferBits: 16}
	m := calibrated(t, hardCases["sums"](layers.Input(6, 6, 3)), config)
	m.Layer("branch").(*layers.Quantized).OutputQuantizer.Step *= 1 << 12
	_, err := convert.Freeze(m)
	if !errors.Is(err, quantizers.ErrOverflow) || !strings.Contains(err.Error(), `layer "add"`) {
		t.Errorf("got %v, want an overflow in the layer add", err)
	}
}
