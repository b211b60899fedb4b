package layers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
)

func buildOn(t *testing.T, all ...layers.Layer) *layers.Model {
	t.Helper()
	m, err := layers.Sequential(append([]layers.Layer{layers.Input(4, 3)}, all...)...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// frozenBase returns a frozen nested model of two convolutions.
func frozenBase(t *testing.T) *layers.Model {
	t.Helper()
	base := buildOn(t,
		layers.Named("block/1", &layers.Conv1D{Filters: 5, KernelSize: []int{1}, Activation: "relu"}),
		layers.Named("block/2", &layers.Conv1D{Filters: 6, KernelSize: []int{1}, Activation: "relu"}))
	base.Name, base.Frozen = "base", true
	return base
}

// outline prints the output's shape, and the shape of each kernel with a star if it trains.
func outline(m *layers.Model, err error) string {
	if err != nil {
		return err.Error()
	}
	text := fmt.Sprint(m.OutputShapes()[0], ":")
	for _, v := range layers.Variables(m) {
		if v.Name == "kernel" {
			text += fmt.Sprint(" ", v.Shape, map[bool]string{true: "*"}[v.Trainable()])
		}
	}
	return text
}

func TestCutKeepsTheFunction(t *testing.T) {
	base := frozenBase(t)
	m := buildOn(t, base, &layers.Flatten{}, &layers.Dense{Units: 2})
	cut, err := m.Cut("block/1")
	if err != nil {
		t.Fatal(err)
	}
	x := tensor.New(tensor.WithShape(1, 4, 3), tensor.WithBacking(tensor.Range(tensor.Float32, -6, 6)))
	got, err := cut.Predict(x)
	if err != nil {
		t.Fatal(err)
	}
	want, err := buildOn(t, base.Layer("block/1")).Predict(x)
	if err != nil || !slices.Equal(got[0].Data().([]float32), want[0].Data().([]float32)) {
		t.Errorf("got %v, want %v (%v)", got, want, err)
	}
	whole := outline(m.Clone())
	if whole != "[2]: [1 3 5] [1 5 6] [24 2]*" {
		t.Errorf("the original has become %s", whole)
	}
}

func TestTransfer(t *testing.T) {
	base, head := frozenBase(t), layers.Head{Classes: 3}
	classifier := buildOn(t, base, &layers.Flatten{}, &layers.Dense{Units: 9}, &layers.Softmax{})
	convolutional := buildOn(t, base, &layers.Conv1D{Filters: 9, KernelSize: []int{1}}, &layers.GlobalMaxPooling1D{})
	odd := buildOn(t, base, &layers.Softmax{})
	twice := layers.Named("twice", &layers.Dense{Units: 3})
	setFrozen := func(pattern string, frozen bool) (*layers.Model, error) {
		m, err := classifier.Clone()
		if err != nil {
			return nil, err
		}
		return m, m.SetFrozen(pattern, frozen)
	}
	for i, c := range []struct{ got, want string }{
		{outline(classifier.WithHead(head)), "[3]: [1 3 5] [1 5 6] [24 3]*"},
		{outline(buildOn(t, classifier).WithHead(head)), "[3]: [1 3 5] [1 5 6] [24 3]*"},
		{outline(convolutional.WithHead(head)), "[3]: [1 3 5] [1 5 6] [6 3]*"},
		{outline(base.WithHead(head)), "[3]: [1 3 5] [1 5 6] [6 3]*"},
		{outline(classifier.WithHead(layers.Head{Classes: 2, After: "block/1"})), "[2]: [1 3 5] [5 2]*"},
		{outline(base.WithHead(layers.Head{Classes: 2, EachPosition: true})), "[4 2]: [1 3 5] [1 5 6] [6 2]*"},
		{outline(odd.WithHead(head)), "cannot tell where the model's head begins"},
		{outline(classifier.Cut("block")), `no layer "block"`},
		{outline(buildOn(t, twice, twice).Cut("twice")), "called 2 times"},
		{outline(setFrozen("*2", false)), "[1 3 5] [1 5 6]* [24 9]*"},
		{outline(setFrozen("base", false)), "[1 3 5]* [1 5 6]* [24 9]*"},
		{outline(setFrozen("conv*", true)), `no layer matches "conv*"`},
	} {
		if !strings.Contains(c.got, c.want) {
			t.Errorf("case %d: got %s, want %s", i, c.got, c.want)
		}
	}
}
