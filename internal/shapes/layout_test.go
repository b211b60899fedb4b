package shapes

import (
	"slices"
	"testing"
)

func TestMovesCompose(t *testing.T) {
	shape, x := []int{4, 3, 6}, Ramp(72, 1)
	layouts := []Layout{
		Transpose{Order: []int{1, 0, 2}},
		Transpose{Order: []int{2, 0, 1}},
		Take{Axis: 0, Indices: []int{2, 2, 0}},
		Pad{Amounts: [][2]int{{1, 0}, {0, 2}, {}}},
	}
	moved := func(x []int, m Moves) []int {
		y := make([]int, m.Run*len(m.From))
		Move(y, x, m, -1)
		return y
	}
	for _, first := range layouts {
		for _, second := range layouts {
			between, _ := first.Shape(shape)
			a, b := first.Moves(shape), second.Moves(between)
			if !slices.Equal(moved(x, a.Then(b)), moved(moved(x, a), b)) {
				t.Errorf("%v and then %v differ from their composition", first, second)
			}
		}
	}
}
