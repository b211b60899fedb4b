package quantizeml_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// TestRoundTrip checks the writer by the reader, which TestExchange holds to QuantizeML.
func TestRoundTrip(t *testing.T) {
	for seed := range 60 {
		rng, pixels := rand.New(rand.NewPCG(uint64(seed), 1)), make([]float32, 32*8*8*3)
		for i := range pixels {
			pixels[i] = float32(rng.IntN(256))
		}
		x, relu6 := npy.Array{Shape: []int{32, 8, 8, 3}, Data: pixels}, func() layers.Layer { return &layers.ReLU{MaxValue: 6} }
		m := must(layers.Build(layers.Stack(
			layers.Input(8, 8, 3), &layers.Rescaling{Scale: 1 / float64(int(8)<<(seed%5))},
			&layers.Conv2D{Filters: 6, KernelSize: []int{3}, Strides: []int{2}, Padding: "same"}, relu6(),
			&layers.DepthwiseConv2D{KernelSize: []int{3}, Padding: "same"}, relu6(), &layers.Conv2D{Filters: 8, KernelSize: []int{1}}, relu6(),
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
		q := must(layers.Quantize(m, quantizers.Config{Target: "fixedpoint", Layers: map[string]quantizers.LayerConfig{
			"*conv*": {WeightBits: bits}, "re_lu*": {OutputBits: []int{8, 4}[seed/3%2]}, "global*": {OutputBits: []int{8, 4}[seed/6%2]},
		}}))
		if err := train.Calibrate(t.Context(), q, must(data.FromTensors([]tensor.Tensor{batch(x)}, nil))); err != nil {
			t.Fatal(err)
		}
		frozen := must(convert.Freeze(q))
		var file bytes.Buffer
		if err := quantizeml.Write(&file, frozen); err != nil {
			t.Errorf("seed %d: %v", seed, err)
			continue
		}
		want := npy.Array{Data: predict(frozen, x)[0].Data()}
		if d := distance(predict(must(quantizeml.Read(file.Bytes())), x)[0], want); d > 0 {
			t.Errorf("seed %d: off by %g of the range", seed, d)
		}
	}
}
