package convert_test

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// frozenChain freezes layers whose weights are far from their initial ones, and
// checks that the result is their function. It also returns the names of the
// integer layers that have weights.
func frozenChain(t *testing.T, chain ...layers.Layer) (frozen *integer.Model, weighted []string) {
	t.Helper()
	m := must(layers.Sequential(append([]layers.Layer{layers.Input(6, 6, 3)}, chain...)...))
	rng := rand.New(rand.NewPCG(3, 3))
	for _, v := range layers.Variables(m) {
		values := v.Values()
		for i := range values {
			values[i] = 4*rng.Float32() - 2
			if v.Name == "moving_variance" {
				values[i] += 2.2
			}
		}
		if err := v.SetValues(values); err != nil {
			t.Fatal(err)
		}
	}
	frozen = must(convert.Freeze(calibrated(t, m, quantizers.Config{})))
	// Such weights on a wrong axis leave about 0 dB, and two roundings to 8 bits 30.
	db := decibels(floats(must(m.Predict(inputs()))), floats(must(must(integer.NewEngine(frozen)).Predict(inputs()))))
	if !(db > 25) {
		t.Errorf("%.1f dB from the float model", db)
	}
	for _, l := range frozen.Layers {
		if l.Weights() != nil {
			weighted = append(weighted, l.Name)
		}
	}
	return frozen, weighted
}

