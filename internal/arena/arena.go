package arena

import (
	"math/rand/v2"
	"slices"
)

// An Arena is a set of buffers to be placed.
type Arena struct {
	align   int
	buffers []*Buffer
}

// New returns an arena whose offsets and sizes are multiples of align.
func New(align int) *Arena { return &Arena{align: align} }

// A Buffer is memory at one offset. Its size can change from step to step, as
// when one tensor overwrites another.
type Buffer struct {
	// Offset is set by [Arena.Place] and [Arena.Search].
	Offset int

	align int
	spans []span // in order, without gaps
}

// A span is a run of steps in which a buffer has one size.
type span struct{ first, last, bytes int }

// Open adds a buffer that holds so many bytes at a step.
func (a *Arena) Open(step, bytes int) *Buffer {
	b := &Buffer{align: a.align}
	b.spans = []span{{step, step, b.rounded(bytes)}}
	a.buffers = append(a.buffers, b)
	return b
}

func (b *Buffer) rounded(bytes int) int { return (bytes + b.align - 1) / b.align * b.align }

// Hold keeps at least so many bytes from the end of the buffer's life so far
// through a step, which may not be earlier than that end.
func (b *Buffer) Hold(step, bytes int) {
	bytes = b.rounded(bytes)
	end := &b.spans[len(b.spans)-1]
	switch {
	case bytes == end.bytes:
		end.last = step
	case step > end.last:
		b.spans = append(b.spans, span{end.last + 1, step, bytes})
	case bytes < end.bytes:
	case end.first == step:
		end.bytes = bytes
	default:
		end.last--
		b.spans = append(b.spans, span{step, step, bytes})
	}
}

func (b *Buffer) largest() (bytes int) {
	for _, s := range b.spans {
		bytes = max(bytes, s.bytes)
	}
	return bytes
}

func (a *Arena) steps() (n int) {
	for _, b := range a.buffers {
		n = max(n, b.spans[len(b.spans)-1].last+1)
	}
	return n
}

func (a *Arena) largestFirst() []*Buffer {
	return slices.SortedStableFunc(slices.Values(a.buffers), func(p, q *Buffer) int { return q.largest() - p.largest() })
}

// Place gives each buffer, the largest first, the lowest offset at which it fits.
// It returns the size of the arena.
func (a *Arena) Place() int { return firstFit(a.largestFirst(), a.steps()) }

// searchLimit bounds the buffers that Search places, over all the orders that it tries.
const searchLimit = 1 << 14

// Search is a slower [Arena.Place] whose result is never larger. While the fullest
// step still has gaps, it tries orders in which one buffer is placed earlier.
func (a *Arena) Search() int {
	steps := a.steps()
	loads := make([]int, steps+1)
	for _, b := range a.buffers {
		for _, s := range b.spans {
			for step := s.first; step <= s.last; step++ {
				loads[step] += s.bytes
			}
		}
	}
	best, least := a.largestFirst(), slices.Max(loads)
	size := firstFit(best, steps)
	rng := rand.New(rand.NewPCG(1, 1))
	for placed := 0; size > least && placed < searchLimit; placed += len(best) {
		from := rng.IntN(len(best))
		order := slices.Delete(slices.Clone(best), from, from+1)
		order = slices.Insert(order, rng.IntN(from+1), best[from])
		bytes := firstFit(order, steps)
		if bytes <= size {
			best, size = order, bytes
		}
	}
	return firstFit(best, steps)
}

// An interval is a range of offsets.
type interval struct{ from, to int }

func firstFit(order []*Buffer, steps int) (size int) {
	// The memory of the spans placed so far, by each step that they cover and by their first.
	covering, starting := make([][]interval, steps), make([][]interval, steps)
	for _, b := range order {
		var barred []interval // b's offset may not lie strictly inside these
		for _, s := range b.spans {
			for _, taken := range append(slices.Concat(starting[s.first+1:s.last+1]...), covering[s.first]...) {
				barred = append(barred, interval{taken.from - s.bytes, taken.to})
			}
		}
		slices.SortFunc(barred, func(p, q interval) int { return p.from - q.from })
		b.Offset = 0
		for _, bar := range barred {
			if bar.from < b.Offset {
				b.Offset = max(b.Offset, bar.to)
			}
		}
		for _, s := range b.spans {
			taken := interval{b.Offset, b.Offset + s.bytes}
			size = max(size, taken.to)
			starting[s.first] = append(starting[s.first], taken)
			for step := s.first; step <= s.last; step++ {
				covering[step] = append(covering[step], taken)
			}
		}
	}
	return size
}
