package train_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

// These tests hold training to what is the user's: statistics, frozen layers, zeros and layouts.

func TestStatisticsSurviveLittleData(t *testing.T) {
	_, set := fashion(t, nil)
	_, targets := set.Train.Fields()
	inputs, _ := set.Train.Fields()
	var few []int
	for i := range set.Train.Len() {
		label := data.Buffers(targets, 1)
		toy.Check(t, set.Train.Read([]int{i}, data.Buffers(inputs, 1), label))
		if label[0][0] < 3 {
			few = append(few, i)
		}
	}
	sources := map[string]data.Source{
		"small":         train.Sample(set.Train, 300),
		"three classes": data.Subset(set.Train, few),
	}
	for name, source := range sources {
		m, _ := fashion(t, &quantizers.Config{WeightBits: 4, ActivationBits: 4})
		calibrated := ok(m.Clone())
		fit, _ := train.HoldOut(source)
		toy.Check(t, train.Calibrate(t.Context(), calibrated, fit))
		kept := true
		// The callback sees the trained model, whether or not the run ends with it.
		sameStatistics := func(v, w *layers.Variable) bool {
			return !v.Statistic || slices.Equal(v.Values(), w.Values())
		}
		watch := func(*train.Progress) error {
			kept = kept && slices.EqualFunc(layers.Variables(m), layers.Variables(calibrated), sameStatistics)
			return nil
		}
		o := train.Options{Epochs: 3, Callbacks: []train.Callback{watch}}
		ok(train.Fit(t.Context(), m, &data.Set{Train: source}, o))
		got, start := accuracy(t, m, set), accuracy(t, calibrated, set)
		if !kept || got < start-0.01 { // a standard error
			t.Errorf("%s: accuracy %v from %v; statistics kept: %v", name, got, start, kept)
		}
	}
}

func TestFrozenTakesEffectAtOnce(t *testing.T) {
	for _, m := range []*layers.Model{toy.Model(t, 8), toy.Quantized(t, toy.Model(t, 8))} {
		for _, frozen := range []bool{true, false} {
			before := ok(m.Clone())
			names := []string{"conv2d", "batch_normalization"}
			for _, name := range names {
				m.Layer(name).Common().Frozen = frozen
			}
			ok(train.Fit(t.Context(), m, toy.Data(t, 2000), train.Options{NoDistillation: true}))
			for _, name := range names {
				for i, v := range layers.Variables(m.Layer(name)) {
					// The second run of the quantized model may keep its statistics.
					same := slices.Equal(v.Values(), layers.Variables(before.Layer(name))[i].Values())
					if same != frozen && (frozen || !v.Statistic) {
						t.Errorf("%s/%s: frozen %v, unchanged %v", name, v.Name, frozen, same)
					}
				}
			}
		}
	}
}

func TestPrunedZerosStay(t *testing.T) {
	float, set := fashion(t, nil)
	zeros := map[int][]int{}
	for i, w := range float.Weights() {
		sizes := make([]float64, len(w.Data))
		for j, v := range w.Data {
			sizes[j] = math.Abs(float64(v))
		}
		cut := slices.Sorted(slices.Values(sizes))[len(sizes)*3/10]
		for j := 0; len(w.Shape) > 1 && j < len(sizes); j++ {
			if sizes[j] < cut {
				w.Data[j], zeros[i] = 0, append(zeros[i], j)
			}
		}
	}
	check := func(stage string, m *layers.Model) {
		for i, places := range zeros {
			if slices.ContainsFunc(places, func(j int) bool { return m.Weights()[i].Data[j] != 0 }) {
				t.Errorf("%s: weight %d has lost zeros", stage, i)
			}
		}
	}
	small := &data.Set{Train: train.Sample(set.Train, 1500)}
	ok(train.Fit(t.Context(), float, small, train.Options{}))
	check("float", float)
	calibrated := ok(layers.Quantize(float, quantizers.Config{WeightBits: 3}))
	toy.Check(t, train.Calibrate(t.Context(), calibrated, small.Train))
	check("calibrated", calibrated)

	// A bias towards one class leaves training so much to gain that its result is kept.
	weights := float.Weights()
	weights[len(weights)-1].Data[0] += 6
	trained := ok(layers.Quantize(float, quantizers.Config{WeightBits: 2, ActivationBits: 2}))
	if ok(train.Fit(t.Context(), trained, small, train.Options{Epochs: 2, NoDistillation: true})).Reverted {
		t.Error("training did not help")
	}
	check("trained", trained)

	// Codes of zero do not make a model pruned.
	m, _ := fashion(t, &quantizers.Config{WeightBits: 2})
	toy.Check(t, train.Calibrate(t.Context(), m, small.Train))
	if plans.Pruned(m) != nil {
		t.Error("calibration has pruned the model")
	}
}

