package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// routineElements is about the most that a strip has of any one tensor, in blocks without weights.
var routineElements = 1 << 14

// countStrips returns into how many strips the blocks cut a sample, along its first axis.
// Strips stay in the cache, and let several threads share one large sample.
func countStrips(blocks []*graph.Block) int {
	rows, largest := 0, 0
	for _, b := range blocks {
		for _, v := range append(slices.Clip(b.In), b.Out) {
			if len(v.Shape) < 2 {
				return 1
			}
			rows, largest = gcd(rows, v.Shape[0]), max(largest, v.Size())
		}
	}
	count := min((largest+routineElements-1)/routineElements, rows)
	for rows%count != 0 {
		count++
	}
	for _, b := range blocks {
		if stripOf(b, count) == nil {
			return 1
		}
	}
	return count
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// stripOf returns the block that computes each of so many strips of b's result from the
// same strip of each input. It returns nil if there is none.
func stripOf(b *graph.Block, count int) *graph.Block {
	if count == 1 {
		return b
	}
	if len(b.Shape) < 2 || b.Shape[0]%count != 0 {
		return nil
	}
	cut := func(shape []int) []int { return append([]int{shape[0] / count}, shape[1:]...) }
	strip := *b
	strip.Shape, strip.Out, strip.In = cut(b.Shape), &graph.Value{Name: b.Out.Name, Shape: cut(b.Out.Shape)}, nil
	for _, v := range b.In {
		strip.In = append(strip.In, &graph.Value{Name: v.Name, Shape: cut(v.Shape)})
	}
	var separate bool
	switch op := b.Op.(type) {
	case graph.Identity, graph.Reshape, graph.Function, graph.Softmax, graph.Standardize,
		graph.Add, graph.Mul, graph.Extremum:
		separate = true
	case graph.Dropout:
		separate = op.Mask == nil && op.Noise == nil
	case graph.Concat:
		separate = op.Axis > 0
	case graph.MaxPool:
		separate = keepsRowsApart(op.Window, b)
	case graph.AveragePool:
		separate = keepsRowsApart(op.Window, b)
	case graph.Move:
		op.Layout, separate = cutLayout(op.Layout, b, &strip)
		strip.Op = op
	}
	if !separate {
		return nil
	}
	return &strip
}

// keepsRowsApart reports whether each row of a pool's result has its own rows of the input, and as many.
func keepsRowsApart(w graph.Window, b *graph.Block) bool {
	return w.Pad[0] == [2]int{} && w.Span(0) <= w.Stride[0] && b.In[0].Shape[0] == b.Shape[0]*w.Stride[0]
}

// cutLayout returns the layout of a strip, if each moves its elements as the first does.
func cutLayout(layout shapes.Layout, whole, strip *graph.Block) (shapes.Layout, bool) {
	if t, ok := layout.(shapes.Transpose); ok {
		return t, t.Order[0] == 0
	}
	moves, size := layout.Moves(whole.In[0].Shape), strip.In[0].Size()
	if strip.Out.Size()%moves.Run != 0 {
		return nil, false
	}
	runs := strip.Out.Size() / moves.Run
	first := slices.Clone(moves.From[:runs])
	for i, from := range moves.From {
		want := first[i%runs]
		if int(want)+moves.Run > size {
			return nil, false
		}
		if want >= 0 {
			want += int32(i / runs * size)
		}
		if from != want {
			return nil, false
		}
	}
	return listed{strip.Shape, shapes.Moves{Run: moves.Run, From: first}}, true
}
