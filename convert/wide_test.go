package convert_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// batchOf returns a batch whose i-th value is f(i).
func batchOf(f func(i int) float64, shape ...int) *tensor.Dense {
	x := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
	for i := range x.Float32s() {
		x.Float32s()[i] = float32(f(i))
	}
	return x
}

// widenedOn calibrates a model with 16 bits for the named layers, and 8 for the others.
func widenedOn(t *testing.T, m *layers.Model, target string, x tensor.Tensor, wide ...string) *layers.Model {
	c := quantizers.Config{Target: target, ActivationBits: 8, Ranges: "minmax"}
	c.Layers = map[string]quantizers.LayerConfig{}
	for _, name := range wide {
		c.Layers[name] = quantizers.LayerConfig{OutputBits: 16}
	}
	q := must(layers.Quantize(m, c))
	if err := train.Calibrate(t.Context(), q, must(data.FromTensors([]tensor.Tensor{x}, nil))); err != nil {
		t.Fatal(err)
	}
	return q
}

func (c mixedCase) reals() []float32 {
	return floats([]tensor.Tensor{c.Outputs[0].Real(c.want[0])})
}

func TestWideFunctionsAreSmallAndPrecise(t *testing.T) {
	var cases []mixedCase
	for name, span := range map[string][2]float64{
		"sigmoid": {-9, 9}, "tanh": {-5, 5}, "swish": {-20, 20}, "gelu": {-20, 20}, "hard_swish": {-9, 9},
		"exponential": {-9, 3}, "log": {1e-4, 1}, "sqrt": {0, 1},
	} {
		var function layers.Layer = &layers.Activation{Activation: name}
		if class, ok := map[string]string{"log": "Log", "sqrt": "Sqrt"}[name]; ok {
			function = layers.New("ops." + class)
		}
		// A .tflite file computes so many codes in two passes.
		const rows, n = 5, 4105
		m := must(layers.Sequential(layers.Input(rows, n/rows), function))
		// Squares crowd the start of the span.
		value := func(i int) float64 { return span[0] + (span[1]-span[0])*float64(i*i)/(n*n) }
		x := batchOf(value, 1, rows, n/rows)
		q := widenedOn(t, m, "portable", x, "*")
		c := caseOn(q, name+"_wide", x)
		want, got := floats(must(m.Predict(c.Inputs[0].Real(c.inputs[0])))), c.reals()
		for i := range want {
			// Freezing allows a table 8 codes, beside its own rounding.
			if !(math.Abs(float64(got[i]-want[i])) <= 8.5*float64(c.Outputs[0].Scale)) {
				t.Fatalf("%s: value %d is %v, want %v", name, i, got[i], want[i])
			}
		}
		inC, inTFLite := must(csource.Size(c.Model)).Constants, len(tfliteOf(t, c.Model))
		if inC > 3<<10 || inTFLite > 12<<10 {
			t.Errorf("%s takes %d bytes in C and %d as .tflite", name, inC, inTFLite)
		}
		checkReadsBack(t, c, q)
		cases = append(cases, c)
	}
	checkEverywhere(t, cases)
}

func TestWideSoftmaxKeepsItsMass(t *testing.T) {
	const classes, likely = 8000, 4
	rng := rand.New(rand.NewPCG(3, 3))
	x := batchOf(func(i int) float64 {
		if i%classes < likely {
			return 8 + rng.NormFloat64()
		}
		return -8 + rng.NormFloat64()
	}, 4, classes)
	m := must(layers.Sequential(layers.Input(classes), layers.Named("softmax", &layers.Softmax{})))
	var cases []mixedCase
	for name, target := range map[string]string{"deep": "portable", "deep_npu": "ethos-u"} {
		q := widenedOn(t, m, target, x, "softmax")
		c := caseOn(q, name, x)
		for row := range slices.Chunk(c.reals(), classes) {
			// The other classes have 0.03% of the mass. TFLite's own tables would give them a tenth or more.
			mass := row[0] + row[1] + row[2] + row[3]
			if !(mass > 0.995 && mass < 1.001) {
				t.Errorf("%s: the likely classes have a mass of %v", target, mass)
			}
		}
		checkReadsBack(t, c, q)
		cases = append(cases, c)
	}
	checkEverywhere(t, cases)
}

func TestFlagMasksWideScores(t *testing.T) {
	var cases []mixedCase
	for name, penalty := range map[string]float64{"gentle": 1e3, "steep": 1e4, "steepest": 1e9} {
		flags := layers.Input(8)
		mask := layers.Call(layers.Named("mask", &layers.Rescaling{Scale: -penalty}), flags)
		m := single(flags, layers.Call(layers.Named("softmax", &layers.Softmax{}), mask))
		x := batchOf(func(i int) float64 { return float64(i % 3 / 2) }, 3, 8)
		c := caseOn(widenedOn(t, m, "portable", x, "mask", "softmax"), name, x)
		// A masked score keeps a probability of about one code.
		db := decibels(floats(must(m.Predict(x))), c.reals())
		if !(db > 60) {
			t.Errorf("a penalty of %v leaves %.1f dB", penalty, db)
		}
		cases = append(cases, c)
	}
	checkEverywhere(t, cases)
}

func TestWithoutSoftmaxDropsANarrowedOne(t *testing.T) {
	m := must(layers.Sequential(layers.Input(5), layers.Named("logits", &layers.Dense{Units: 3}), &layers.Softmax{}))
	x := batchOf(func(i int) float64 { return math.Sin(float64(i)) }, 8, 5)
	cut := convert.WithoutSoftmax(must(convert.Freeze(widenedOn(t, m, "micro", x, "logits"))))
	for _, l := range cut.Layers {
		if _, ok := l.Op.(*integer.Softmax16); ok {
			t.Errorf("layer %q is still there", l.Name)
		}
	}
}

func TestCellHoldsALongCount(t *testing.T) {
	const length = 200
	x := layers.Input(length, 1)
	cell := layers.Call(&layers.LSTM{Recurrence: layers.Recurrence{Units: 1, ReturnState: true}}, x)
	m := single(x, cell.Output(0))
	// With all gates open, the memory counts the steps of 1 less those of −1.
	for i, values := range [][]float32{{0, 0, 4, 0}, {0, 0, 0, 0}, {12, 12, 0, 12}} {
		copy(m.Weights()[i].Data, values)
	}
	// The samples count up to about 100 and down again, and end at 8, 4, −4 or −8.
	ends := []int{8, 4, -4, -8}
	counts := batchOf(func(i int) float64 {
		return math.Copysign(1, float64((length+ends[i/length])/2-1-i%length))
	}, len(ends), length, 1)
	path := filepath.Join(t.TempDir(), "count.keras")
	if err := keras.Save(widenedOn(t, m, "portable", counts), path); err != nil {
		t.Fatal(err)
	}
	for i, got := range caseOn(must(keras.Load(path)), "count", counts).reals() {
		if got*float32(ends[i]) < 3.9 {
			t.Errorf("a count of %d gives %v", ends[i], got)
		}
	}
}