// The targets are the very outputs, so the loss is 0 only if each moves with its image.
func TestMasksMoveWithTheirImages(t *testing.T) {
	const n, side = 40, 20
	rng := rand.New(rand.NewPCG(1, 1))
	pool := &layers.MaxPooling2D{}
	for name, c := range map[string]struct {
		shape []int
		stack []layers.Layer
	}{
		"same size": {[]int{side, side, 2}, nil},
		"flattened": {[]int{side, side, 2}, []layers.Layer{&layers.Reshape{TargetShape: []int{side * side, 2}}}},
		"coarser":   {[]int{side, side, 2}, []layers.Layer{pool}},
		"finer":     {[]int{side, side, 2}, []layers.Layer{&layers.UpSampling2D{}}},
		"channels first": {[]int{2, side, side}, []layers.Layer{
			&layers.Permute{Dims: []int{2, 3, 1}}, &layers.Permute{Dims: []int{3, 1, 2}},
		}},
		"series": {[]int{side, 2}, nil},
	} {
		// A PReLU gives the model weights, and passes these inputs as they are.
		stack := slices.Insert(c.stack, len(c.stack)/2, layers.Layer(&layers.PReLU{}))
		m := ok(layers.Sequential(slices.Insert(stack, 0, layers.Layer(layers.Input(c.shape...)))...))
		// Each 2×2 cell is of one value, so that a shift's repeated edge is the same at either size.
		x := make([]float32, n*data.Field{Shape: c.shape}.Size())
		for i := range x {
			x[i] = 1 + rng.Float32()
			if name == "coarser" {
				x[i] = x[i-i/2%2*2-i/(2*side)%2*2*side]
			}
		}
		inputs := dense(x, append([]int{n}, c.shape...)...)
		set := &data.Set{Train: ok(data.FromTensors(inputs, ok(m.Predict(inputs...))))}
		history := ok(train.Fit(t.Context(), m, set, train.Options{
			Loss:    "mse",
			Augment: data.Augmentation{Flip: true, Shift: true},
		}))
		loss := history.Epochs[0].Loss
		if loss != 0 {
			t.Errorf("%s: the loss is %v", name, loss)
		}
	}
}

func TestChannelsFirstIsFoundInBothForms(t *testing.T) {
	for _, channels := range []int{1, 3} {
		m := ok(layers.Sequential(
			layers.Input(channels, 4, 5),
			&layers.Rescaling{Scale: 2},
			&layers.Permute{Dims: []int{2, 3, 1}},
			&layers.Conv2D{Filters: channels, KernelSize: []int{1}},
			&layers.Permute{Dims: []int{3, 1, 2}},
			&layers.Activation{Activation: "sigmoid"},
		))
		pointwise := &layers.Conv2D{Filters: channels, KernelSize: []int{1}}
		plain := ok(layers.Sequential(layers.Input(channels, 4, 5), pointwise))
		for want, m := range map[bool]*layers.Model{true: m, false: plain} {
			frozen := ok(train.Rehearse(t.Context(), m, quantizers.Config{}))
			for _, p := range []train.Ports{train.PortsOf(m), train.FrozenPorts(frozen)} {
				if p.Inputs[0].ChannelsFirst != want || p.Outputs[0].ChannelsFirst != want {
					t.Errorf("%d channels, first %v: got %#v", channels, want, p)
				}
			}
		}
	}
}

