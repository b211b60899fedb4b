package kernel

import (
	"math"
	"slices"
	"testing"
)

func TestMovesCompose(t *testing.T) {
	shape, x := []int{4, 3, 6}, ramp(72, 1)
	layouts := []Layout{Transpose{Order: []int{1, 0, 2}}, Transpose{Order: []int{2, 0, 1}}, Take{Axis: 0, Indices: []int{2, 2, 0}}, Pad{Amounts: [][2]int{{1, 0}, {0, 2}, {}}}}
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

func TestShufflesEqualMoves(t *testing.T) {
	defer func() { active = paths[0] }()
	shape := []int{97, 20, 1, 2}
	for _, active = range paths[:len(paths)-1] {
		for _, layout := range []Layout{
			Transpose{Order: []int{0, 3, 2, 1}}, Transpose{Order: []int{1, 2, 3, 0}},
			Take{Axis: 1, Indices: []int{0, 0, 3, 19, 7, 7, 7, 1}}, Pad{Amounts: [][2]int{{3, 0}, {}, {1, 0}, {0, 2}}},
		} {
			m, x := layout.Moves(shape), Make[float32](Size(shape))
			for i := range x {
				x[i] = float32(i + 1)
			}
			want, wantBack := Make[float32](m.Run*len(m.From)), make([]float32, len(x))
			Move(want, x, m, 0)
			for _, v := range want {
				if v > 0 {
					wantBack[int(v)-1] += v
				}
			}
			there, back := NewShuffles(m, len(x))
			y, dx, s := Make[float32](len(want)), Make[float32](len(x)), new(Scratch)
			Fill(y, -1)
			Fill(dx, -1)
			if !there.Run(y, x, s) || !back.Run(dx, want, s) || !slices.Equal(y, want) || !slices.Equal(dx, wantBack) {
				t.Errorf("%s: %v differs from its moves", active.name, layout)
			}
			if x[0] = float32(math.Inf(-1)); there.Run(y, x, s) {
				t.Errorf("%s: %v multiplied an infinity", active.name, layout)
			}
		}
	}
}
