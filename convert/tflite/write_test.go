package tflite_test

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/quantizers"
)

var networks = flag.Int("networks", 18, "number of random networks for each target")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func target(name string) quantizers.Target {
	return must(quantizers.NewTarget(quantizers.Config{Target: name}))
}

func written(t testing.TB, m *integer.Model, o tflite.Options) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := tflite.Write(&file, m, o); err != nil {
		t.Fatalf("%s: %v", m.Name, err)
	}
	return file.Bytes()
}

func run(m *integer.Model, inputs []tensor.Tensor) []tensor.Tensor {
	return must(must(integer.NewEngine(m)).Run(inputs...))
}

// compare reports the first output whose codes differ.
func compare(got lite.Result, want []tensor.Tensor) error {
	if got.Err != nil {
		return got.Err
	}
	if len(got.Outputs) != len(want) {
		return fmt.Errorf("got %d outputs, want %d", len(got.Outputs), len(want))
	}
	for i := range want {
		a, b := nettest.Codes(got.Outputs[i]), nettest.Codes(want[i])
		if len(a) != len(b) {
			return fmt.Errorf("output %d has shape %v, want %v", i, got.Outputs[i].Shape(), want[i].Shape())
		}
		for j := range a {
			if a[j] != b[j] {
				return fmt.Errorf("code %d of output %d is %d, want %d", j, i, a[j], b[j])
			}
		}
	}
	return nil
}

// exact checks that the runtimes give the engine's codes. Of LiteRT's kernels
// only the reference has the engine's softmax.
func exact(t *testing.T, models []*integer.Model, runtimes ...string) {
	t.Helper()
	var jobs []lite.Job
	for seed, m := range models {
		jobs = append(jobs, lite.Job{
			File: written(t, m, tflite.Options{}), Inputs: nettest.Inputs(seed, m, 16), Runtimes: runtimes,
		})
	}
	agreed, promised, counted := 0, 0, 0
	for i, results := range lite.Run(t, jobs...) {
		m := models[i]
		want := run(m, jobs[i].Inputs)
		onBoards(t, m, jobs[i], want)
		softmax := m.Outputs[0].Format == integer.Probability && is[*integer.Softmax](m.Layers[len(m.Layers)-1])
		for runtime, got := range results {
			if softmax && got.Err == nil && (runtime == lite.Default || runtime == lite.Optimized) {
				continue
			}
			err := compare(got, want)
			if runtime == lite.Optimized && got.Err == nil {
				counted++
				if err == nil {
					agreed++
				}
				if slices.ContainsFunc(m.Layers, roundsNegativeHalves) {
					continue
				}
				promised++
			}
			if err != nil {
				t.Errorf("%s on %s: %v", m.Name, runtime, err)
			}
		}
	}
	if counted > 0 {
		t.Logf("the optimized kernels agree on %d of %d networks without softmax, and must on %d",
			agreed, counted, promised)
	}
}

func is[T integer.Op](l *integer.Layer) bool {
	_, ok := l.Op.(T)
	return ok
}

// roundsNegativeHalves reports a weighted layer that can meet a tie below zero,
// which LiteRT's optimized kernels round up.
func roundsNegativeHalves(l *integer.Layer) bool {
	return weights(l).Bits == 8 && l.Output.Min < l.Output.Zero
}

func weights(l *integer.Layer) integer.Weights {
	switch op := l.Op.(type) {
	case *integer.Conv:
		return op.Weights
	case *integer.Dense:
		return op.Weights
	}
	return integer.Weights{}
}

// options gives every fourth network a softmax, and every third int16 if the target has it.
func options(name string, seed int) nettest.Options {
	wide := name != "portable" && seed%3 == 0
	// On an input that never varies, the generator draws multipliers in the
	// thousands, which overflow on int16 and are refused.
	return nettest.Options{Softmax: seed%4 == 0, Wide: wide, Skip: func(l *integer.Layer) bool {
		return wide && slices.ContainsFunc(weights(l).Channels, func(c quantizers.Channel) bool {
			return c.Rescale.Real() > 16
		})
	}}
}

func random(name string) (models []*integer.Model) {
	for seed := range *networks {
		models = append(models, nettest.Network(seed, target(name), options(name, seed)))
	}
	return models
}

func sequences(name string) (models []*integer.Model) {
	for seed := range *networks / 2 {
		models = append(models, nettest.Sequence(seed, target(name), nettest.Options{
			Wide: name != "portable" && seed/4%2 == 1,
		}))
	}
	return models
}

func TestPortableNetworks(t *testing.T) {
	exact(t, random("portable"), lite.Micro, lite.Default, lite.Reference, lite.Optimized)
}

func TestSequences(t *testing.T) {
	portable, micro := sequences("portable"), sequences("micro")[:*networks/5]
	for _, m := range slices.Concat(portable, micro) {
		readsBack(t, m, false)
	}
	exact(t, portable, lite.Micro, lite.Default, lite.Reference, lite.Optimized)
	exact(t, micro, lite.Micro)
}

// Without the layers around it, a recurrent layer runs on the Arduino library too.
func TestRecurrentLayersAlone(t *testing.T) {
	models := sequences("portable")[:*networks/5]
	for _, m := range models {
		m.Layers = m.Layers[2 : 1+slices.IndexFunc(m.Layers, func(l *integer.Layer) bool {
			return l.Output == m.Outputs[2]
		})]
		m.Inputs[0], m.Outputs = m.Outputs[1], m.Outputs[2:3]
		got := exactOn(m)
		if !slices.Contains(got, tflite.Arduino) {
			t.Errorf("%s is exact only on %q", m.Name, got)
		}
	}
	exact(t, models, lite.Micro)
}

func TestMicroNetworks(t *testing.T) {
	exact(t, random("micro"), lite.Micro)
}
