package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

const (
	// An image whose input and result have over wholeElements does not stay in the
	// cache, and is cut into strips of about stripElements.
	wholeElements, stripElements = 1 << 18, 1 << 16
	// Strips overlap, which costs little if each has at least stripRows rows of the result.
	stripRows = 8
	// A small batch is cut into at least leastUnits, a pair for each of two workers,
	// if an image takes at least splitMACs.
	leastUnits, splitMACs = 4, 1 << 20
)

// strips cut each image of a convolution into bands of rows, which the kernels take
// for images of their own. A strip's input has the rows that it shares with the
// next at its end, and the padding above and below as zeros.
type strips struct {
	kernel.Geometry // of one
	count           int
	// These count elements of the input.
	image   int // of a whole image
	size    int // of a strip
	advance int // from one strip to the next
	padding int // above the first row

	// shared has each strip's gradient for the rows that it shares, until they are added.
	shared []float32
}

// newStrips returns nil if the images are better left whole.
func newStrips(g kernel.Geometry, batch int) *strips {
	out, _ := g.Output(g.Height, g.Width)
	row, elements := g.Width*g.Channels, g.Height*g.Width*g.Channels+g.Pixels()*g.Filters
	count := 1
	if elements > wholeElements {
		count = min(elements/stripElements, out[0]/stripRows)
	}
	if g.Pixels()*g.Taps()*g.Channels/g.Groups*g.Filters >= splitMACs {
		count = max(count, min((leastUnits+batch-1)/batch, out[0]/stripRows))
	}
	// The divisor nearest to that count.
	best := 1
	for n := 2; n <= min(2*count, out[0]); n++ {
		if out[0]%n == 0 && n*best <= count*count && (out[0]/n+1)*g.Stride[0] >= g.Span(0) {
			best = n
		}
	}
	if best == 1 {
		return nil
	}
	s := &strips{Geometry: g, count: best, image: g.Height * row, padding: g.Pad[0][0] * row}
	advance := out[0] / best * g.Stride[0]
	s.Height, s.Pad[0] = advance+max(g.Span(0)-g.Stride[0], 0), [2]int{}
	s.size, s.advance = s.Height*row, advance*row
	return s
}

// part returns where a strip's elements from lo to hi lie in the batch. Those in the
// padding lie nowhere, and skipped says how many of them come before from.
func (s *strips) part(strip, lo, hi int) (from, to, skipped int) {
	start, base := strip%s.count*s.advance-s.padding, strip/s.count*s.image
	from, to = min(max(start+lo, 0), s.image), min(max(start+hi, 0), s.image)
	return base + from, base + to, min(max(-start-lo, 0), hi-lo)
}

// read returns the inputs of a chunk's strips, end to end.
func (s *strips) read(x *lazyTensor, c chunk, scratch *parallel.Scratch) []float32 {
	all := parallel.Borrow[float32](scratch, (c.hi-c.lo)*s.size)
	for strip := c.lo; strip < c.hi; strip++ {
		values := all[(strip-c.lo)*s.size:][:s.size]
		from, to, skipped := s.part(strip, 0, s.size)
		clear(values[:skipped])
		x.readInto(values[skipped:][:to-from], from)
		clear(values[skipped+to-from:])
	}
	return all
}

// write sets dx from the gradients of a chunk's strips, but for the rows that each
// shares with the next.
func (s *strips) write(dx, grads []float32, c chunk) {
	for strip := c.lo; strip < c.hi; strip++ {
		grad := grads[(strip-c.lo)*s.size:][:s.size]
		from, to, skipped := s.part(strip, 0, s.advance)
		copy(dx[from:to], grad[skipped:])
		copy(s.shared[strip*(s.size-s.advance):], grad[s.advance:])
		if strip%s.count == s.count-1 {
			clear(dx[to : (strip/s.count+1)*s.image])
		}
	}
}

// addShared completes dx for the strips from lo to hi, once all are written.
func (s *strips) addShared(dx []float32, lo, hi int) {
	for strip := lo; strip < hi; strip++ {
		from, to, skipped := s.part(strip, s.advance, s.size)
		kernel.Add(dx[from:to], dx[from:to], s.shared[strip*(s.size-s.advance)+skipped:])
	}
}
