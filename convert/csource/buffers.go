package csource

import "slices"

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

// arrange sets the buffers' offsets, and returns the bytes that they span. Each
// takes the lowest gap that fits, the largest first or the longest lived, whichever
// spans less.
func arrange(buffers []*buffer, passes int) int {
	bySize := slices.SortedStableFunc(slices.Values(buffers), func(a, b *buffer) int { return slices.Max(b.bytes) - slices.Max(a.bytes) })
	byLife := slices.SortedStableFunc(slices.Values(bySize), func(a, b *buffer) int { return len(b.bytes) - len(a.bytes) })
	if firstFit(byLife, passes) < firstFit(bySize, passes) {
		return firstFit(byLife, passes)
	}
	return firstFit(bySize, passes)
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
