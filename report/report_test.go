package report_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func noise(shape ...int) *tensor.Dense {
	x, rng := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...)), rand.New(rand.NewPCG(1, 2))
	for i := range x.Float32s() {
		x.Float32s()[i] = float32(rng.NormFloat64())
	}
	return x
}

func sourceOf(x tensor.Tensor, y ...tensor.Tensor) data.Source {
	return sure(data.FromTensors([]tensor.Tensor{x}, y))
}

func calibrated(t *testing.T, m *layers.Model, c quantizers.Config, source data.Source) *layers.Model {
	q := sure(layers.Quantize(m, c))
	sure(0, train.Calibrate(t.Context(), q, source))
	return q
}

func threeLayers() *layers.Model {
	return sure(layers.Sequential(layers.Input(16),
		layers.Named("a", &layers.Dense{Units: 32, Activation: "relu"}),
		layers.Named("b", &layers.Dense{Units: 32, Activation: "relu"}),
		layers.Named("c", &layers.Dense{Units: 4}), &layers.Dropout{Rate: 0.1}))
}

func TestReportFindsAPlantedFault(t *testing.T) {
	m, source := threeLayers(), sourceOf(noise(200, 16))
	faults := map[string]quantizers.LayerConfig{"weights": {WeightBits: 2}, "outputs": {OutputBits: 2}}
	for kind, widths := range faults {
		q := calibrated(t, m, quantizers.Config{Layers: map[string]quantizers.LayerConfig{"b": widths}}, source)
		state := q.QuantizerState()
		r := sure(report.New(t.Context(), q, source, report.Options{Float: m}))
		a, b, c := r.Layers[1], r.Layers[2], r.Layers[3]
		if b.Alone < 10*max(a.Alone, c.Alone) || (b.WeightShare > 0.9) != (kind == "weights") {
			t.Errorf("%s: want the error to enter at b:\n%v", kind, r)
		}
		if a.Cumulative > 0.02 || c.Cumulative < 0.1 || r.Error < c.Cumulative || r.Outputs[0].Sound() {
			t.Errorf("%s: want the error to reach the output:\n%v", kind, r)
		}
		if len(r.Advice) < 2 || r.Advice[1].Change != `Give "b" 8-bit `+kind {
			t.Fatalf("%s: got the advice %+v", kind, r.Advice)
		}
		advised := calibrated(t, m, *r.Advice[1].Config, source)
		cured := sure(report.New(t.Context(), advised, source, report.Options{Float: m}))
		if cured.Error > r.Error/5 {
			t.Errorf("%s: following the advice took the error from %v to %v", kind, r.Error, cured.Error)
		}
		if r.Float != nil || r.Confusion != nil || !reflect.DeepEqual(state, q.QuantizerState()) {
			t.Errorf("%s: want no scores without labels, and the model as it was", kind)
		}
	}
}

func TestReportCountsClippedValues(t *testing.T) {
	m, x := threeLayers(), noise(200, 16)
	q := calibrated(t, m, quantizers.Config{}, data.Scaled(sourceOf(x), 0.25))
	r := sure(report.New(t.Context(), q, sourceOf(x)))
	in := r.Layers[0]
	half := (in.Max - in.Min) / 255 / 2
	outside := func(v float32) bool { return v < in.Min-half || v > in.Max+half }
	inside := slices.DeleteFunc(slices.Clone(x.Float32s()), outside)
	want := 1 - float64(len(inside))/float64(x.Size())
	if math.Abs(in.Clipped-want) > 1e-9 || want < 0.2 {
		t.Errorf("got %v clipped, want %v", in.Clipped, want)
	}
	if !strings.HasPrefix(r.Advice[0].Change, "Calibrate") {
		t.Errorf("got the advice %+v", r.Advice)
	}
}

// Calibration scales channels up before a depthwise layer, which is no error.
func TestReportFollowsEqualization(t *testing.T) {
	first := &layers.Conv2D{Filters: 4, KernelSize: []int{1, 1}, Activation: "relu"}
	m := sure(layers.Sequential(layers.Input(5, 5, 3), first, &layers.DepthwiseConv2D{KernelSize: []int{3, 3}}))
	kernel := first.Variables()[0].Values()
	for i := 0; i < len(kernel); i += 4 {
		kernel[i] /= 10
	}
	sure(0, first.Variables()[0].SetValues(kernel))
	source := sourceOf(noise(64, 5, 5, 3))
	q := calibrated(t, m, quantizers.Config{}, source)
	if slices.Equal(kernel, layers.Variables(q)[0].Values()) {
		t.Fatal("calibration did not equalize")
	}
	r := sure(report.New(t.Context(), q, source, report.Options{Float: m}))
	if slices.ContainsFunc(r.Layers, func(l *report.Layer) bool { return l.Cumulative > 0.03 }) {
		t.Errorf("want only the error of 8 bits:\n%v", r)
	}
}

