package integer_test

import (
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

// variedNetwork returns a random network of one of the kinds that there are. Some have rows of several vectors.
func variedNetwork(seed int) *integer.Model {
	portable, micro := quantizers.Targets()[0], quantizers.Targets()[2]
	var options nettest.Options
	if seed%4 == 0 {
		options.Shape = []int{5, 4 + seed%11, 17 + seed%37}
	}
	switch seed % 7 {
	case 0:
		return nettest.Sequence(seed, portable, nettest.Options{})
	case 1:
		return nettest.Mixed(seed)
	case 2, 3:
		options.Wide = true
		return nettest.Network(seed, micro, options)
	}
	return nettest.Network(seed, quantizers.Targets()[seed%3], options)
}

func TestEveryPathGivesTheSameIntegers(t *testing.T) {
	before := kernel.Path()
	defer func() { _ = kernel.Use(before) }()
	networks := 140
	if testing.Short() {
		networks = 8
	}
	for seed := range networks {
		m := variedNetwork(seed)
		want := codesOf(t, integer.Uncoded(m), seed)
		for _, path := range kernel.Paths() {
			if err := kernel.Use(path); err != nil {
				t.Fatal(err)
			}
			if !slices.EqualFunc(codesOf(t, m, seed), want, slices.Equal) {
				t.Errorf("seed %d: path %s differs from the definition", seed, path)
			}
		}
		_ = kernel.Use(before)
	}
}

func TestBatchesEqualTheirSamples(t *testing.T) {
	windowed := func(l *integer.Layer) bool {
		switch l.Op.(type) {
		case *integer.Conv, *integer.MaxPool, *integer.AveragePool, *integer.Pad, *integer.Transpose, *integer.Take:
			return true
		}
		return false
	}
	stacked := 0
	for seed := 0; stacked < 6; seed++ {
		options := nettest.Options{Steps: 4, Skip: windowed, Softmax: seed%2 == 0}
		m := nettest.Network(seed, quantizers.Targets()[seed%3], options)
		engine, err := integer.NewEngine(m)
		if err != nil {
			t.Fatal(err)
		}
		if !integer.Stacks(engine) {
			continue
		}
		stacked++
		const batch = 11
		inputs := nettest.Inputs(seed, m, batch)
		outputs, err := engine.Run(inputs...)
		if err != nil {
			t.Fatal(err)
		}
		s := engine.NewSession()
		for sample := range batch {
			for i, in := range s.Inputs {
				copy(in, inputs[i].(*tensor.Dense).Raw[sample*len(in):])
			}
			s.Run()
			for i, out := range s.Outputs {
				if !slices.Equal(out, outputs[i].(*tensor.Dense).Raw[sample*len(out):][:len(out)]) {
					t.Errorf("seed %d: output %d of sample %d differs in a batch", seed, i, sample)
				}
			}
		}
	}
}

func TestSessionAllocatesNothing(t *testing.T) {
	for seed := range 10 {
		engine, err := integer.NewEngine(nettest.Network(seed, quantizers.Targets()[0], nettest.Options{Softmax: true}))
		if err != nil {
			t.Fatal(err)
		}
		s := engine.NewSession()
		for range 8 {
			s.Run() // the scratch memory grows to its size
		}
		n := testing.AllocsPerRun(10, s.Run)
		if n > 0 {
			t.Errorf("seed %d: %v allocations in a run", seed, n)
		}
	}
}

func TestSessionTakesAndGivesReals(t *testing.T) {
	for seed := range 9 {
		m := nettest.Network(seed, quantizers.Targets()[seed%3], nettest.Options{})
		engine, err := integer.NewEngine(m)
		if err != nil {
			t.Fatal(err)
		}
		s, inputs := engine.NewSession(), nettest.Inputs(seed, m, 1)
		for i, in := range m.Inputs {
			inputs[i] = in.Real(inputs[i])
			if err := s.SetInput(i, inputs[i].(*tensor.Dense).Float32s()); err != nil {
				t.Fatal(err)
			}
		}
		s.Run()
		outputs, err := engine.Predict(inputs...)
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range outputs {
			got := make([]float32, m.Outputs[i].Size())
			if err := s.ReadOutput(i, got); err != nil || !slices.Equal(got, want.(*tensor.Dense).Float32s()) {
				t.Errorf("seed %d: output %d differs from Predict's: %v", seed, i, err)
			}
		}
	}
}

func TestSessionRefusesOtherLengths(t *testing.T) {
	m := nettest.Network(0, quantizers.Targets()[0], nettest.Options{})
	engine, err := integer.NewEngine(m)
	if err != nil {
		t.Fatal(err)
	}
	s := engine.NewSession()
	for _, side := range []struct {
		tensors []*integer.Tensor
		call    func(int, []float32) error
	}{{m.Inputs, s.SetInput}, {m.Outputs, s.ReadOutput}} {
		first := side.tensors[0]
		for _, n := range []int{0, first.Size() - 1, first.Size() + 1, 2 * first.Size()} {
			// Spare capacity must not pass for values.
			err := side.call(0, make([]float32, n, 2*first.Size()))
			if err == nil || !strings.Contains(err.Error(), first.Name) {
				t.Errorf("%d values for the %d of %q: got error %v", n, first.Size(), first.Name, err)
			}
		}
		for _, i := range []int{-1, len(side.tensors)} {
			if side.call(i, make([]float32, first.Size())) == nil {
				t.Errorf("took tensor %d of %d", i, len(side.tensors))
			}
		}
	}
}
