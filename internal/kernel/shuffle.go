package kernel

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Shuffle carries out [shapes.Moves] of short runs, or their gradient, as
// matrix products. Each vector of the result is its source elements times a
// matrix of zeros and ones. Vectors whose sources lie in the same pattern share
// that matrix, and are the rows of one product.
//
// It is safe for concurrent use.
type Shuffle []product

const (
	// maxShuffle bounds the tables that prepare a shuffle.
	maxShuffle = 1 << 21
	// leastAlike is how many vectors must share a matrix, on average, to repay it.
	leastAlike = 6
)

// NewShuffles returns the moves from a source of some size and their gradient.
// Either is nil if it would not be quicker than moving each run.
func NewShuffles(m shapes.Moves, sourceSize int) (there, back Shuffle) {
	size := m.Run * len(m.From)
	if active.lanes == 0 || 2*m.Run > active.lanes || max(size, sourceSize) > maxShuffle {
		return nil, nil
	}
	to, from := make([]int32, 0, size), make([]int32, 0, size)
	for i := range size {
		start := m.From[i/m.Run]
		if start >= 0 {
			to, from = append(to, int32(i)), append(from, start+int32(i%m.Run))
		}
	}
	return newShuffle(to, from, size), newShuffle(from, to, sourceSize)
}

// newShuffle prepares dst[to[i]] += src[from[i]], for a dst of that size that starts as zeros.
func newShuffle(to, from []int32, size int) (all Shuffle) {
	lanes := int32(active.lanes)
	terms := make([][]int32, ceilDiv(size, active.lanes)) // of each vector: source × lanes + lane
	for i, at := range to {
		if terms[at/lanes] == nil {
			terms[at/lanes] = make([]int32, 0, lanes)
		}
		terms[at/lanes] = append(terms[at/lanes], from[i]*lanes+at%lanes)
	}
	// In the order of their sources, vectors that read the same cache lines are neighbours.
	origins, order := make([]int32, len(terms)), shapes.Ramp(len(terms), 1)
	for v, each := range terms {
		if len(each) > 0 {
			origins[v] = slices.Min(each) / lanes
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(origins[a], origins[b]) })
	alike := map[string]int{}
	for _, v := range order {
		for i := range terms[v] {
			terms[v][i] -= origins[v] * lanes
		}
		columns := min(active.lanes, size-v*active.lanes)
		key := append(parallel.View[byte](terms[v]), byte(columns))
		i, known := alike[string(key)]
		if !known {
			i = len(all)
			if i*leastAlike >= len(terms) {
				return nil
			}
			alike[string(key)], all = i, append(all, newSelection(terms[v], columns))
		}
		all[i].rowsA, all[i].rowsC = append(all[i].rowsA, 4*origins[v]), append(all[i].rowsC, 4*lanes*int32(v))
	}
	return all
}

// newSelection returns a product, as yet without rows, that adds up a vector's terms.
func newSelection(terms []int32, columns int) product {
	lanes, ones := active.lanes, parallel.Make[float32](len(terms)*active.lanes)
	p := product{word: Float32, b: parallel.View[byte](ones), strideB: 4 * lanes, columns: columns}
	for k, term := range terms {
		p.depth, ones[k*lanes+int(term)%lanes] = append(p.depth, term/int32(lanes)*4), 1
	}
	return p
}

// Run sets dst from src. It returns false, and dst is of no use, if the shuffle
// is nil or has met an element that is not finite, which spreads over its vector.
func (all Shuffle) Run(dst, src []float32, s *parallel.Scratch) bool {
	if all == nil {
		return false
	}
	for _, p := range all {
		p.a, p.c = parallel.View[byte](src), parallel.View[byte](dst)
		p.run(s)
	}
	for i, lanes := 0, active.lanes; i < len(dst); i += lanes {
		if dst[i]*0 != 0 {
			return false
		}
	}
	return true
}
