package layers_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// gated is x × sigmoid(x·kernel), in gorgonia's ops.
type gated struct{ layers.Base }

func init() { layers.Register("Gated", &gated{}) }

func (*gated) Emit(b *layers.Builder, x *layers.Value) *layers.Value {
	n := x.Channels()
	glorot := layers.Initializer{Class: "GlorotUniform"}
	kernel := b.Weight(layers.Weight{Name: "kernel", Shape: []int{n, n}, Initializer: glorot})
	return b.Gorgonia(func(x, w G.Nodes) (*G.Node, error) {
		return G.HadamardProd(x[0], G.Must(G.Sigmoid(G.Must(G.Mul(x[0], w[0])))))
	}, []*layers.Value{x}, kernel)
}

// expressed is a layer of any gorgonia function.
type expressed struct {
	layers.Base
	f func(x, w G.Nodes) (*G.Node, error)
}

func (l *expressed) Emit(b *layers.Builder, _ *layers.Value) *layers.Value {
	return b.Gorgonia(l.f, b.Inputs())
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func normalBatch(seed uint64, shape ...int) *tensor.Dense {
	t, rng := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...)), rand.New(rand.NewPCG(seed, 1))
	for i := range t.Float32s() {
		t.Float32s()[i] = float32(rng.NormFloat64())
	}
	return t
}

func nodeOf(g *G.ExprGraph, name string, t *tensor.Dense) *G.Node {
	return G.NewTensor(g, tensor.Float32, t.Dims(), G.WithName(name), G.WithShape(t.Shape()...), G.WithValue(t))
}

func floatsOf(v G.Value) []float32 { return v.(*tensor.Dense).Float32s() }

func runTape(t *testing.T, machine G.VM) {
	t.Helper()
	machine.Reset()
	if err := machine.RunAll(); err != nil {
		t.Fatal(err)
	}
}

func TestApplyGradients(t *testing.T) {
	tanh := func(units int) layers.Layer { return &layers.Dense{Units: units, Activation: "tanh"} }
	twoByTwo := func() layers.Layer {
		a, b := layers.Input(3), layers.Input(3)
		sum := layers.Call(&layers.Add{}, layers.Call(tanh(3), a), b)
		return sure(layers.Functional([]*layers.InputLayer{a, b}, sum, layers.Call(tanh(1), sum)))
	}
	for name, c := range map[string]struct {
		layer  layers.Layer
		shapes [][]int
	}{
		"dense":       {tanh(3), [][]int{{4, 5}}},
		"one by one":  {tanh(1), [][]int{{1, 1}}},
		"convolution": {&layers.Conv2D{Filters: 2, KernelSize: []int{2, 2}}, [][]int{{2, 3, 3, 2}}},
		"batch norm":  {sure(layers.Sequential(layers.Input(3), &layers.BatchNormalization{}, tanh(2))), [][]int{{6, 3}}},
		"two outputs": {twoByTwo(), [][]int{{4, 3}, {4, 3}}},
		"custom":      {sure(layers.Sequential(layers.Input(3), tanh(4), &gated{}, tanh(2))), [][]int{{5, 3}}},
		"custom of 1": {&gated{}, [][]int{{1, 3}}},
		"custom of 2 inputs": {&expressed{f: func(x, _ G.Nodes) (*G.Node, error) {
			return G.Add(G.Must(G.Tanh(G.Must(G.Add(x[0], x[1])))), x[1])
		}}, [][]int{{3, 2, 2}, {3, 2, 2}}},
	} {
		t.Run(name, func(t *testing.T) {
			g := G.NewGraph()
			var leaves, inputs G.Nodes
			for i, shape := range c.shapes {
				leaves = append(leaves, nodeOf(g, "x"+strings.Repeat("'", i), normalBatch(uint64(i), shape...)))
				inputs = append(inputs, G.Must(G.Tanh(leaves[i])))
			}
			applied := sure(layers.Apply(c.layer, inputs...))
			applied.Training = true
			cost := G.NewConstant(float32(0))
			for _, y := range applied.Outputs {
				cost = G.Must(G.Add(G.Must(G.Sum(G.Must(G.Square(y)))), cost))
			}
			var value G.Value
			G.Read(cost, &value)
			leaves = append(leaves, applied.Learnables...)
			grads := sure(G.Grad(cost, leaves...))
			machine := G.NewTapeMachine(g)
			for i, leaf := range leaves {
				runTape(t, machine)
				x := floatsOf(leaf.Value())
				for j, got := range slices.Clone(floatsOf(grads[i].Value())) {
					at := func(v float32) float64 {
						defer func(old float32) { x[j] = old }(x[j])
						x[j] = v
						runTape(t, machine)
						return float64(value.Data().(float32))
					}
					// Central differences in float32 are good to about a part in a hundred.
					const h = 1.0 / 128
					want := (at(x[j]+h) - at(x[j]-h)) / (2 * h)
					if math.Abs(float64(got)-want) > 0.01*max(math.Abs(want), 0.1) {
						t.Errorf("%s[%d]: gradient %v, but differences give %v", leaf.Name(), j, got, want)
					}
				}
			}
		})
	}
}

