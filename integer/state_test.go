package integer_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func TestEachStateTakesItsOutput(t *testing.T) {
	m := nettest.Tangled(quantizers.Targets()[0])
	const calls = 5
	inputs, engine := nettest.Inputs(0, m, calls), must(integer.NewEngine(m))
	must(engine.Run(inputs...)) // which must leave no trace
	outputs := must(engine.Run(inputs...))

	var states [][]int32
	for _, s := range m.States {
		states = append(states, s.InitialCodes())
	}
	for call, x := range slices.Collect(slices.Chunk(nettest.Codes(inputs[0]), 3)) {
		peak, least := make([]int32, 3), make([]int32, 3)
		for i := range x {
			peak[i], least[i] = max(x[i], states[3][i]), min(x[i], states[2][i])
		}
		for i, want := range [][]int32{slices.Concat(states...), peak, states[2]} {
			got := nettest.Codes(outputs[i])[call*len(want):][:len(want)]
			if !slices.Equal(got, want) {
				t.Fatalf("call %d, output %d: got %v, want %v", call, i, got, want)
			}
		}
		states = [][]int32{states[1], states[0], x, peak, least, least, states[6], m.States[7].Output.Constant}
	}
}

func TestSessionGoesOnUntilReset(t *testing.T) {
	m := nettest.Tangled(quantizers.Targets()[0])
	s, inputs := must(integer.NewEngine(m)).NewSession(), nettest.Inputs(0, m, 3)
	run := func() []int32 { return nettest.Codes(must(s.RunBatch(inputs...))[0]) }
	first := run()
	if slices.Equal(run(), first) {
		t.Error("the second batch starts afresh")
	}
	s.Reset()
	if !slices.Equal(run(), first) {
		t.Error("a reset leaves some state")
	}
	if n := testing.AllocsPerRun(3, s.Run); n != 0 {
		t.Errorf("a sample allocates %v times", n)
	}
}

func TestJoinedCellsRunOnce(t *testing.T) {
	for seed := 1; seed < 40; seed += 4 { // those with an LSTM
		m := nettest.Sequence(seed, quantizers.Targets()[0], nettest.Options{})
		isCell := func(l *integer.Layer) bool { _, ok := l.Op.(*integer.Recurrent); return ok }
		l := m.Layers[slices.IndexFunc(m.Layers, isCell)]
		memory := *l.Op.(*integer.Recurrent)
		if memory.Yield == cell.Memory {
			continue
		}
		memory.Yield = cell.Memory
		b := integer.Builder{Model: m}
		b.Output("memory", b.Add("twin", &memory, memory.Vector(l, cell.Sum), l.Inputs...))

		joined, inputs := m.WithCellsJoined(), nettest.Inputs(seed, m, 3)
		cells := slices.DeleteFunc(slices.Clone(joined.Layers), func(l *integer.Layer) bool { return !isCell(l) })
		got := must(must(integer.NewEngine(joined)).Run(inputs...))
		want := must(must(integer.NewEngine(m)).Run(inputs...))
		if len(cells) != 1 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %d cells give %v, want one that gives %v", m.Name, len(cells), got, want)
		}
	}
}

func TestValidateChecksStates(t *testing.T) {
	for want, damage := range map[string]func(s *integer.State){
		`state "state3": want "layer0" in its format`: func(s *integer.State) { s.Output.Max-- },
		"want 3 codes, got 2":                         func(s *integer.State) { s.Initial = s.Initial[:2] },
		"do not fit an int8":                          func(s *integer.State) { s.Initial[0] = 128 },
		"used before it is computed":                  func(s *integer.State) { s.Output = new(*s.Output) },
	} {
		m := nettest.Tangled(quantizers.Targets()[0])
		damage(&m.States[3])
		if err := m.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
