package engine

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// wordFor returns the word in which to multiply x. For bytes that is the path's own, or narrowWord
// if the path has it and that many words of x times any weights in the range can be summed in 16 bits.
func (p *Pipeline) wordFor(x Image, weights interval, words int) wordType {
	if x.Wide {
		return int16Word
	}
	codes := x.elements()
	if codes.lo < 0 { // it will be copied, with its least code as 0
		codes.hi -= codes.lo
	}
	if p.words[narrowWord].products == nil || 2*words*int(codes.hi*weights.reach()) > math.MaxInt16 {
		return p.word
	}
	return narrowWord
}

// leastSegment is the least number of words in a segment that repays widening its sums.
const leastSegment = 4

// segment cuts a packed panel's depth into segments, each ended by −1, within which
// no inputs from 0 to greatest can overflow a 16-bit sum.
func (p *Pipeline) segment(pn *panel, greatest int32) {
	var depth []int32
	halves := make([]interval, 2*pn.vectors*p.lanes)
	add := func(weights []int8) (fits bool) {
		fits = true
		for i, weight := range weights {
			sum := &halves[i/2]
			*sum = sum.plus(interval{greatest * int32(min(weight, 0)), greatest * int32(max(weight, 0))})
			fits = fits && sum.lo >= math.MinInt16 && sum.hi <= math.MaxInt16
		}
		return fits
	}
	for weights := range slices.Chunk(parallel.View[int8](pn.constants[pn.header:]), 2*len(halves)) {
		if !add(weights) {
			clear(halves)
			add(weights)
			depth = append(depth, -1)
		}
		depth, pn.depth = append(depth, pn.depth[0]), pn.depth[1:]
	}
	pn.depth = p.table(append(depth, -1))
}