func TestLabelsThatAFlipSpoilsAreLeftOut(t *testing.T) {
	// The label is the column of a bright pixel.
	const n, side = 2000, 8
	rng := rand.New(rand.NewPCG(1, 1))
	x, y := make([]float32, n*side*side), make([]float32, n)
	for i := range y {
		pixel := rng.IntN(side * side)
		x[i*side*side+pixel], y[i] = 1, float32(pixel%side)+float32(rng.NormFloat64())/4
	}
	set := &data.Set{Train: ok(data.FromTensors(dense(x, n, side, side, 1), dense(y, n)))}
	m := ok(layers.Sequential(layers.Input(side, side, 1),
		&layers.Flatten{}, &layers.Dense{Units: 16, Activation: "relu"}, &layers.Dense{Units: 1}))
	ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 20, LearningRate: 0.02, Loss: "mse"}))
	q := toy.Quantized(t, m)
	history := ok(train.Fit(t.Context(), q, set, train.Options{Augment: data.Augmentation{Flip: true}}))
	mse := ok(train.Evaluate(t.Context(), q, set.Train))["mse"]
	if mse > 0.15 || !strings.Contains(history.Objective, "augmentation") {
		t.Errorf("mse %v by %q", mse, history.Objective)
	}
}

func TestAnAutoencoderIsKnownByWhatItDoes(t *testing.T) {
	// Normal samples lie on a line, and anomalies do not.
	const n, width = 1000, 8
	rng := rand.New(rand.NewPCG(1, 1))
	x, y := make([]float32, n*width), make([]float32, n)
	for i := range y {
		level := float32(rng.NormFloat64())
		for j := range width {
			x[i*width+j] = level * float32(j-3)
		}
		if i%20 == 0 {
			x[i*width+rng.IntN(width)] += 3
			y[i] = 1
		}
	}
	labelled := ok(data.FromTensors(dense(x, n, width), dense(y, n)))
	bare := ok(data.FromTensors(dense(x, n, width), nil))
	m := ok(layers.Sequential(layers.Input(width), &layers.Dense{Units: 1}, &layers.Dense{Units: width}))
	ok(train.Fit(t.Context(), m, &data.Set{Train: bare}, train.Options{Epochs: 20, LearningRate: 0.05}))
	got := ok(train.Evaluate(t.Context(), m, labelled))
	if got["auc"] < 0.99 || got["mse"] > 0.1 {
		t.Errorf("got %v", got)
	}

	// With its sign turned it is another model, of the same shape.
	kernel := m.Weights()[0].Data
	for i := range kernel {
		kernel[i] = -kernel[i]
	}
	_, scoring := train.Evaluate(t.Context(), m, bare)
	_, training := train.Fit(t.Context(), m, &data.Set{Train: bare}, train.Options{})
	lacksLabels := func(err error) bool { return err != nil && strings.Contains(err.Error(), "no labels") }
	if !lacksLabels(scoring) || !lacksLabels(training) {
		t.Errorf("got %v, and %v", scoring, training)
	}
}

func TestClassWeightsGoByThePixel(t *testing.T) {
	// The input says nothing, so the answer is the weighted share of the second class.
	const n, pixels = 64, 16
	y := make([]float32, n*pixels)
	for i := 0; i < len(y); i += 4 {
		y[i] = 1
	}
	set := &data.Set{Train: ok(data.FromTensors(dense(make([]float32, n*pixels), n, 4, 4, 1), dense(y, n, 4, 4)))}
	m := ok(layers.Sequential(layers.Input(4, 4, 1), &layers.Dense{Units: 2, Activation: "softmax"}))
	ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 200, LearningRate: 0.05, ClassWeights: []float32{1, 9}}))
	p := ok(m.Predict(dense(make([]float32, pixels), 1, 4, 4, 1)...))[0].Data().([]float32)[1]
	if math.Abs(float64(p)-0.75) > 0.01 {
		t.Errorf("want 9 of 12, got %v", p)
	}
}

