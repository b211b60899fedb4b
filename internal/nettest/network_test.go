package nettest_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func ExampleNetwork() {
	m := nettest.Network(1, quantizers.Targets()[0], nettest.Options{Softmax: true})
	fmt.Printf("%T %v\n", m.Layers[len(m.Layers)-1].Op, m.Validate())
	// Output: *integer.Softmax <nil>
}

func TestNetworksAreLivelyAndVaried(t *testing.T) {
	for _, target := range quantizers.Targets() {
		t.Run(target.Name(), func(t *testing.T) {
			seen := map[string]bool{}
			for seed := range 80 {
				m := nettest.Network(seed, target, nettest.Options{Wide: target.MaxActivationBits() == 16 && seed%4 == 0})
				engine, err := integer.NewEngine(m)
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				outputs, err := engine.Run(nettest.Inputs(seed, m, 32)...)
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				for i, y := range outputs {
					// Half of what the generator asks of its own few samples.
					got := nettest.Liveliness(y)
					if got < 0.15 {
						t.Errorf("seed %d: only %.2f of output %d depends on the input", seed, got, i)
					}
				}
				note(seen, m)
			}
			for _, want := range []string{
				"Conv", "Dense", "MaxPool", "AveragePool", "Add", "Mul", "Extremum", "Table", "Concat", "Reshape",
				"Pad", "Transpose", "Take",
				"inputs", "outputs", "constant", "broadcast", "narrow signed", "depth multiplier", "groups", "dilation",
				"stride",
				"1 bits", "2 bits", "3 bits", "4 bits", "5 bits", "6 bits", "7 bits", "8 bits",
			} {
				if !seen[want] {
					t.Errorf("no network has %s", want)
				}
			}
		})
	}
}

func TestSequencesAreLively(t *testing.T) {
	lively := make([]float64, 5)
	const models = 24
	for seed := range models {
		m := nettest.Sequence(seed, quantizers.Targets()[0], nettest.Options{})
		engine, err := integer.NewEngine(m)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		outputs, err := engine.Run(nettest.Inputs(seed, m, 8)...)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for i, y := range outputs {
			lively[i] += nettest.Liveliness(y) / models
		}
	}
	if slices.Min(lively) < 0.5 {
		t.Errorf("only %.2f of the outputs depend on the input", lively)
	}
}

func note(seen map[string]bool, m *integer.Model) {
	mark := func(feature string, present bool) { seen[feature] = seen[feature] || present }
	mark("inputs", len(m.Inputs) > 1)
	mark("outputs", len(m.Outputs) > 1)
	for _, l := range m.Layers {
		x, y := l.Inputs[0], l.Output
		mark(reflect.TypeOf(l.Op).Elem().Name(), true)
		mark("constant", x.Constant != nil)
		mark("narrow signed", y.Bits() < 8 && y.Min < y.Zero)
		switch op := l.Op.(type) {
		case *integer.Add:
			mark("broadcast", x.Size() != l.Inputs[1].Size())
		case *integer.Conv:
			mark(fmt.Sprint(op.Bits, " bits"), true)
			mark("depth multiplier", op.Groups > 1 && op.Groups == x.Channels() && y.Channels() > op.Groups)
			mark("groups", op.Groups > 1 && op.Groups < x.Channels())
			mark("dilation", op.Dilation[0] > 1)
			mark("stride", op.Stride[1] > 1)
		}
	}
}

func TestNetworkRepeatsAndSkips(t *testing.T) {
	o := nettest.Options{Steps: 20, Skip: func(l *integer.Layer) bool { _, is := l.Op.(*integer.Conv); return is }}
	m := nettest.Network(3, quantizers.Targets()[0], o)
	if !reflect.DeepEqual(m, nettest.Network(3, quantizers.Targets()[0], o)) {
		t.Error("one seed gave two networks")
	}
	for _, l := range m.Layers {
		if o.Skip(l) {
			t.Errorf("layer %q was to be skipped", l.Name)
		}
	}
}
