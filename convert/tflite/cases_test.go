package tflite_test

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/quantizers"
)

var signed = quantizers.Format{Scale: 0.047, Zero: 3, Min: -128, Max: 127}

func codes(f quantizers.Format, shape ...int) *integer.Tensor {
	return &integer.Tensor{Name: "y", Shape: shape, Format: f}
}

// single returns a model of one layer, which reads x once or several times.
func single(target string, op integer.Op, y *integer.Tensor, x ...*integer.Tensor) *integer.Model {
	x[0].Name = "x"
	return &integer.Model{
		Target: target, Inputs: x[:1], Outputs: []*integer.Tensor{y},
		Layers: []*integer.Layer{{Name: "only", Op: op, Inputs: x, Output: y}},
	}
}

func table(out quantizers.Format, f func(float64) float64) *integer.Model {
	t := new(integer.Table)
	for code := range int32(256) {
		t.Codes = append(t.Codes, out.Quantize(float32(f(float64(signed.Dequantize(code-128))))))
	}
	return single("portable", t, codes(out, 300), codes(signed, 300))
}

// dense returns a layer of 3 inputs and 3 outputs with the given steps.
func dense(name string, bits int, bias int64, steps ...float64) *integer.Model {
	d := &integer.Dense{
		Weights: integer.Weights{Codes: []int8{1, -7, 0, 2, 7, 0, -3, 5, 0}, Bits: bits, Bias: []int64{bias, -bias, 0}},
	}
	for _, step := range steps {
		d.Channels = append(d.Channels, target(name).Channel(signed, signed, step, 1<<(bits-1)-1))
	}
	return single(name, d, codes(signed, 3), codes(signed, 3))
}

func operatorsOf(file []byte) string {
	m := must(schema.Decode(file))
	var names []string
	for _, op := range m.Graphs[0].Operators {
		names = append(names, m.Codes[op.Code].Builtin.String())
	}
	if slices.ContainsFunc(m.Graphs[0].Tensors, func(t schema.Tensor) bool { return t.Type == schema.Int4 }) {
		names = append(names, "int4")
	}
	return strings.Join(names, " ")
}

func TestChoiceOfOperators(t *testing.T) {
	sigmoid := func(v float64) float64 { return 1 / (1 + math.Exp(-v)) }
	take := func(indices ...int) *integer.Model {
		return single("portable", &integer.Take{Axis: 1, Indices: indices}, codes(signed, 2, len(indices), 3),
			codes(signed, 2, 3, 3))
	}
	lopsided := integer.Window{
		Size: [2]int{2, 2}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}, Pad: [2][2]int{{1, 0}, {1, 0}},
	}
	repeated := take(2, 1, 0)
	repeated.Outputs = append(repeated.Outputs, repeated.Outputs[0], repeated.Inputs[0])
	doubled := take(0, 0, 1, 1, 2, 2)
	doubled.Layers = append(doubled.Layers, &integer.Layer{
		Op: &integer.Take{Indices: []int{0, 0, 1, 1}}, Inputs: doubled.Outputs, Output: codes(signed, 4, 6, 3),
	})
	doubled.Outputs = []*integer.Tensor{doubled.Layers[1].Output}
	rows := single("portable", &integer.Extremum{}, codes(signed, 5, 4, 2), codes(signed, 5, 4, 2),
		codes(signed, 5, 1, 1))
	rows.Inputs = rows.Layers[0].Inputs
	fiveAxes := codes(signed, 2, 3, 2, 3)
	sum, scale, _ := target("portable").Sum(signed, signed, quantizers.Format{Scale: 0.11, Min: -128, Max: 127})

	byTarget := map[string][]*integer.Model{}
	for _, c := range []struct {
		want  string
		model *integer.Model
	}{
		{"LOGISTIC", table(integer.Probability, sigmoid)},
		{"TANH", table(quantizers.Format{Scale: 1.0 / 128, Min: -128, Max: 127}, math.Tanh)},
		{"CAST QUANTIZE GATHER", table(signed, sigmoid)},
		{"MINIMUM MAXIMUM", table(signed.Clamp(0, 2), func(v float64) float64 { return v })},
		{"STRIDED_SLICE", take(2, 0)},
		{"RESHAPE CONCATENATION RESHAPE", take(0, 0, 1, 1, 2, 2)},
		{"RESIZE_NEAREST_NEIGHBOR", doubled},
		{"RESHAPE RESIZE_NEAREST_NEIGHBOR RESHAPE",
			single("portable", &integer.Take{Indices: []int{0, 0, 1, 1}}, codes(signed, 4, 3), codes(signed, 2, 3))},
		{"RESHAPE",
			single("portable", &integer.Transpose{Order: []int{0, 1, 2}}, codes(signed, 2, 3, 4),
				codes(signed, 2, 3, 4))},
		{"RESHAPE RESHAPE MAXIMUM RESHAPE", rows},
		{"RESHAPE SOFTMAX RESHAPE", softmax("portable", 0.1, 2, 3, 40)},
		{"GATHER", take(2, 0, 1)},
		{"STRIDED_SLICE RESHAPE RESHAPE", repeated},
		{"PADV2 MAX_POOL_2D",
			single("portable", &integer.MaxPool{Window: lopsided}, codes(signed, 3, 3, 2), codes(signed, 3, 3, 2))},
		{"CONCATENATION CONCATENATION CONCATENATION",
			single("portable", &integer.Concat{}, codes(signed, 24),
				slices.Repeat([]*integer.Tensor{codes(signed, 2)}, 12)...)},
		{"RESHAPE TRANSPOSE RESHAPE",
			single("portable", &integer.Transpose{Order: []int{1, 0, 3, 2}}, codes(signed, 3, 2, 3, 2),
				codes(signed, 2, 3, 2, 3))},
		{"RESHAPE ADD MINIMUM RESHAPE",
			single("portable", &integer.Add{Sum: sum},
				codes(quantizers.Format{Scale: scale, Max: 15}, 2, 3, 2, 3), fiveAxes, fiveAxes)},
		{"FULLY_CONNECTED", dense("portable", 8, 9, 0.01, 0.01, 0.01)},
		{"RESHAPE CONV_2D RESHAPE", dense("portable", 8, 9, 0.7, 1, 3.3)},        // multipliers above 1/2
		{"RESHAPE CONV_2D RESHAPE", dense("micro", 8, 1<<30, 1e-9, 3e-8, 1e-12)}, // a bias that dwarfs the weights
		{"FULLY_CONNECTED int4", dense("micro", 4, 9, 0.0625, 0.0625, 0.0625)},
		{"RESHAPE CONV_2D RESHAPE int4", dense("micro", 4, 9, 0.05, 0.06, 0.07)},
	} {
		got := operatorsOf(written(t, c.model, tflite.Options{}))
		if got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
		c.model.Name = c.want
		byTarget[c.model.Target] = append(byTarget[c.model.Target], c.model)
	}
	exact(t, byTarget["portable"], lite.Micro, lite.Default, lite.Reference)
	exact(t, byTarget["micro"], lite.Micro)
}

