package engine

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// wordFor returns narrowWord if the path has it and so many words of x, times
// any of the weights, fit its halves. Otherwise it returns the pipeline's word.
func (p *Pipeline) wordFor(x Image, weights interval, words int) wordType {
	codes := x.elements()
	if codes.lo < 0 { // it will be copied, with its least code as 0
		codes.hi -= codes.lo
	}
	if p.words[narrowWord].products == nil || 2*words*int(codes.hi*weights.reach()) > math.MaxInt16 {
		return p.word
	}
	return narrowWord
}

// leastSegment is the words that narrow sums must hold to repay widening them.
const leastSegment = 4

// segment puts marks in a packed panel's depth, so that no inputs up to the greatest can
// overflow a narrow sum between them.
func (p *Pipeline) segment(n *panel, greatest int32) {
	var depth []int32
	halves := make([]interval, 2*n.vectors*p.lanes)
	add := func(weights []int8) (fits bool) {
		fits = true
		for i, weight := range weights {
			sum := &halves[i/2]
			*sum = sum.plus(interval{greatest * int32(min(weight, 0)), greatest * int32(max(weight, 0))})
			fits = fits && sum.lo >= math.MinInt16 && sum.hi <= math.MaxInt16
		}
		return fits
	}
	for weights := range slices.Chunk(parallel.View[int8](n.constants[n.header:]), 2*len(halves)) {
		if !add(weights) {
			clear(halves)
			add(weights)
			depth = append(depth, -1)
		}
		depth, n.depth = append(depth, n.depth[0]), n.depth[1:]
	}
	n.depth = p.table(append(depth, -1))
}