func TestReportOnATrainedClassifier(t *testing.T) {
	m := sure(keras.Load(oracle.Root("testdata", "fashion.keras")))
	set := sure(data.Open(oracle.Root("testdata", "fashion.npz")))
	q := sure(layers.Quantize(m, quantizers.Config{WeightBits: 4, ActivationBits: 2}))
	history := sure(train.Fit(t.Context(), q, set, train.Options{Epochs: 2, ValidationSplit: 0.25}))
	for _, name := range []string{"q.h5", "q.keras"} {
		path := filepath.Join(t.TempDir(), name)
		sure(0, keras.Save(q, path))
		q = sure(keras.Load(path))
		if len(q.History["val_accuracy"]) != 2 || !reflect.DeepEqual(q.History, history.Curves()) {
			t.Fatalf("%s: got the history %v", name, q.History)
		}
	}
	r := sure(report.New(t.Context(), q, set.Test, report.Options{Float: m, Samples: 32, Classes: []string{"T-shirt"}}))
	if r.Float["accuracy"] != 0.897 || !reflect.DeepEqual(r.Integer, sure(train.Evaluate(t.Context(), q, set.Test))) {
		t.Errorf("got the scores %v and %v", r.Float, r.Integer)
	}
	right, all := 0, 0
	for i, row := range r.Confusion.Counts {
		for _, n := range row {
			all += n
		}
		right += row[i]
	}
	if all != 1000 || float64(right)/1000 != r.Integer["accuracy"] {
		t.Errorf("the confusion matrix has %d of %d right, but the accuracy is %v", right, all, r.Integer["accuracy"])
	}
	i := slices.IndexFunc(r.Layers, func(l *report.Layer) bool { return l.Op == "Add" })
	if len(r.Layers[i].Inputs) != 2 {
		t.Errorf("the sum reads %v", r.Layers[i].Inputs)
	}
	for _, want := range []string{"T-shirt", "89.70%", "<h2>Training", ">validation</text>"} {
		if !strings.Contains(r.HTML(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	sure(json.Marshal(r))
}

func TestConfusionOfOtherClassifiers(t *testing.T) {
	x := noise(300, 3)
	for _, c := range []struct {
		units, classes, shown int
		activation            layers.Nonlinearity
	}{{1, 2, 2, "sigmoid"}, {1, 2, 2, "linear"}, {50, 50, 20, "softmax"}} {
		y := noise(300)
		for i := range y.Float32s() {
			y.Float32s()[i] = float32(i % c.classes)
		}
		m := sure(layers.Sequential(layers.Input(3), &layers.Dense{Units: c.units, Activation: c.activation}))
		r := sure(report.New(t.Context(), calibrated(t, m, quantizers.Config{}, sourceOf(x)), sourceOf(x, y)))
		n := r.Confusion.Counts
		agrees := c.classes > 2 || float64(n[0][0]+n[1][1])/300 == r.Integer["accuracy"]
		if len(n) != c.shown || r.Confusion.Totals[0] != 300/c.classes || !agrees {
			t.Errorf("%+v: got %+v with the scores %v", c, r.Confusion, r.Integer)
		}
	}
}

func TestReportRefuses(t *testing.T) {
	m, source := threeLayers(), sourceOf(noise(8, 16))
	q := calibrated(t, m, quantizers.Config{}, source)
	other, poisoned := sure(layers.Sequential(layers.Input(16), &layers.Dense{Units: 4})), noise(8, 16)
	poisoned.Float32s()[0] = float32(math.Inf(1))
	for want, run := range map[string]func() (*report.Report, error){
		"this one is float": func() (*report.Report, error) { return report.New(t.Context(), m, source) },
		"no samples":        func() (*report.Report, error) { return report.New(t.Context(), q, nil) },
		"finite":            func() (*report.Report, error) { return report.New(t.Context(), q, sourceOf(poisoned)) },
		"not those of": func() (*report.Report, error) {
			return report.New(t.Context(), q, source, report.Options{Float: other})
		},
	} {
		if _, err := run(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := report.New(ctx, q, source); !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v after cancelling", err)
	}
}

func TestReportDoesNotAdviseTrainingAStatefulModel(t *testing.T) {
	m := sure(layers.Sequential(layers.Input(1, 4),
		&layers.GRU{Recurrence: layers.Recurrence{Units: 8, Stateful: true}}, &layers.Dense{Units: 2}))
	source := sourceOf(noise(100, 1, 4))
	q := calibrated(t, m, quantizers.Config{WeightBits: 2, ActivationBits: 4}, source)
	r := sure(report.New(t.Context(), q, source, report.Options{Float: m}))
	trains := func(a report.Advice) bool { return strings.Contains(a.How, "qat train") }
	if r.Outputs[0].Sound() || slices.ContainsFunc(r.Advice, trains) {
		t.Errorf("got %v, and the advice %+v", r.Outputs[0], r.Advice)
	}
}