func TestWriteRefuses(t *testing.T) {
	skewed := dense("portable", 8, 0, 0.01, 0.02, 0.03)
	skewed.Layers[0].Op.(*integer.Dense).Channels[1].Scale *= 1.01
	lopsided := integer.Window{
		Size: [2]int{2, 2}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}, Pad: [2][2]int{{1, 0}, {1, 0}},
	}
	for want, m := range map[string]*integer.Model{
		`layer "only": channel 1: want the rescale`: skewed,
		`layer "only": channel 0: a multiplier of`:  dense("micro", 8, 1<<30, 4, 4, 4),
		`layer "only": an average pool`: single("portable", &integer.AveragePool{Window: lopsided},
			codes(signed, 3, 3, 2), codes(signed, 3, 3, 2)),
		`layer "only": want the softmax`: single("portable", integer.NewSoftmax(1),
			codes(integer.Probability, 3), codes(signed, 3)),
		"fixedpoint target": dense("fixedpoint", 8, 0, 0.01, 0.02, 0.03),
	} {
		var file bytes.Buffer
		if err := tflite.Write(&file, m, tflite.Options{}); err == nil || !strings.Contains(err.Error(), want) ||
			file.Len() > 0 {
			t.Errorf("got error %v and %d bytes, want none and an error with %q", err, file.Len(), want)
		}
	}
}

func TestFloatIO(t *testing.T) {
	models := random("portable")[1:4]
	var jobs []lite.Job
	for seed, m := range models {
		job := lite.Job{
			File:     written(t, m, tflite.Options{FloatIO: true}),
			Runtimes: []string{lite.Micro, lite.Default, lite.Reference},
		}
		for i, x := range nettest.Inputs(seed, m, 8) {
			job.Inputs = append(job.Inputs, m.Inputs[i].Real(x))
		}
		jobs = append(jobs, job)
	}
	for i, results := range lite.Run(t, jobs...) {
		want := must(must(integer.NewEngine(models[i])).Predict(jobs[i].Inputs...))
		for runtime, got := range results {
			if !slices.EqualFunc(got.Outputs, want, func(a, b tensor.Tensor) bool { return a.Eq(b) }) {
				t.Errorf("%s differs on %s (error %v)", models[i].Name, runtime, got.Err)
			}
		}
	}
}

func TestSignature(t *testing.T) {
	m := table(signed, math.Sin)
	m.Outputs = append(m.Outputs, m.Outputs[0])
	path := t.TempDir() + "/model.tflite"
	if err := os.WriteFile(path, written(t, m, tflite.Options{FloatIO: true}), 0o600); err != nil {
		t.Fatal(err)
	}
	got := strings.TrimSpace(string(oracle.Python(t, oracle.Runtimes, "testdata/signature.py", path)))
	want := `{"serving_default": {"inputs": ["x"], "outputs": ["y", "y_1"]}}`
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// The dense layers of "ad" have one scale each, and become convolutions with one for each channel.
func TestRewrittenCorpusIsSmaller(t *testing.T) {
	for _, name := range []string{"resnet8", "kws", "vww", "ad", "sww"} {
		file := must(os.ReadFile(oracle.Corpus(t, "mlperf-tiny/"+name+"_int8.tflite")))
		got := len(written(t, must(tflite.Read(file)), tflite.Options{}))
		if got > len(file)*(100+map[string]int{"ad": 3}[name])/100 {
			t.Errorf("%s grew from %d to %d bytes", name, len(file), got)
		} else {
			t.Logf("%s: from %d to %d bytes", name, len(file), got)
		}
	}
}
