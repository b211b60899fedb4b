package kmodel_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/kmodel"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// freeze calibrates a model on noise.
func freeze(m *layers.Model, err error) *integer.Model {
	return must(train.Rehearse(context.Background(), must(m, err), quantizers.Config{Target: "k210"}))
}

func conv(filters, side, stride int, padding string) layers.Layer {
	return &layers.Conv2D{
		Filters: filters, KernelSize: []int{side}, Strides: []int{stride}, Padding: padding, Activation: "relu",
	}
}

func depthwise(stride int) layers.Layer {
	return &layers.DepthwiseConv2D{KernelSize: []int{3}, Strides: []int{stride}, Padding: "same"}
}

func list(f *kmodel.File) string {
	var names []string
	for _, l := range f.Layers {
		names = append(names, strings.TrimPrefix(fmt.Sprintf("%T", l), "*kmodel."))
	}
	return strings.Join(names, " ")
}

func Example() {
	frozen := freeze(layers.Sequential(layers.Input(16, 16, 3), conv(8, 3, 1, "same"), &layers.MaxPooling2D{},
		conv(4, 1, 1, "same")))
	var board bytes.Buffer
	if err := kmodel.Write(&board, frozen); err != nil {
		log.Fatal(err)
	}
	file, err := kmodel.Parse(board.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(list(file), file.Outputs[0].Size)
	// Output: Conv Conv Dequantize 1024
}

func TestLayersThatEachModelBecomes(t *testing.T) {
	files := map[string][]byte{}
	const dense = "AddPadding Conv RemovePadding"
	for want, stack := range map[string][]layers.Layer{
		// Keras centres stride 2 on odd pixels, and the KPU's pool keeps even ones.
		"Conv QuantizedMaxPool Dequantize": {layers.Input(12, 20, 3), conv(50, 3, 2, "same")},
		"Conv Conv Conv Conv Conv Conv Dequantize": {
			layers.Input(32, 72, 3), conv(5, 3, 2, "same"), depthwise(2),
			&layers.ZeroPadding2D{Padding: layers.Margins{1, 0, 0, 1}}, conv(3, 3, 2, "valid"),
		},
		"Conv Dequantize": {layers.Input(12, 70, 3), &layers.ZeroPadding2D{Padding: layers.Margins{1}},
			conv(5, 3, 2, "valid")},
		"Conv Conv Dequantize": {layers.Input(16, 16), &layers.Reshape{TargetShape: []int{16, 16, 1}},
			conv(5, 3, 1, "same"), conv(3, 1, 2, "same")},

		// A block of tiny YOLO never leaves the KPU.
		"Conv Conv Conv Dequantize": {
			layers.Input(16, 24, 3), &layers.Conv2D{Filters: 4, KernelSize: []int{3}, Padding: "same"},
			&layers.LeakyReLU{}, &layers.MaxPooling2D{}, conv(3, 1, 1, "same"),
		},
		"Conv Dequantize AveragePool Quantize QuantizedResize Dequantize": {
			layers.Input(9, 9, 2), conv(5, 3, 1, "same"),
			&layers.AveragePooling2D{PoolSize: []int{3, 1}, Strides: []int{3, 1}},
			&layers.UpSampling2D{Size: []int{3, 1}},
		},
		"Conv Dequantize GlobalAveragePool Quantize " + dense + " Dequantize Softmax Quantize Dequantize": {
			layers.Input(7, 7, 3), conv(20, 3, 1, "same"), &layers.GlobalAveragePooling2D{},
			&layers.Dense{Units: 6, Activation: "softmax"},
		},
		"Conv " + dense + " Dequantize": {layers.Input(6, 5, 3), conv(7, 3, 1, "same"), &layers.Flatten{},
			&layers.Dense{Units: 9}},
		"Conv QuantizedConcat Upload Conv RemovePadding Dequantize": {
			layers.Input(13, 11, 3), conv(17, 3, 1, "same"), &layers.Flatten{}, &layers.Dense{Units: 30},
		},
	} {
		f := kmodel.CheckRoundTrip(t, freeze(layers.Sequential(stack...)))
		files[want] = must(f.MarshalBinary())
		if list(f) != want {
			t.Errorf("got %s, want %s", list(f), want)
		}
	}
	kmodel.CheckOracles(t, files)
}

// largeLayers returns models with a layer that is too much for one pass.
func largeLayers() map[string][]layers.Layer {
	dense := func(units int) layers.Layer { return &layers.Dense{Units: units, Activation: "relu"} }
	return map[string][]layers.Layer{
		"filters": {layers.Input(5, 7, 3), conv(1281, 1, 1, "same"), depthwise(2),
			&layers.GlobalAveragePooling2D{}, dense(3)},
		"units": {layers.Input(30), dense(2050), &layers.Reshape{TargetShape: []int{1, 1, 2050}},
			&layers.DepthwiseConv2D{KernelSize: []int{1}}},
		"loads":             {layers.Input(96, 96, 1), &layers.Flatten{}, dense(193)},
		"memory":            {layers.Input(240, 320, 1), conv(29, 3, 2, "same")},
		"memory, depthwise": {layers.Input(240, 320, 1), conv(15, 1, 1, "same"), depthwise(1), &layers.MaxPooling2D{}},
	}
}

func TestLargeLayersTakeSeveralPasses(t *testing.T) {
	files := map[string][]byte{}
	for name, stack := range largeLayers() {
		f := kmodel.CheckRoundTrip(t, freeze(layers.Sequential(stack...)))
		got := list(f)
		if !strings.Contains(got, "Conv QuantizedConcat") &&
			!strings.Contains(got, "Conv QuantizedMaxPool QuantizedConcat") {
			t.Errorf("%s: got %s, want passes that are joined", name, got)
		}
		files[name] = must(f.MarshalBinary())
	}
	kmodel.CheckOracles(t, files)
}

func TestAveragesWithANormAreExact(t *testing.T) {
	norm := func() layers.Layer {
		return &layers.Rescaling{Scale: []float64{1, -2, 0.1, 0, 7}, Offset: []float64{0, 0.3, -0.2, 0.1, -1}}
	}
	files := map[string][]byte{}
	for _, size := range [][2]int{{4, 4}, {7, 7}, {1, 9}, {7, 10}, {2, 127}} {
		pools := []layers.Layer{
			&layers.GlobalAveragePooling2D{}, &layers.AveragePooling2D{PoolSize: []int{1, 4}, Strides: []int{1, 2}},
		}
		for i, pool := range pools {
			first := &layers.Conv2D{Filters: 5, KernelSize: []int{1}, Activation: []string{"relu", "linear"}[size[1]%2]}
			m := freeze(layers.Sequential(layers.Input(size[0], size[1], 3), first, pool, norm()))
			files[fmt.Sprint(size, i)] = must(kmodel.CheckRoundTrip(t, m).MarshalBinary())
		}
	}
	kmodel.CheckOracles(t, files)
}

func TestEveryReaderOfASumIsReconnected(t *testing.T) {
	x := layers.Input(8, 8, 4)
	sum := layers.Call(&layers.Add{}, x, layers.Call(conv(4, 3, 1, "same"), x))
	again := layers.Call(&layers.Subtract{}, layers.Call(conv(4, 1, 1, "same"), sum), sum)
	f := kmodel.CheckRoundTrip(t, freeze(layers.Functional([]*layers.InputLayer{x}, sum, again)))
	got, want := list(f), "Conv Conv QuantizedAdd Upload Conv QuantizedAdd Dequantize Dequantize"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRealModels(t *testing.T) {
	files := map[string][]byte{}
	for _, name := range []string{
		"mlperf-tiny/resnet8", "mlperf-tiny/vww", "mlperf-tiny/ad",
		"keras/mobilenet128", "keras/mini_xception", "keras/denoise_autoencoder", "keras/har_conv1d",
	} {
		files[name] = must(kmodel.CheckRoundTrip(t, freeze(keras.Load(oracle.Corpus(t, name+".h5")))).MarshalBinary())
	}
	kmodel.CheckOracles(t, files)
}

func TestWriteRefuses(t *testing.T) {
	image := func(side, channels int, l ...layers.Layer) *integer.Model {
		l[len(l)-1] = layers.Named("odd", l[len(l)-1])
		return freeze(layers.Sequential(append([]layers.Layer{layers.Input(side, side, channels)}, l...)...))
	}
	x := layers.Input(4, 4, 2)
	merged := func(l layers.Layer, other layers.Layer) *integer.Model {
		return freeze(layers.Functional([]*layers.InputLayer{x},
			layers.Call(layers.Named("odd", l), x, layers.Call(other, x))))
	}
	for want, m := range map[string]*integer.Model{
		"use a stack of 3×3 kernels": image(8, 1, conv(2, 5, 1, "same")),
		"up to 1024 channels":        image(4, 1, conv(1025, 1, 1, "same"), conv(2, 1, 1, "same")),
		"up to 256 high":             image(130, 1, &layers.UpSampling2D{}, conv(2, 1, 1, "same")),
		"of the KPU's 2097152":       image(256, 1, conv(32, 1, 1, "same"), conv(2, 1, 1, "same")),
		"at most 9216 inputs":        image(100, 1, &layers.Flatten{}, &layers.Dense{Units: 2}),
		"use valid padding":          image(5, 1, &layers.AveragePooling2D{Padding: "same"}),
		"normalize before the pool": freeze(layers.Sequential(layers.Input(16, 16, 2),
			layers.Named("odd", &layers.GlobalAveragePooling2D{}), &layers.Rescaling{Scale: []float64{1, 2}})),
		"keep the channels last":      image(4, 2, &layers.Permute{Dims: []int{3, 1, 2}}),
		"end the model at the logits": image(4, 2, &layers.Softmax{}),
		"use Add or Concatenate":      merged(&layers.Multiply{}, conv(2, 1, 1, "same")),
		"add tensors of one shape":    merged(&layers.Add{}, conv(1, 1, 1, "same")),
	} {
		if err := kmodel.Write(io.Discard, m); err == nil || !strings.HasPrefix(err.Error(), `layer "odd`) ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names the layer and says %q", err, want)
		}
	}
}
