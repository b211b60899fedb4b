package quantizeml_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// TestRoundTrip checks the writer by the reader, which TestExchange holds to QuantizeML.
func TestRoundTrip(t *testing.T) {
	t.Parallel()
	for seed := range 60 {
		rng, pixels := rand.New(rand.NewPCG(uint64(seed), 1)), make([]float32, 32*8*8*3)
		for i := range pixels {
			pixels[i] = float32(rng.IntN(256))
		}
		x := npy.Array{Shape: []int{32, 8, 8, 3}, Data: pixels}
		relu6 := func() layers.Layer { return &layers.ReLU{MaxValue: 6} }
		m := must(layers.Build(layers.Stack(
			layers.Input(8, 8, 3), &layers.Rescaling{Scale: 1 / float64(int(8)<<(seed%5)), Offset: -float64(seed / 30)},
			&layers.Conv2D{Filters: 6, KernelSize: []int{3}, Strides: []int{2}, Padding: "same"}, relu6(),
			&layers.DepthwiseConv2D{KernelSize: []int{3}, Padding: "same"}, relu6(),
			&layers.Conv2D{Filters: 8, KernelSize: []int{1}}, relu6(),
			&layers.GlobalAveragePooling2D{}, &layers.Dense{Units: 5},
		), layers.BuildOptions{Seed: uint64(seed)}))
		if seed%2 == 1 { // large weights give multipliers above 1, which step over the limit of a ReLU
			for _, v := range layers.Variables(m.Layer("conv2d_1")) {
				values := v.Values()
				for i := range values {
					values[i] *= 5
				}
				if err := v.SetValues(values); err != nil {
					t.Fatal(err)
				}
			}
		}
		bits := []int{8, 4, 2}[seed%3]
		widths := map[string]quantizers.LayerConfig{
			"*conv*":  {WeightBits: bits},
			"re_lu*":  {OutputBits: []int{8, 4}[seed/3%2]},
			"global*": {OutputBits: []int{8, 4}[seed/6%2]},
		}
		roundTrip(t, fmt.Sprint("seed ", seed), m, quantizers.Config{Target: "fixedpoint", Layers: widths}, x)
	}
}

// TestWritesWhatItLacks covers our layers that take several of QuantizeML's. It
// leaves TestExchange to show that the real package takes such a file.
func TestWritesWhatItLacks(t *testing.T) {
	t.Parallel()
	for i, l := range []layers.Layer{
		&layers.Activation{Activation: "silu"}, &layers.Activation{Activation: "gelu"},
		&layers.Activation{Activation: "hard_silu"},
		&layers.LeakyReLU{NegativeSlope: 0.25}, &layers.LeakyReLU{NegativeSlope: 0.1},
		&layers.UpSampling2D{}, &layers.ZeroPadding2D{},
		&layers.Conv2DTranspose{Filters: 2, KernelSize: []int{3}, Strides: []int{2}},
	} {
		for _, bits := range []int{8, 4} {
			conv := &layers.Conv2D{Filters: 3, KernelSize: []int{1}}
			m := must(layers.Sequential(layers.Input(6, 6, 2), conv, l, &layers.Dense{Units: 4}))
			rng, values := rand.New(rand.NewPCG(uint64(i), uint64(bits))), make([]float32, 16*6*6*2)
			for j := range values {
				values[j] = float32(rng.NormFloat64() * 3)
			}
			name, x := fmt.Sprintf("layer %d at %d bits", i, bits), npy.Array{Shape: []int{16, 6, 6, 2}, Data: values}
			roundTrip(t, name, m, quantizers.Config{Target: "fixedpoint", ActivationBits: bits}, x)
		}
	}
}

func calibrated(t *testing.T, m *layers.Model, c quantizers.Config, x npy.Array) *integer.Model {
	t.Helper()
	q := must(layers.Quantize(m, c))
	if err := train.Calibrate(t.Context(), q, must(data.FromTensors([]tensor.Tensor{batch(x)}, nil))); err != nil {
		t.Fatal(err)
	}
	return must(convert.Freeze(q))
}

func roundTrip(t *testing.T, name string, m *layers.Model, c quantizers.Config, x npy.Array) {
	t.Helper()
	frozen := calibrated(t, m, c, x)
	var file bytes.Buffer
	if err := quantizeml.Write(&file, frozen); err != nil {
		t.Errorf("%s: %v", name, err)
		return
	}
	want := npy.Array{Data: predict(frozen, x)[0].Data()}
	d := distance(predict(must(quantizeml.Read(file.Bytes())), x)[0], want)
	if d > 0 {
		t.Errorf("%s: off by %g of the range", name, d)
	}
}

// TestPerAxis has channels of which every other is 16 times weaker, and counts as much.
func TestPerAxis(t *testing.T) {
	t.Parallel()
	m := must(layers.Sequential(
		layers.Input(6, 6, 2), &layers.Conv2D{Filters: 8, KernelSize: []int{3}, Activation: "relu"},
		&layers.MaxPooling2D{}, &layers.Flatten{}, &layers.Dense{Units: 4},
	))
	first, second := layers.Variables(m.Layer("conv2d"))[0], layers.Variables(m.Layer("dense"))[0]
	weak, strong := first.Values(), second.Values()
	for i := range weak {
		weak[i] /= float32(1 + i%2*15)
	}
	for i := range strong {
		strong[i] *= float32(1 + i/4%2*15)
	}
	if err := errors.Join(first.SetValues(weak), second.SetValues(strong)); err != nil {
		t.Fatal(err)
	}
	rng, values := rand.New(rand.NewPCG(1, 1)), make([]float32, 64*6*6*2)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	x, misses := npy.Array{Shape: []int{64, 6, 6, 2}, Data: values}, map[string]float64{}
	dump := func(axis string) string {
		return `{"conv2d": {"output_quantizer": {"bitwidth": 4, "signed": false, "axis": "` + axis + `"}}}`
	}
	want := npy.Array{Data: must(m.Predict(batch(x)))[0].Data()}
	for _, axis := range []string{"per-tensor", "per-axis"} {
		c := must(quantizeml.ParseConfig([]byte(dump(axis)), m))
		misses[axis] = distance(predict(calibrated(t, m, c, x), x)[0], want)
		roundTrip(t, axis, m, c, x)
		trained := must(layers.Quantize(m, c))
		set := &data.Set{Train: must(data.FromTensors([]tensor.Tensor{batch(x)}, nil))}
		must(train.Fit(t.Context(), trained, set, train.Options{LearningRate: 1e-6}))
		misses["trained "+axis] = distance(predict(must(convert.Freeze(trained)), x)[0], want)
	}
	uneven := must(layers.Quantize(m, must(quantizeml.ParseConfig([]byte(dump("per-tensor")), m))))
	must(0, train.CalibrateRanges(t.Context(), uneven, must(data.FromTensors([]tensor.Tensor{batch(x)}, nil)), 0))
	unequalized := distance(predict(must(convert.Freeze(uneven)), x)[0], want)
	// Calibration equalizes these channels unasked.
	if !(slices.Max(slices.Collect(maps.Values(misses))) < unequalized/3) {
		t.Errorf("the outputs are off by %v of their range, and %v unequalized", misses, unequalized)
	}
}
