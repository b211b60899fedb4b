package convert_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func named(name string, input *layers.InputLayer) *layers.InputLayer {
	input.Name = name
	return input
}

// leaky returns a model that adds each sample to a share of the input "sum", and gives that as "next".
func leaky() *layers.Model {
	x, sum := named("x", layers.Input(4)), named("sum", layers.Input(4))
	kept := layers.Call(&layers.Rescaling{Scale: []float64{0.8}}, sum)
	next := layers.Call(layers.Named("next", &layers.Add{}), x, kept)
	y := layers.Call(layers.Named("y", &layers.Dense{Units: 3}), next)
	return must(layers.Functional([]*layers.InputLayer{sum, x}, next, y))
}

// delayed returns a convolution whose earlier steps are a state.
func delayed() *layers.Model {
	x, past := named("x", layers.Input(1, 4)), named("past", layers.Input(2, 6))
	newest := layers.Call(&layers.Dense{Units: 6, Activation: "relu"}, x)
	window := layers.Call(&layers.Concatenate{Axis: 1}, past, newest)
	rest := layers.Call(layers.Named("rest", &layers.Cropping1D{Cropping: layers.Margins{1, 0}}), window)
	y := layers.Chain(window, &layers.Flatten{}, &layers.Dense{Units: 3})
	m := must(layers.Functional([]*layers.InputLayer{x, past}, y, rest))
	return must(m.WithStates(layers.State{Input: "past", Output: "rest"}))
}

func statefulCells(steps int) *layers.Model {
	return must(layers.Sequential(layers.Input(steps, 4),
		&layers.LSTM{Recurrence: layers.Recurrence{Units: 8, Stateful: true, ReturnSequences: true}},
		&layers.GRU{Recurrence: layers.Recurrence{Units: 8, Stateful: true}},
		&layers.Dense{Units: 3},
	))
}

func noiseFor(m *layers.Model, seed uint64, steps int) tensor.Tensor {
	rng := rand.New(rand.NewPCG(seed, 0))
	return batchOf(func(int) float64 { return rng.NormFloat64() }, append([]int{steps}, m.InputShapes()[0]...)...)
}

func calibratedOn(t *testing.T, m *layers.Model, c quantizers.Config, x tensor.Tensor) *layers.Model {
	t.Helper()
	q := must(layers.Quantize(m, c))
	noError(t, train.Calibrate(t.Context(), q, must(data.FromTensors([]tensor.Tensor{x}, nil))))
	return q
}

// checkStatesEverywhere is checkEverywhere for sequences. An ONNX file leaves the state to its caller.
func checkStatesEverywhere(t *testing.T, cases []mixedCase) {
	t.Run("TFLite", func(t *testing.T) { checkOnTFLite(t, cases) })
	t.Run("C", func(t *testing.T) { checkInC(t, cases) })
	var open []mixedCase
	for _, c := range cases {
		m := c.Stateless()
		c.inputs = nettest.Inputs(0, m, 4)
		c.want = must(must(integer.NewEngine(m)).Run(c.inputs...))
		open = append(open, c)
	}
	t.Run("ONNX", func(t *testing.T) { checkOnONNX(t, open) })
}

func TestStatesStayNearFloatAndExport(t *testing.T) {
	models := map[string]*layers.Model{
		"step": statefulCells(1), "steps": statefulCells(3), "delayed": delayed(),
		"leaky": must(leaky().WithStates(layers.State{Input: "sum", Output: "next", Initial: []float32{1, 2, -1, 0}})),
	}
	var cases []mixedCase
	for name, float := range models {
		for _, target := range []string{"portable", "micro", "fixedpoint"} {
			t.Run(name+"/"+target, func(t *testing.T) {
				q := calibratedOn(t, float, quantizers.Config{Target: target}, noiseFor(float, 1, 400))
				x := noiseFor(float, 2, 200)
				got := must(must(integer.NewEngine(must(convert.Freeze(q)))).Predict(x))
				// A sound model has 20 dB. The fixedpoint target has only bytes, even inside a cell.
				floor := map[bool]float64{false: 20, true: 12}[target == "fixedpoint"]
				db := decibels(floats(must(float.Predict(x))), floats(got))
				if !(db > floor) {
					t.Errorf("the integers are %.1f dB from float", db)
				}
				if target != "fixedpoint" {
					c := caseOn(q, name+"_"+target, noiseFor(float, 3, 20))
					checkReadsBack(t, c, q)
					cases = append(cases, c)
				}
			})
		}
	}
	checkStatesEverywhere(t, cases)
}

// The frozen pair has two formats, so its state is right only if it is requantized.
func TestStatesOfAFrozenModel(t *testing.T) {
	float, state := leaky(), layers.State{Input: "sum", Output: "next"}
	kept := must(float.WithStates(state))
	q, x := must(layers.Quantize(float, quantizers.Config{})), noiseFor(kept, 1, 400)
	sums := batchOf(func(i int) float64 { return 7 * math.Sin(float64(i)) }, 400, 4)
	noError(t, train.Calibrate(t.Context(), q, must(data.FromTensors([]tensor.Tensor{sums, x}, nil))))
	open := must(convert.Freeze(q))
	frozen := must(convert.WithStates(open, state))
	if open.Inputs[0].Format == open.Outputs[0].Format || len(open.States) > 0 {
		t.Fatal("want a model that is left without states, and whose pair has two formats")
	}
	got := must(must(integer.NewEngine(frozen)).Predict(x))
	db := decibels(floats(must(kept.Predict(x))), floats(got))
	if !(db > 20) { // as a sound model has
		t.Errorf("the integers are %.1f dB from float", db)
	}

	for want, states := range map[string][]layers.State{
		"inputs sum, x":    {{Input: "absent", Output: "next"}},
		"outputs next, y":  {{Input: "sum", Output: "absent"}},
		"of its shape":     {{Input: "sum", Output: "y"}},
		"that is not a st": {state, {Input: "x", Output: "next"}},
		`"sum"`:            {state, state},
	} {
		_, ofFrozen := convert.WithStates(open, states...)
		_, ofFloat := float.WithStates(states...)
		for _, err := range []error{ofFrozen, ofFloat} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got error %v, want one with %q", err, want)
			}
		}
	}
}