// regression returns samples, and targets that are a function of them.
func regression(samples int) (x, y *tensor.Dense) {
	x, y = normalBatch(1, samples, 4), normalBatch(2, samples, 1)
	for i, row := range slices.Collect(slices.Chunk(x.Float32s(), 4)) {
		y.Float32s()[i] = max(row[0], 0) - row[1]/2
	}
	return x, y
}

func TestApplyTrainsWithStockSolvers(t *testing.T) {
	x, y := regression(64)
	source := sure(data.FromTensors([]tensor.Tensor{x}, []tensor.Tensor{y}))
	for name, solver := range map[string]func() G.Solver{
		"adam":     func() G.Solver { return G.NewAdamSolver(G.WithLearnRate(0.02)) },
		"sgd":      func() G.Solver { return G.NewVanillaSolver(G.WithLearnRate(0.1)) },
		"momentum": func() G.Solver { return G.NewMomentum(G.WithLearnRate(0.02)) },
		"rmsprop":  func() G.Solver { return G.NewRMSPropSolver(G.WithLearnRate(0.005)) },
	} {
		for _, variant := range []string{"float", "float, dual", "float, all dual", "quantized", "quantized, dual"} {
			t.Run(name+", "+variant, func(t *testing.T) {
				hidden := &layers.Dense{Units: 16, Activation: "relu"}
				m := sure(layers.Sequential(layers.Input(4), hidden, &layers.Dense{Units: 1}))
				if strings.Contains(variant, "quantized") {
					m = sure(layers.Quantize(m, quantizers.Config{}))
					sure(0, train.Calibrate(t.Context(), m, source))
				}
				before := sure(train.Evaluate(t.Context(), m, source))["mse"]

				g := G.NewGraph()
				applied := sure(layers.Apply(m, nodeOf(g, "x", x)))
				applied.Training = true
				cost := G.Must(G.Mean(G.Must(G.Square(G.Must(G.Sub(applied.Outputs[0], nodeOf(g, "y", y)))))))
				sure(G.Grad(cost, applied.Learnables...))
				var options []G.VMOpt
				if strings.Contains(variant, "all dual") {
					options = append(options, G.BindDualValues())
				} else if strings.Contains(variant, "dual") {
					options = append(options, G.BindDualValues(applied.Learnables...))
				}
				machine, solver := G.NewTapeMachine(g, options...), solver()
				for range 150 {
					runTape(t, machine)
					sure(0, solver.Step(G.NodesToValueGrads(applied.Learnables)))
				}
				// The model itself has learned, on the integer engine if it is quantized.
				after := sure(train.Evaluate(t.Context(), m, source))["mse"]
				if after > before/10 {
					t.Errorf("the squared error went from %v to %v", before, after)
				}
			})
		}
	}
}

func TestApplySharesOnlySharedWeights(t *testing.T) {
	g := G.NewGraph()
	x, shared := nodeOf(g, "x", normalBatch(0, 2, 3)), &layers.Dense{Units: 3}
	first, second := sure(layers.Apply(shared, x)), sure(layers.Apply(shared, x))
	other := sure(layers.Apply(&layers.Dense{Units: 3}, x))
	sharesWithOther := slices.ContainsFunc(other.Learnables, first.Learnables.Contains)
	if !slices.Equal(first.Learnables, second.Learnables) || sharesWithOther {
		t.Fatalf("got the nodes %v, %v and %v", first.Learnables, second.Learnables, other.Learnables)
	}
	runTape(t, G.NewTapeMachine(g))
	y := floatsOf(first.Outputs[0].Value())
	if !slices.Equal(y, floatsOf(second.Outputs[0].Value())) || slices.Equal(y, floatsOf(other.Outputs[0].Value())) {
		t.Error("want one layer to give one result, and another layer another")
	}
}

