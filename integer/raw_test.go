package integer_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func TestRawInputsGiveTheSameIntegers(t *testing.T) {
	for _, c := range nettest.RawCases() {
		folded, err := c.Model.WithRawInputs(c.Type)
		if err != nil {
			t.Fatalf("%s: %v", c.Model.Name, err)
		}
		first := reflect.TypeOf(folded.Layers[0].Op).Elem().Name()
		if first != c.FirstOp || folded.Inputs[0].PortType() != c.Type {
			t.Errorf("%s: want %s into a %s, got %s into a %s",
				c.Model.Name, c.Type, c.FirstOp, folded.Inputs[0].PortType(), first)
		}
		// Every value of the sensor goes into each channel.
		in, scaling := folded.Inputs[0], c.Model.InputScaling
		sensor := in.PortFormat()
		var scaled, asSaved []float32
		for value := sensor.Min; value <= sensor.Max; value++ {
			for i := range in.Size() {
				channel := i % in.Channels()
				if scaling.ChannelsFirst {
					channel = i * in.Shape[0] / in.Size()
				}
				scaled = append(scaled, scaling.Apply(channel, float32(value)))
				asSaved = append(asSaved, folded.InputScaling.Apply(channel, float32(value)))
			}
		}
		want, _ := runOnReals(t, c.Model, scaled)
		got, given := runOnReals(t, folded, asSaved)
		if !slices.Equal(got, want) {
			t.Errorf("%s: the outputs differ", c.Model.Name)
		}
		for i, code := range given {
			if code != in.Min+int32(i/in.Size()) {
				t.Fatalf("%s: the sensor's value %d has the code %d", c.Model.Name, sensor.Min+int32(i/in.Size()), code)
			}
		}
	}
}

// runOnReals returns the codes of a model's output and of its input, for some real inputs.
func runOnReals(t *testing.T, m *integer.Model, reals []float32) (out, in []int32) {
	t.Helper()
	x := m.Inputs[0]
	shape := append([]int{len(reals) / x.Size()}, x.Shape...)
	codes, err := m.Quantize(tensor.New(tensor.WithShape(shape...), tensor.WithBacking(reals)))
	if err != nil {
		t.Fatal(err)
	}
	engine, err := integer.NewEngine(m)
	if err != nil {
		t.Fatal(err)
	}
	outputs, err := engine.Run(codes...)
	if err != nil {
		t.Fatal(err)
	}
	return nettest.Codes(outputs[0]), nettest.Codes(codes[0])
}

func TestRawInputsRefused(t *testing.T) {
	for want, change := range map[string]func(m *integer.Model){
		"tells only 2 of the sensor's values apart": func(m *integer.Model) { m.InputScaling = quantizers.InputScaling{} },
		"for its 3 channels, got one for 2":         func(m *integer.Model) { m.InputScaling.Offsets = []float32{0, 1} },
		"want a positive input scale":               func(m *integer.Model) { m.InputScaling.Scales = []float32{0} },
	} {
		m := nettest.RawCases()[0].Model
		change(m)
		if _, err := m.WithRawInputs("uint8"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
