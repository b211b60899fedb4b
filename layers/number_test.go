package layers

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"gorgonia.org/tensor"
)

func TestZeroMeansZero(t *testing.T) {
	for _, c := range []struct {
		layer   Layer
		x, want float32
	}{
		{&LeakyReLU{}, -1, -0.3},
		{&LeakyReLU{NegativeSlope: 0}, -1, 0},
		{&LeakyReLU{NegativeSlope: Zero}, -1, 0},
		{&LeakyReLU{NegativeSlope: float32(0.5)}, -1, -0.5},
		{&ReLU{}, 7, 7},
		{&ReLU{MaxValue: 0}, 7, 0},
		{&ThresholdedReLU{}, 0.5, 0},
		{&ThresholdedReLU{Theta: 0}, 0.5, 0.5},
		{&ELU{Alpha: 0}, -1, 0},
		{&BatchNormalization{Epsilon: 0}, 3, 3},
	} {
		m := stacked(t, Input(1), c.layer)
		reread := New(Class(c.layer))
		text, err := json.Marshal(Config(c.layer))
		if err != nil {
			t.Fatal(err)
		}
		if err := Configure(reread, parse(string(text)).(map[string]any)); err != nil {
			t.Fatal(err)
		}
		for _, m := range []*Model{m, stacked(t, Input(1), reread)} {
			y, err := m.Predict(tensor.New(tensor.WithShape(1, 1), tensor.WithBacking([]float32{c.x})))
			if err != nil {
				t.Fatal(err)
			}
			got := y[0].(*tensor.Dense).Float32s()[0]
			if got != c.want {
				t.Errorf("%s of %v: got %v, want %v", text, c.x, got, c.want)
			}
		}
	}
}

func TestNumberMustBeOne(t *testing.T) {
	_, err := Sequential(Input(1), &LeakyReLU{NegativeSlope: "0.1"})
	const want = `layer "leaky_re_lu": negative_slope: want a number, got string`
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestStoredLossWeight(t *testing.T) {
	for stored, weight := range map[string]Number{"0": nil, "5e-324": 0.0, "0.5": 0.5} {
		loss := Loss{Name: "dice", Weight: weight}
		want := `{"Name":"dice","FromLogits":false,"LabelSmoothing":0,"Weight":` + stored + "}"
		text, err := json.Marshal(loss)
		if err != nil || string(text) != want {
			t.Errorf("got %s and %v, want %s", text, err, want)
		}
		var reread Loss
		if err := json.Unmarshal([]byte(want), &reread); err != nil || !reflect.DeepEqual(reread, loss) {
			t.Errorf("%s: got %+v and %v", want, reread, err)
		}
	}
}
