package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// mergeAxes returns the same transposition, with the axes that stay side by side made one.
func mergeAxes(shape, order []int) (mergedShape, mergedOrder []int) {
	shape, order = slices.Clone(shape), slices.Clone(order)
	for i := len(order) - 1; i > 0; i-- {
		axis := order[i]
		if axis != order[i-1]+1 {
			continue
		}
		shape[axis-1] *= shape[axis]
		shape, order = slices.Delete(shape, axis, axis+1), slices.Delete(order, i, i+1)
		for j := range order {
			if order[j] > axis {
				order[j]--
			}
		}
	}
	return shape, order
}

// newTransposer returns a transposition that moves the last axis. It is done as
// many transpositions of a matrix.
func newTransposer(shape, order []int) func(y, x []float32) {
	shape, order = mergeAxes(shape, order)
	last := len(shape) - 1
	from := func(axis int) int { return shapes.Size(shape[axis+1:]) }
	to := func(axis int) int {
		n := 1
		for _, later := range order[slices.Index(order, axis)+1:] {
			n *= shape[later]
		}
		return n
	}
	// A matrix goes in strips, whose rows in the result stay in the cache together.
	const strip = 8
	rows, strips := order[last], []span{{}}
	for axis, n := range shape {
		var next []span
		for _, s := range strips {
			for i := 0; i < n && axis != rows; i++ {
				if axis != last || i%strip == 0 {
					next = append(next, span{s.to + i*to(axis), s.from + i*from(axis), min(strip, n-i)})
				}
			}
		}
		if axis != rows {
			strips = next
		}
	}
	toStride, fromStride := to(last), from(rows)
	return func(y, x []float32) {
		for _, s := range strips {
			kernel.Transpose(y[s.to:], toStride, x[s.from:], fromStride, shape[rows], s.n)
		}
	}
}