func TestApplyMovesStatisticsOnceARun(t *testing.T) {
	g, norm := G.NewGraph(), &layers.BatchNormalization{Momentum: 0.5}
	x := tensor.New(tensor.WithShape(2, 1), tensor.WithBacking([]float32{7, 9}))
	applied := sure(layers.Apply(norm, nodeOf(g, "x", x)))
	sure(G.Grad(G.Must(G.Sum(applied.Outputs[0])), applied.Learnables...))
	machine := G.NewTapeMachine(g)
	for _, want := range []float32{0, 4, 6} {
		runTape(t, machine)
		got := norm.Variables()[2].Values()[0]
		if got != want {
			t.Errorf("moving mean %v, want %v", got, want)
		}
		applied.Training = true
	}
}

func TestCustomLayerTrainsAndLoads(t *testing.T) {
	x, y := regression(101) // the last batch is short
	set := &data.Set{Train: sure(data.FromTensors([]tensor.Tensor{x}, []tensor.Tensor{y}))}
	custom := &gated{layers.Base{Name: "mine"}}
	m := sure(layers.Sequential(layers.Input(4), custom, &layers.Dense{Units: 1}))
	initial := custom.Variables()[0].Values()
	h := sure(train.Fit(t.Context(), m, set, train.Options{Epochs: 60, BatchSize: 20, LearningRate: 0.05}))
	first, last := h.Epochs[0].Loss, h.Epochs[59].Loss
	if last > first/10 || slices.Equal(initial, custom.Variables()[0].Values()) {
		t.Errorf("the loss went from %v to %v", first, last)
	}
	for _, name := range []string{"m.keras", "m.h5"} {
		path := filepath.Join(t.TempDir(), name)
		sure(0, keras.Save(m, path))
		if !sure(sure(keras.Load(path)).Predict(x))[0].Eq(sure(m.Predict(x))[0]) {
			t.Errorf("%s predicts differently", name)
		}
	}
	_, err := layers.Quantize(m, quantizers.Config{})
	if err == nil || !strings.Contains(err.Error(), `"mine" is written in gorgonia's ops`) {
		t.Errorf("Quantize: got the error %v", err)
	}
}

func TestGorgoniaMistakesAreNamed(t *testing.T) {
	g := G.NewGraph()
	x := nodeOf(g, "x", normalBatch(0, 2, 3))
	model := sure(layers.Sequential(layers.Input(4), &layers.Dense{Units: 1}))
	custom := func(f func(x *G.Node) *G.Node) layers.Layer {
		return layers.Named("mine", &expressed{f: func(x, _ G.Nodes) (*G.Node, error) { return f(x[0]), nil }})
	}
	for _, c := range []struct {
		layer layers.Layer
		x     *G.Node
		want  string
	}{
		{model, x, "with shape [4], got float32 with shape (2, 3)"},
		{model, nil, "nil"},
		{&layers.Dense{Units: 1}, G.NewMatrix(g, tensor.Float64, G.WithShape(2, 3)), "got float64"},
		{&layers.Dense{Units: 1}, G.NewScalar(g, tensor.Float32), "want a batch axis"},
		{sure(layers.Quantize(model, quantizers.Config{})), nodeOf(g, "z", normalBatch(0, 2, 4)), "not calibrated"},
		{custom(func(x *G.Node) *G.Node { return G.Must(G.Mul(x, x)) }), x, `layer "mine": gorgonia:`},
		{custom(func(x *G.Node) *G.Node { return G.Must(G.Sum(x)) }), x, `layer "mine": want a batch of 2`},
		{custom(func(*G.Node) *G.Node { return nil }), x, "returned no node"},
	} {
		if _, err := layers.Apply(c.layer, c.x); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got the error %v, want %q", err, c.want)
		}
	}
}
