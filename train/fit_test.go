package train_test

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fashion(t *testing.T, c *quantizers.Config) (*layers.Model, *data.Set) {
	m := ok(keras.Load(oracle.Root("testdata", "fashion.keras")))
	set := ok(data.Open(oracle.Root("testdata", "fashion.npz")))
	t.Cleanup(func() { toy.Check(t, set.Close()) })
	if c != nil {
		m = ok(layers.Quantize(m, *c))
	}
	return m, set
}

func accuracy(t *testing.T, m *layers.Model, set *data.Set) float64 {
	return ok(train.Evaluate(t.Context(), m, set.Test))["accuracy"]
}

func TestTrainingRecoversLowBits(t *testing.T) {
	for _, target := range []string{"portable", "fixedpoint", "micro"} {
		m, set := fashion(t, &quantizers.Config{Target: target, WeightBits: 3, ActivationBits: 3})
		ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 2}))
		got := accuracy(t, m, set)
		if got < 0.86 {
			t.Errorf("%s: accuracy %v, from 0.897 in float", target, got)
		}
	}
}

func TestUnlabelledDataTrainsByDistillation(t *testing.T) {
	m, set := fashion(t, &quantizers.Config{WeightBits: 2, ActivationBits: 2})
	inputs, _ := set.Train.Fields()
	indices := make([]int, 2000)
	for i := range indices {
		indices[i] = i
	}
	x := data.Buffers(inputs, len(indices))
	toy.Check(t, set.Train.Read(indices, x, nil))
	images := tensor.New(tensor.WithShape(len(indices), 28, 28, 1), tensor.WithBacking(x[0]))
	unlabelled := ok(data.FromTensors([]tensor.Tensor{images}, nil))

	untrained := ok(m.Clone())
	toy.Check(t, train.Calibrate(t.Context(), untrained, unlabelled))
	history := ok(train.Fit(t.Context(), m, &data.Set{Train: unlabelled}, train.Options{Epochs: 3}))
	before, after := accuracy(t, untrained, set), accuracy(t, m, set)
	if !history.Distilled || after < before+0.01 {
		t.Errorf("distilled %v, from %v to %v", history.Distilled, before, after)
	}
}

func TestTenStepsKeepTheAccuracy(t *testing.T) {
	m, set := fashion(t, &quantizers.Config{})
	indices := make([]int, 11*64-7) // an eighth is held out, and the last batch is short
	for i := range indices {
		indices[i] = i
	}
	steps := 0
	ok(train.Fit(t.Context(), m, &data.Set{Train: data.Subset(set.Train, indices)}, train.Options{
		Callbacks: []train.Callback{func(p *train.Progress) error { steps = p.Step; return nil }},
	}))
	got := accuracy(t, m, set)
	if steps != 10 || got < 0.88 {
		t.Errorf("accuracy %v after %d steps", got, steps)
	}
}

func TestThreadsDoNotChangeTheBits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var runs []string
	for _, threads := range []int{1, 2, 5} {
		runtime.GOMAXPROCS(threads)
		m, set := fashion(t, &quantizers.Config{WeightBits: 4, ActivationBits: 4})
		o := train.Options{Augment: data.Augmentation{Flip: true, Shift: true}}
		history := ok(train.Fit(t.Context(), m, &data.Set{Train: set.Test}, o))
		runs = append(runs, toy.Bits(t, m, history))
	}
	if len(slices.Compact(runs)) != 1 {
		t.Error("the runs differ")
	}
}

func TestDivergenceNamesTheLayerAndKeepsTheWeights(t *testing.T) {
	m := toy.Model(t, 8)
	before := toy.Weights(m)
	_, err := train.Fit(t.Context(), m, toy.Data(t, 2000), train.Options{
		Optimizer:    train.SGD{},
		LearningRate: 1e30,
		Loss:         "mse",
	})
	unchanged := slices.Equal(before, toy.Weights(m))
	if !errors.Is(err, train.ErrDiverged) || !strings.Contains(err.Error(), `"`) || !unchanged {
		t.Errorf("got %v; weights kept: %v", err, slices.Equal(before, toy.Weights(m)))
	}
}

func TestEarlyStoppingReturnsToTheBestEpoch(t *testing.T) {
	m, set := toy.Model(t, 32), toy.Data(t, 80)
	var weights [][]float32
	history := ok(train.Fit(t.Context(), m, set, train.Options{
		Epochs: 400, LearningRate: 0.1, Schedule: train.Constant, ValidationSplit: 0.5, Patience: 3,
		Callbacks: []train.Callback{func(p *train.Progress) error {
			if p.Finished != nil {
				weights = append(weights, toy.Weights(m))
			}
			return nil
		}},
	}))
	n := len(history.Epochs)
	if n == 400 || !slices.Equal(toy.Weights(m), weights[n-4]) {
		t.Errorf("stopped after %d epochs, and not with the weights of three before", n)
	}
}

func TestWeightsOfZeroHideSamples(t *testing.T) {
	predicted := func(o train.Options) (ones int) {
		m, set := toy.Model(t, 8), toy.Data(t, 256)
		o.Epochs, o.LearningRate = 20, 0.02
		ok(train.Fit(t.Context(), m, set, o))
		y := ok(ok(train.NewPredictor(m)).Predict(t.Context(), set.Train))[0].(*tensor.Dense).Float32s()
		for row := range slices.Chunk(y, 2) {
			if row[1] > row[0] {
				ones++
			}
		}
		return ones
	}
	plain, weighted := predicted(train.Options{}), predicted(train.Options{ClassWeights: []float32{1, 0}})
	if plain < 64 || weighted > 8 {
		t.Errorf("class 1 is predicted %d times, and %d with no weight", plain, weighted)
	}
}

func TestBadLabelsAreNamed(t *testing.T) {
	m := ok(layers.Sequential(layers.Input(2), layers.Named("out", &layers.Dense{Units: 3, Activation: "softmax"})))
	x := []tensor.Tensor{tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float32{1, 2, 3, 4}))}
	for want, y := range map[string][]tensor.Tensor{
		"from 0 to 2, got 3 in sample 1": {tensor.New(tensor.WithBacking([]float32{0, 3}))},
		"want labels of shape [3]":       x,
		"no labels":                      nil,
	} {
		_, err := train.Fit(t.Context(), m, &data.Set{Train: ok(data.FromTensors(x, y))}, train.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `"out"`) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestCalibrationAloneKeepsThreeBitWeights(t *testing.T) {
	m, set := fashion(t, &quantizers.Config{WeightBits: 3})
	toy.Check(t, train.Calibrate(t.Context(), m, set.Train))
	got := accuracy(t, m, set)
	if got < 0.88 {
		t.Errorf("accuracy %v, from 0.897 in float", got)
	}
}