func tfliteOf(t *testing.T, m *integer.Model) []byte {
	var file bytes.Buffer
	if err := tflite.Write(&file, m, tflite.Options{}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestDilatedConvolutionNormAndReLUAreOneOperator(t *testing.T) {
	frozen, _ := frozenChain(t, &layers.Conv2D{
		Filters: 4, KernelSize: []int{3}, DilationRate: []int{2}, Padding: "same", NoBias: true,
	},
		&layers.BatchNormalization{}, &layers.ReLU{})
	// Reading gives a layer for each operator of the file.
	n, operators := len(frozen.Layers), len(must(tflite.Read(tfliteOf(t, frozen))).Layers)
	if n != 1 || operators != 1 {
		t.Errorf("got %d layers and %d operators", n, operators)
	}
}

// Keras keeps a transposed kernel's filters before its input channels. There are
// as many of each, so that the wrong axis would fit.
func TestNormFoldsIntoTransposedConvolution(t *testing.T) {
	transposed := &layers.Conv2DTranspose{Filters: 3, KernelSize: []int{3}, Strides: []int{2}, Padding: "same"}
	_, weighted := frozenChain(t, transposed, &layers.BatchNormalization{})
	if !slices.Equal(slices.Compact(weighted), []string{"conv2d_transpose"}) {
		t.Errorf("got the weighted layers %q", weighted)
	}
}

func TestNormOnAnotherAxisOfEqualSizeIsNotFolded(t *testing.T) {
	for axis, want := range map[int][]string{1: {"dense", "batch_normalization"}, 2: {"dense"}} {
		_, weighted := frozenChain(t, &layers.Reshape{TargetShape: []int{6, 18}}, &layers.Dense{Units: 6},
			&layers.BatchNormalization{Axis: axis})
		if !slices.Equal(weighted, want) {
			t.Errorf("axis %d: got the weighted layers %q, want %q", axis, weighted, want)
		}
	}
}

// Joined with a wider tensor, the result has codes beyond 6, which a plain ReLU would reach.
func TestReLU6StaysReLU6(t *testing.T) {
	x := layers.Input(6, 6, 3)
	y := layers.Call(&layers.Rescaling{Scale: 8}, x)
	m := single(x, layers.Call(&layers.Concatenate{}, layers.Chain(y, conv("conv", 3), &layers.ReLU{MaxValue: 6}), y))
	frozen := must(convert.Freeze(calibrated(t, m, quantizers.Config{})))
	got := lite.Run(t, lite.Job{
		File: tfliteOf(t, frozen), Inputs: must(frozen.Quantize(inputs())), Runtimes: []string{lite.Micro, lite.Default},
	})[0]
	for runtime, r := range got {
		if r.Err != nil {
			t.Fatal(r.Err)
		}
		out, top := frozen.Outputs[0], [2]float32{}
		for i, code := range nettest.Codes(r.Outputs[0]) {
			top[i%6/3] = max(top[i%6/3], out.Dequantize(code))
		}
		if top[0] < 6-out.Scale || top[0] > 6+out.Scale/2 || top[1] < 12 {
			t.Errorf("%s: the ReLU6 reaches %v, and the tensor beside it %v", runtime, top[0], top[1])
		}
	}
}

func TestDilatedConv1DWithSamePaddingOnMicro(t *testing.T) {
	var jobs []lite.Job
	var want [][]int32
	for _, size := range []int{2, 3} { // the even one is padded unevenly
		frozen, _ := frozenChain(t, &layers.Reshape{TargetShape: []int{36, 3}},
			&layers.Conv1D{Filters: 4, KernelSize: []int{size}, DilationRate: []int{3}, Padding: "same"})
		codes := must(frozen.Quantize(inputs()))
		jobs = append(jobs, lite.Job{File: tfliteOf(t, frozen), Inputs: codes, Runtimes: []string{lite.Micro}})
		want = append(want, nettest.Codes(must(must(integer.NewEngine(frozen)).Run(codes...))[0]))
	}
	for i, results := range lite.Run(t, jobs...) {
		r := results[lite.Micro]
		if r.Err != nil || !slices.Equal(nettest.Codes(r.Outputs[0]), want[i]) {
			t.Errorf("a kernel of %d differs from the engine: %v", 2+i, r.Err)
		}
	}
}

func accuracy(t *testing.T, m *layers.Model, set *data.Set) float64 {
	return must(train.Evaluate(t.Context(), m, set.Test))["accuracy"]
}

func TestActivityModelAtEightBits(t *testing.T) {
	m := must(keras.Load(oracle.Corpus(t, "keras/har_conv1d.h5")))
	set := must(data.Open(oracle.Corpus(t, "data/har_accel.npz")))
	q := must(layers.Quantize(m, quantizers.Config{}))
	if err := train.Calibrate(t.Context(), q, set.Train); err != nil {
		t.Fatal(err)
	}
	float, calibrated := accuracy(t, m, set), accuracy(t, q, set)
	must(train.Fit(t.Context(), q, set, train.Options{}))
	tuned := accuracy(t, q, set)
	t.Logf("%.2f%% in float, %.2f%% calibrated, %.2f%% fine-tuned", 100*float, 100*calibrated, 100*tuned)
	if float < 0.7 || min(calibrated, tuned) < float-0.01 {
		t.Error("want 70% in float, and at most a point less at 8 bits")
	}
}

// A toolkit whose ranges and statistics are moving averages has barely moved them
// after ten steps, and exports something else than it trained.
func TestTenStepsExportWithTheirAccuracy(t *testing.T) {
	m := must(keras.Load(oracle.Corpus(t, "mlperf-tiny/resnet8.h5")))
	set := must(data.Open(oracle.Corpus(t, "data/cifar10.npz")))
	const batch, tests = 64, 500
	order := rand.New(rand.NewPCG(1, 1)).Perm(set.Test.Len())
	set.Train, set.Test = data.Subset(set.Train, order[:10*batch]), data.Subset(set.Test, order[:tests])
	q, path := must(layers.Quantize(m, quantizers.Config{})), filepath.Join(t.TempDir(), "m.tflite")
	must(train.Fit(t.Context(), q, set, train.Options{BatchSize: batch}))
	if err := convert.Export(must(convert.Freeze(q)), path); err != nil {
		t.Fatal(err)
	}
	file := must(train.NewFrozenPredictor(must(convert.Open(path)).Frozen))
	float := accuracy(t, m, set)
	shown := accuracy(t, q, set)
	exported := must(file.Evaluate(t.Context(), set.Test, ""))["accuracy"]
	// On 500 images, the answers that ten steps change are worth about a point.
	t.Logf("%.1f%% in float, %.1f%% shown, %.1f%% exported", 100*float, 100*shown, 100*exported)
	if exported != shown || shown < float-0.03 {
		t.Error("want the accuracy that was shown, and that near float's")
	}
}

// A ReLU's zeros lie on the pole of the root's slope, and once they are rounded on the logarithm's own.
func TestQuantizedTrainingSurvivesPoles(t *testing.T) {
	x := layers.Input(6, 6, 3)
	y := layers.Chain(x, conv("conv", 3), &layers.ReLU{}, layers.New("ops.Sqrt"), &layers.Rescaling{Offset: 1e-4},
		layers.New("ops.Log"))
	set := &data.Set{Train: must(data.FromTensors([]tensor.Tensor{inputs()}, []tensor.Tensor{inputs()}))}
	quantized := calibrated(t, single(x, y), quantizers.Config{})
	if _, err := train.Fit(t.Context(), quantized, set, train.Options{Loss: "mse"}); err != nil {
		t.Error(err)
	}
}