func TestAFrozenModelKeepsItsLoss(t *testing.T) {
	k := &task{
		rng:     rand.New(rand.NewPCG(1, 1)),
		mix:     make([]float64, features),
		Loss:    "huber(delta=0.05)",
		InScale: 1,
		Outside: 1,
		Saved:   true,
	}
	k.trainFloat(t)
	source, q := k.draw(100, false, true, false), toy.Quantized(t, k.model)
	toy.Check(t, train.Calibrate(t.Context(), q, source))
	want := ok(train.Evaluate(t.Context(), q, source))
	for _, name := range []string{"/m.tflite", "/m.npz"} {
		path := t.TempDir() + name
		toy.Check(t, convert.Export(ok(convert.Freeze(q)), path))
		got := ok(ok(train.NewFrozenPredictor(ok(convert.Open(path)).Frozen)).Evaluate(t.Context(), source, ""))
		if got["loss"] != want["loss"] || got["loss"] == got["mse"] {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestAnEmbeddingIsNoClassifier(t *testing.T) {
	k := &task{
		rng:     rand.New(rand.NewPCG(1, 1)),
		mix:     []float64{1, -1, 0.5, 0, 0, 0.3},
		Loss:    "mse",
		InScale: 1,
		Outside: 1,
	}
	k.trainFloat(t)
	// The regression's last hidden layer serves as one, and is as wide as the labels have classes.
	all := k.model.Layers()
	stack := append([]layers.Layer{layers.Input(features)}, all[len(all)-6:len(all)-1]...)
	m := ok(layers.Sequential(append(stack, &layers.UnitNormalization{})...))
	k.Classes, k.mix = 16, nil
	for range features * k.Classes {
		k.mix = append(k.mix, k.rng.NormFloat64())
	}
	student := toy.Quantized(t, m)
	history := ok(train.Fit(t.Context(), student, &data.Set{Train: k.draw(2000, false, true, false)}, train.Options{}))
	if !strings.Contains(history.Objective, "alone, since the model was saved without a loss") {
		t.Errorf("got %q", history.Objective)
	}
}

func TestAHalfTrainedModelGoesOnWithItsLabels(t *testing.T) {
	m, set := toy.Quantized(t, toy.Model(t, 8)), toy.Data(t, 400)
	ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 2}))
	before := accuracy(t, m, set)
	history := ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 30}))
	after := accuracy(t, m, set)
	if history.Distilled || after < before+0.05 {
		t.Errorf("from %v to %v by %q", before, after, history.Objective)
	}
}

func TestANarrowStudentSaysYesAsOftenAsFloat(t *testing.T) {
	k := &task{
		rng:     rand.New(rand.NewPCG(2, 1)),
		mix:     make([]float64, 2*features),
		Loss:    "bce",
		Classes: 2,
		Rarity:  1.5,
		InScale: 1,
		Outside: 1,
	}
	for i := range k.mix {
		k.mix[i] = k.rng.NormFloat64() / 2
	}
	k.trainFloat(t)
	q := ok(layers.Quantize(k.model, quantizers.Config{WeightBits: 2, ActivationBits: 2}))
	test := k.draw(20_000, false, false, false)
	// The student ends its training hedging, as that of a deep network does.
	hedge := func(p *train.Progress) error {
		weights := q.Weights()
		if p.Step == p.Steps {
			weights[len(weights)-1].Data[0]--
		}
		return nil
	}
	set := &data.Set{Train: k.draw(6000, false, false, false)}
	history := ok(train.Fit(t.Context(), q, set, train.Options{Epochs: 2, Callbacks: []train.Callback{hedge}}))
	yeses := func(m *layers.Model) float64 {
		scores := ok(ok(train.NewPredictor(m)).Predict(t.Context(), test))[0].Data().([]float32)
		return float64(len(slices.DeleteFunc(scores, func(p float32) bool { return p <= 0.5 })))
	}
	// The threshold is set on 4,096 samples, of which some hundreds are a yes.
	got, want := yeses(q), yeses(k.model)
	if history.Reverted || math.Abs(got/want-1) > 0.06 {
		t.Errorf("%v say yes, and %v in float; reverted: %v", got, want, history.Reverted)
	}
}
