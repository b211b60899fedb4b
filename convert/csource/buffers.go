package csource

import (
	"math/rand/v2"
	"slices"
)

// A buffer is memory whose size changes from pass to pass, as one tensor
// overwrites another.
type buffer struct {
	offset, first int
	bytes         []int // in each pass from the first on
}

// hold has the buffer keep so many bytes from its last pass so far until pass at.
func (b *buffer) hold(at, bytes int) {
	bytes = (bytes + alignment - 1) / alignment * alignment
	for b.first+len(b.bytes) <= at {
		b.bytes = append(b.bytes, bytes)
	}
	b.bytes[at-b.first] = max(b.bytes[at-b.first], bytes)
}

// searchSteps bounds the buffers that arrange places, over all the orders that it tries.
const searchSteps = 1 << 14

// arrange sets the buffers' offsets, and returns the bytes that they span. Each takes
// the lowest gap that fits, the largest first. While that leaves gaps in the fullest
// pass, it tries orders in which some buffer comes earlier.
func arrange(buffers []*buffer, passes int) int {
	loads := make([]int, passes+1)
	for _, b := range buffers {
		for i, bytes := range b.bytes {
			loads[b.first+i] += bytes
		}
	}
	best := slices.SortedStableFunc(slices.Values(buffers), func(a, b *buffer) int { return slices.Max(b.bytes) - slices.Max(a.bytes) })
	span, least, rng := firstFit(best, passes), slices.Max(loads), rand.New(rand.NewPCG(1, 1))
	for steps := 0; span > least && steps < searchSteps; steps += len(best) {
		from := rng.IntN(len(best))
		order := slices.Insert(slices.Delete(slices.Clone(best), from, from+1), rng.IntN(from+1), best[from])
		if bytes := firstFit(order, passes); bytes <= span {
			best, span = order, bytes
		}
	}
	return firstFit(best, passes)
}

func firstFit(buffers []*buffer, passes int) (span int) {
	type stretch struct{ from, to int }
	taken := make([][]stretch, passes)
	for _, b := range buffers {
		var barred []stretch // the offsets between these ends
		for i, bytes := range b.bytes {
			for _, s := range taken[b.first+i] {
				barred = append(barred, stretch{s.from - bytes, s.to})
			}
		}
		slices.SortFunc(barred, func(a, b stretch) int { return a.from - b.from })
		b.offset = 0
		for _, s := range barred {
			if s.from < b.offset {
				b.offset = max(b.offset, s.to)
			}
		}
		for i, bytes := range b.bytes {
			taken[b.first+i], span = append(taken[b.first+i], stretch{b.offset, b.offset + bytes}), max(span, b.offset+bytes)
		}
	}
	return span
}
