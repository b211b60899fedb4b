package keras_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// testPatchEncoder owns a class token, a position embedding, a scale and a limit.
type testPatchEncoder struct{ layers.Base }

func (*testPatchEncoder) Emit(b *layers.Builder, x *layers.Value) *layers.Value {
	weight := func(name string, shape ...int) *layers.Param {
		return b.Weight(layers.Weight{Name: name, Shape: shape, Initializer: layers.Initializer{Class: "HeNormal"}})
	}
	x = b.Call("", &layers.Minimum{}, x, b.Tensor(b.Constant("limit", []float64{0.5, 1, 2}), x))
	x = b.Call("", &layers.Concatenate{Axis: 1}, b.Tensor(weight("token", 1, 3), x), x)
	return b.Rescale(b.Rescale(x, weight("scale", 3), nil), nil, weight("positions", x.Shape...))
}

// normal returns a batch of normal numbers, and the path of an .npz file that holds it.
func normal(t *testing.T, shape ...int) (tensor.Tensor, string) {
	random, x := rand.New(rand.NewPCG(1, 1)), make([]float32, shapes.Size(shape))
	for i := range x {
		x[i] = float32(random.NormFloat64())
	}
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "x.npz")
	check(t, npy.Write(&file, map[string]npy.Array{"x": {Shape: shape, Data: x}}))
	check(t, os.WriteFile(path, file.Bytes(), 0o600))
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(x)), path
}

func TestLearnedTensorsAndResampling(t *testing.T) {
	x := layers.Input(4, 3)
	learned := func(frozen bool, shape ...int) layers.Tensor {
		random := layers.Initializer{Class: "HeNormal"}
		return layers.Call(&layers.Parameter{Base: layers.Base{Frozen: frozen}, Shape: shape, Initializer: random}, x)
	}
	stock := must(layers.Functional([]*layers.InputLayer{x},
		layers.Call(&layers.Concatenate{Axis: 1}, learned(false, 1, 3), x),
		layers.Call(&layers.Maximum{}, x, learned(true, 4, 1)),
		layers.Call(&layers.Multiply{}, x, learned(false, 1)),
		layers.Call(&layers.Dot{Axes: []int{2}}, learned(false, 2, 3), x),
		layers.Call(layers.Resample(-2, 4, []float64{-0.25, 0.6, 1, 2.5, 3.25}, layers.Interpolation{Cubic: -0.75}), x),
		layers.Call(&layers.Add{}, x, learned(false, 4, 3))))(t)
	own := must(layers.Sequential(layers.Input(4, 3), &testPatchEncoder{}))(t)

	batch, inputs := normal(t, 32, 4, 3)
	var back handBack
	for _, name := range []string{"m.keras", "m.h5"} {
		path := filepath.Join(t.TempDir(), name)
		roundTrip(t, stock, path)
		back.add(stock, path, inputs)
	}
	back.run(t, oracle.Runtimes)
	var subjects []*subject
	for _, m := range []*layers.Model{stock, own} {
		s := newSubject(t, m.Name, m, quantizers.Config{}, []tensor.Tensor{batch})
		s.keepsEachOutput(t)
		s.takesSteps(t)
		subjects = append(subjects, s)
	}
	for name, run := range runtimes {
		t.Run(name, func(t *testing.T) { run(t, subjects) })
	}
}

func TestResample(t *testing.T) {
	squares := tensor.New(tensor.WithShape(1, 4), tensor.WithBacking([]float32{0, 1, 4, 9}))
	for _, c := range []struct {
		in   layers.Interpolation
		want []float32
	}{
		{layers.Interpolation{}, []float32{0, 2.5, 9}},
		{layers.Interpolation{Cubic: -0.5}, []float32{-0.0625, 2.25, 9.3125}},
		{layers.Interpolation{Width: 2, ExcludeOutside: true}, []float32{0.25, 3, 7.75}},
	} {
		m := must(layers.Sequential(layers.Input(4), layers.Resample(-1, 4, []float64{-0.5, 1.5, 3.5}, c.in)))(t)
		got := floats(must(m.Predict(squares))(t)[0])
		if !slices.Equal(got, c.want) { // all the shares are exact in binary
			t.Errorf("%+v: got %v, want %v", c.in, got, c.want)
		}
	}
}
