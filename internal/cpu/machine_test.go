package cpu

import (
	"testing"

	"gorgonia.org/gorgonia"
)

// Without the tape, training is right but slower, which no other test would show.
func TestTheTapeIsFound(t *testing.T) {
	g := gorgonia.NewGraph()
	gorgonia.NewScalar(g, gorgonia.Float32)
	m := gorgonia.NewTapeMachine(g)
	if bindTape(m.Run, m.Prog()) == nil {
		t.Error("this version of gorgonia keeps its instructions elsewhere")
	}
	for _, program := range []any{&struct{}{}, &struct{ instructions []int }{}} {
		if bindTape(m.Run, program) != nil {
			t.Errorf("found a tape in %T", program)
		}
	}
}
