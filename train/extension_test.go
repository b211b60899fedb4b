package train_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
	"github.com/go-qat/qat/train/losses"
)

// signDescent is an optimizer of a user's own, with momentum.
type signDescent struct{ seen map[string]int }

func (signDescent) Slots() int { return 1 }

func (s signDescent) Update(w *train.Update) {
	s.seen[w.Name] = len(w.Values)
	for i, g := range w.Gradient {
		w.Slots[0][i] = 0.9*w.Slots[0][i] + g
		w.Values[i] -= float32(math.Copysign(w.Rate, float64(w.Slots[0][i])))
	}
}

func TestOwnLossMetricAndOptimizer(t *testing.T) {
	// The pinball loss is 0.4 of a miss and half of its size.
	ninety := losses.Gorgonia(func(y, target *G.Node) (*G.Node, error) {
		miss := G.Must(G.Sub(target, y))
		slope, bend := G.NewConstant(float32(0.4)), G.NewConstant(float32(0.5))
		return G.Add(G.Must(G.Mul(miss, slope)), G.Must(G.Mul(G.Must(G.Abs(miss)), bend)))
	})
	coverage := func(outputs, targets []tensor.Tensor) (share float64) {
		labels := targets[0].Data().([]float32)
		for i, y := range outputs[0].Data().([]float32) {
			if y > labels[i] {
				share += 1 / float64(len(labels))
			}
		}
		return share
	}
	k := &task{rng: rand.New(rand.NewPCG(1, 1)), mix: []float64{1, -1, 0.5, 0, 0, 0.3}}
	set := &data.Set{Train: k.draw(4000, false, true, false), Validation: k.draw(2000, false, true, false)}
	m := ok(layers.Sequential(
		layers.Input(features),
		&layers.Dense{Units: 200, Activation: "relu"},
		&layers.Dense{Units: 100, Activation: "relu"},
		&layers.Dense{Units: 1},
	))
	optimizer := signDescent{map[string]int{}}
	o := train.Options{
		Epochs:    5,
		Losses:    []losses.Loss{ninety},
		Metrics:   map[string]train.Metric{"coverage": coverage},
		Optimizer: optimizer,
	}
	for _, stage := range []string{"float", "quantized"} {
		history := ok(train.Fit(t.Context(), m, set, o))
		got := history.Epochs[4].Validation["coverage"]
		if math.Abs(got-0.9) > 0.04 || history.Reverted || !strings.HasPrefix(history.Objective, "custom") {
			t.Errorf("%s: coverage %v by %q, reverted: %v", stage, got, history.Objective, history.Reverted)
		}
		m = ok(layers.Quantize(m, quantizers.Config{WeightBits: 3, ActivationBits: 4}))
	}
	if !slices.ContainsFunc(m.Weights(), func(w *layers.Param) bool {
		return len(w.Data) == 20_000
	}) || len(optimizer.seen) != 6 {
		t.Errorf("want six whole weights, got %v", optimizer.seen)
	}
	_, err := train.Fit(t.Context(), m, set, train.Options{NoDistillation: true})
	if err == nil || !strings.Contains(err.Error(), "not one of Keras's") {
		t.Errorf("without its loss, got %v", err)
	}
}

func TestACallbackStopsARunCleanly(t *testing.T) {
	m, set := fashion(t, &quantizers.Config{WeightBits: 3, ActivationBits: 3})
	last := 0
	stop := func(p *train.Progress) error {
		last = p.Step
		if p.Step == 100 {
			return train.ErrStop
		}
		return nil
	}
	history := ok(train.Fit(t.Context(), m, set, train.Options{Epochs: 3, Callbacks: []train.Callback{stop}}))
	got := accuracy(t, m, set)
	if last != 100 || len(history.Epochs) != 1 || got < 0.85 {
		t.Errorf("stopped at step %d, after %d epochs, with accuracy %v", last, len(history.Epochs), got)
	}
}

// A shaky source adds noise of its own.
type shaky struct{ data.Source }

func (s shaky) Read(indices []int, x, y [][]float32) error {
	err := s.Source.Read(indices, x, y)
	x[0][0] += rand.Float32()
	return err
}

func TestRandomSamplesResume(t *testing.T) {
	set := toy.Data(t, 90)
	interrupted := func(set *data.Set, o train.Options) string {
		o.Checkpoint, o.Resume = t.TempDir(), true
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		first := o
		first.Callbacks = []train.Callback{func(p *train.Progress) error {
			if p.Step == 3 {
				cancel()
			}
			return nil
		}}
		if _, err := train.Fit(ctx, toy.Model(t, 8), set, first); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		m := toy.Model(t, 8)
		return toy.Bits(t, m, ok(train.Fit(t.Context(), m, set, o)))
	}
	interrupted(&data.Set{Train: shaky{set.Train}}, train.Options{Epochs: 3})

	o := train.Options{Epochs: 3, Vary: func(x, _ [][]float32, rng *rand.Rand) { x[0][0] += rng.Float32() }}
	varied, plain := toy.Model(t, 8), toy.Model(t, 8)
	want := toy.Bits(t, varied, ok(train.Fit(t.Context(), varied, set, o)))
	plainBits := toy.Bits(t, plain, ok(train.Fit(t.Context(), plain, set, train.Options{Epochs: 3})))
	if interrupted(set, o) != want || plainBits == want {
		t.Error("a varied run must resume to the bit, and differ from a plain one")
	}
}

func TestApplyTrainsThroughAFinalSoftmax(t *testing.T) {
	m, set := fashion(t, &quantizers.Config{WeightBits: 4, ActivationBits: 4})
	toy.Check(t, train.Calibrate(t.Context(), m, set.Train))
	before := accuracy(t, m, set)
	const size = 64
	g := G.NewGraph()
	images := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(size, 28, 28, 1))
	targets := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(size, 10))
	x, y := G.NodeFromAny(g, images, G.WithName("x")), G.NodeFromAny(g, targets, G.WithName("y"))
	applied := ok(layers.Apply(m, x))
	applied.Training = true
	logs := G.Must(G.Log(G.Must(G.Add(applied.Outputs[0], G.NewConstant(float32(1e-12))))))
	ok(G.Grad(G.Must(G.Neg(G.Must(G.Mean(G.Must(G.HadamardProd(y, logs)))))), applied.Learnables...))
	machine, solver := G.NewTapeMachine(g), G.NewAdamSolver(G.WithLearnRate(1e-3))
	labels := make([]float32, size)
	order := rand.New(rand.NewPCG(1, 1)).Perm(set.Train.Len())[:60*size]
	for indices := range slices.Chunk(slices.Repeat(order, 2), size) {
		toy.Check(t, set.Train.Read(indices, [][]float32{images.Float32s()}, [][]float32{labels}))
		targets.Zero()
		for row, label := range labels {
			targets.Float32s()[10*row+int(label)] = 1
		}
		toy.Check(t, errors.Join(G.Let(x, images), G.Let(y, targets), machine.RunAll()))
		toy.Check(t, solver.Step(G.NodesToValueGrads(applied.Learnables)))
		machine.Reset()
	}
	// A point is the standard error on these 1,000 images. A rounded softmax loses several.
	after := accuracy(t, m, set)
	if after < before-0.02 {
		t.Errorf("the accuracy went from %v to %v", before, after)
	}
}
