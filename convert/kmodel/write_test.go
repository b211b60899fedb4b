package kmodel

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// unsupported is the documented list of what a kmodel lacks.
func unsupported(l *integer.Layer) bool {
	if slices.ContainsFunc(l.Inputs, func(t *integer.Tensor) bool { return t.Constant != nil || len(t.Shape) > 3 }) {
		return true
	}
	// Freezing makes room for large sums, and the generator does not.
	large := func(w *integer.Weights) bool {
		return slices.ContainsFunc(w.Channels, func(c quantizers.Channel) bool {
			return math.Ldexp(c.Rescale.Real(), w.AccumulatorBits(l.Inputs[0].Format)) > 1<<13
		})
	}
	switch op := l.Op.(type) {
	case *integer.Dense:
		return large(&op.Weights) || l.Inputs[0].Channels() > maxChannels && l.Inputs[0].Size() > l.Inputs[0].Channels()
	case *integer.Conv:
		return large(&op.Weights) || (op.Size[0]-1)*op.Dilation[0] > 2 || (op.Size[1]-1)*op.Dilation[1] > 2 ||
			l.Inputs[0].Channels() > maxChannels
	case *integer.Add:
		return !slices.Equal(l.Inputs[0].Shape, l.Inputs[1].Shape)
	case *integer.Mul, *integer.Extremum, *integer.Transpose, *integer.AveragePool:
		return true
	}
	return false
}

// networks returns random models that have one input.
func networks(n int) (models []*integer.Model) {
	k210 := must(quantizers.NewTarget(quantizers.Config{Target: target}))
	for seed := 0; len(models) < n; seed++ {
		m := nettest.Network(seed, k210, nettest.Options{Steps: 1 + seed%6, Skip: unsupported})
		if len(m.Inputs) == 1 {
			models = append(models, m)
		}
	}
	return models
}

// checkRoundTrip writes m, and checks that the file computes the engine's codes.
func checkRoundTrip(t *testing.T, m *integer.Model) *File {
	t.Helper()
	c := nettest.NewCase(t, m, 3, Write)
	back := must(Read(c.File))
	for i, got := range must(must(integer.NewEngine(back)).Run(c.Inputs...)) {
		if !slices.Equal(got.Shape(), c.Want[i].Shape()) || !reflect.DeepEqual(got.Data(), c.Want[i].Data()) {
			t.Errorf("%s: output %d of the file differs from the engine's", m.Name, i)
		}
		a, b := portOf(back.Outputs[i]), portOf(m.Outputs[i])
		if !reflect.DeepEqual(a, b) {
			t.Errorf("%s: got the output %v, want %v", m.Name, a, b)
		}
	}
	var again bytes.Buffer
	if err := Write(&again, back); err != nil || !bytes.Equal(again.Bytes(), c.File) {
		t.Errorf("%s: the file changes when it is read and written: %v", m.Name, err)
	}
	return must(Parse(c.File))
}

func TestFilesComputeTheEnginesCodes(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range networks(300) {
		for _, l := range checkRoundTrip(t, m).Layers {
			seen[typeName(l)] = true
		}
	}
	kinds := []string{
		"Conv", "QuantizedAdd", "QuantizedMaxPool", "QuantizedConcat", "Requantize",
		"Flatten", "Upload", "AddPadding", "RemovePadding",
	}
	for _, name := range kinds {
		if !seen[name] {
			t.Errorf("no file has a %s", name)
		}
	}
	if seen["Add"] {
		t.Error("an add stayed in float")
	}
}
