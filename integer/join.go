package integer

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A joining puts matrices with the same rows side by side, to make one of the given
// width. It is the work of both [Concat] and [QuantizedConcat].
type joining[T parallel.Number] struct {
	parts       [][]T
	recode      []recoder[T] // for each part, or nil for those that are copied
	rows, width int
}

// A recoder changes rows of n codes as it copies them to rows that lie stride apart.
type recoder[T any] func(dst []T, stride int, src []T, n int, s *parallel.Scratch)

// A region is the rows from top and the columns from left of a matrix, up to
// bottom and right. It is one piece of memory: whole rows, or a part of one.
type region struct{ top, bottom, left, right int }

// fill sets y, which is the memory of a region of the result.
func (j joining[T]) fill(y []T, r region, s *parallel.Scratch) {
	height, end := r.bottom-r.top, 0
	for i, part := range j.parts {
		start := end
		end += len(part) / j.rows
		left := max(start, r.left)
		n := min(end, r.right) - left
		if n <= 0 {
			continue
		}
		dst, src := y[left-r.left:], part[r.top*(end-start)+left-start:][:height*n]
		if j.recode == nil || j.recode[i] == nil {
			shapes.CopyRows(dst, j.width, src, n, height, n)
		} else {
			j.recode[i](dst, j.width, src, n, s)
		}
	}
}

// fillAll sets the whole result, on all cores.
func (j joining[T]) fillAll(y []T) {
	const tile = 1 << 15
	down, across := min(j.rows, len(y)/tile+1), j.width/tile+1
	parallel.For(down*across, func(i int, s *parallel.Scratch) {
		top, bottom := parallel.Split(j.rows, down, i/across)
		left := i % across * tile // so that whole cache lines stay so
		j.fill(y[top*j.width+left:], region{top, bottom, left, min(left+tile, j.width)}, s)
	})
}
