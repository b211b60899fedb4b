package layers_test

import (
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// second passes its second input on.
type second struct{ layers.Base }

func (*second) Emit(b *layers.Builder, _ *layers.Value) *layers.Value { return b.Inputs()[1] }

func TestQuantizedForm(t *testing.T) {
	quantize := func(form layers.QuantizedForm) (*layers.Model, error) {
		layers.RegisterQuantized(&second{}, form)
		x := layers.Input(3)
		a := layers.Call(layers.Named("a", &layers.Dense{Units: 2}), x)
		b := layers.Call(layers.Named("b", &layers.Dense{Units: 4}), x)
		m := sure(layers.Functional([]*layers.InputLayer{x}, layers.Call(&second{}, a, b), a, b))
		return layers.Quantize(m, quantizers.Config{})
	}
	for _, form := range []layers.QuantizedForm{
		{}, {AlignedInputs: true}, {NoOutputQuantizer: true}, {AlignedInputs: true, NoOutputQuantizer: true},
	} {
		plan := plans.Of(sure(quantize(form)))
		of := func(i int) *graph.Block { return plan.Producer(plan.Outputs[i]) }
		aligned := of(1).Output == of(2).Output
		if aligned != form.AlignedInputs {
			t.Errorf("%+v: the inputs are aligned: %t", form, aligned)
		}
		passed := of(0).Output == of(2).Output
		if passed != form.NoOutputQuantizer {
			t.Errorf("%+v: the format is passed on: %t", form, passed)
		}
	}
	rounding := func(_ layers.Layer, b *layers.Builder, _ *layers.Value) *layers.Value {
		return b.Call("", &layers.ReLU{}, b.Inputs()[1])
	}
	_, err := quantize(layers.QuantizedForm{NoOutputQuantizer: true, Emit: rounding})
	if err == nil || !strings.Contains(err.Error(), `layer "second": its quantized form is to have no output quantizer`) {
		t.Errorf("got error %v", err)
	}
}
