package kernel

import (
	"math"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

func TestShufflesEqualMoves(t *testing.T) {
	defer func() { active = paths[0] }()
	shape := []int{97, 20, 1, 2}
	for _, active = range paths[:len(paths)-1] {
		for _, layout := range []shapes.Layout{
			shapes.Transpose{Order: []int{0, 3, 2, 1}},
			shapes.Transpose{Order: []int{1, 2, 3, 0}},
			shapes.Take{Axis: 1, Indices: []int{0, 0, 3, 19, 7, 7, 7, 1}},
			shapes.Pad{Amounts: [][2]int{{3, 0}, {}, {1, 0}, {0, 2}}},
		} {
			m, x := layout.Moves(shape), parallel.Make[float32](shapes.Size(shape))
			for i := range x {
				x[i] = float32(i + 1)
			}
			want, wantBack := parallel.Make[float32](m.Run*len(m.From)), make([]float32, len(x))
			shapes.Move(want, x, m, 0)
			for _, v := range want {
				if v > 0 {
					wantBack[int(v)-1] += v
				}
			}
			there, back := NewShuffles(m, len(x))
			y, dx, s := parallel.Make[float32](len(want)), parallel.Make[float32](len(x)), new(parallel.Scratch)
			shapes.Fill(y, -1)
			shapes.Fill(dx, -1)
			if !there.Run(y, x, s) || !back.Run(dx, want, s) || !slices.Equal(y, want) || !slices.Equal(dx, wantBack) {
				t.Errorf("%s: %v differs from its moves", active.name, layout)
			}
			x[0] = float32(math.Inf(-1))
			if there.Run(y, x, s) {
				t.Errorf("%s: %v multiplied an infinity", active.name, layout)
			}
		}
	}
}
