package convert_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// residual returns a model with four layers in each block, and some data for it.
func residual(t testing.TB, blocks int) (*layers.Model, *tensor.Dense, data.Source) {
	input := layers.Input(4)
	var y layers.Tensor = input
	for range blocks {
		// The bias keeps the values from fading.
		dense := &layers.Dense{Units: 4, BiasInitializer: layers.Initializer{Class: "Ones"}}
		y = layers.Call(&layers.Add{Average: true}, y,
			layers.Chain(y, dense, &layers.BatchNormalization{}, &layers.ReLU{}))
	}
	x := tensor.New(tensor.WithShape(16, 4), tensor.WithBacking(make([]float32, 64)))
	for i := range x.Float32s() {
		x.Float32s()[i] = float32(math.Sin(float64(i)))
	}
	m, err := layers.Functional([]*layers.InputLayer{input}, y)
	if err != nil {
		t.Fatal(err)
	}
	source, err := data.FromTensors([]tensor.Tensor{x}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return m, x, source
}

// A stage is one step from a file to a running integer model.
type stage struct {
	name string
	run  func() error
}

// stages returns the steps for a model. Each may be repeated, but needs those before it.
func stages(t testing.TB, blocks int) []stage {
	m, _, source := residual(t, blocks)
	path := filepath.Join(t.TempDir(), "model.keras")
	var q *layers.Model
	var program *cpu.Program
	var frozen *integer.Model
	return []stage{
		{"save", func() error { return keras.Save(m, path) }},
		{"load", func() (err error) { m, err = keras.Load(path); return err }},
		// A model is calibrated only once, so each repetition needs a new one.
		{"quantize and calibrate", func() (err error) {
			if q, err = layers.Quantize(m, quantizers.Config{Target: "micro"}); err != nil {
				return err
			}
			return train.Calibrate(t.Context(), q, source)
		}},
		{"compile", func() (err error) {
			program, err = cpu.Compile(plans.Of(q), cpu.Options{Batch: 2, Train: true})
			return err
		}},
		{"run", func() error {
			return program.Backward(2, func(y, dy [][]float32) { copy(dy[0], y[0]) })
		}},
		{"freeze", func() (err error) { frozen, err = convert.Freeze(q); return err }},
		{"export", func() error { return convert.Export(frozen, path+".tflite") }},
		{"print", func() error { return convert.Export(frozen, path+".c") }},
		{"engine", func() error { _, err := integer.NewEngine(frozen); return err }},
	}
}

// BenchmarkDepth shows how each stage grows with a model. Ten times the layers should take about ten times as long.
func BenchmarkDepth(b *testing.B) {
	for _, blocks := range []int{100, 1000} {
		for _, s := range stages(b, blocks) {
			run := func(b *testing.B) {
				if err := s.run(); err != nil {
					b.Fatalf("%s: %v", s.name, err)
				}
			}
			run(b) // for the later stages, if this one is not selected
			b.Run(fmt.Sprint(s.name, "/", blocks), func(b *testing.B) {
				for b.Loop() {
					run(b)
				}
			})
		}
	}
}

func TestFrozenModelServesManyGoroutines(t *testing.T) {
	m, x, source := residual(t, 3)
	q, err := layers.Quantize(m, quantizers.Config{})
	if err == nil {
		err = train.Calibrate(t.Context(), q, source)
	}
	if err != nil {
		t.Fatal(err)
	}
	frozen, err := convert.Freeze(q)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := integer.NewEngine(frozen)
	if err != nil {
		t.Fatal(err)
	}
	want, err := engine.Predict(x)
	if err != nil {
		t.Fatal(err)
	}
	var callers sync.WaitGroup
	for first := range 16 {
		callers.Go(func() {
			// Each caller has other samples, so that shared memory would show.
			batch := tensor.New(tensor.WithShape(16-first, 4), tensor.WithBacking(x.Float32s()[4*first:]))
			for range 100 {
				got, err := engine.Predict(batch)
				if err != nil || !slices.Equal(got[0].Data().([]float32), want[0].Data().([]float32)[4*first:]) {
					t.Errorf("caller %d: got %v, %v", first, got, err)
					return
				}
			}
		})
	}
	callers.Wait()
}
