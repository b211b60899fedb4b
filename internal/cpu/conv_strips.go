package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

const (
	// An image whose input and result have over wholeElements does not stay in the
	// cache, and is cut into strips of about stripElements.
	wholeElements, stripElements = 1 << 16, 1 << 15
	// Where strips overlap, that costs little if each has at least stripRows rows of the result.
	stripRows = 8
	// A small batch is cut into at least leastUnits, a pair for each of two workers,
	// if an image takes at least splitMACs.
	leastUnits, splitMACs = 4, 1 << 20
)

// strips cut each image of a convolution into bands of rows, which the kernels take
// for images of their own. The bands that a product reads overlap, and have the padding
// above and below as zeros. Those that it writes do not.
type strips struct {
	kernel.Geometry                 // of one, for its result and the weights' gradient
	back            kernel.Geometry // and for the input's gradient
	count           int
	x, dz, dx       bands
}

// bands are runs of rows at equal distances in an image. The fields count elements.
type bands struct {
	image   int // of a whole image
	size    int // of a band
	advance int // from one band to the next
	above   int // of the first band, that lie before the image
}

// newStrips returns nil if the images are better left whole. The input's rows that are not
// zero lie spread apart, and each band begins at one of them.
func newStrips(g kernel.Geometry, spread, batch int) *strips {
	out, _ := g.Output(g.Height, g.Width)
	elements := g.Height*g.Width*g.Channels + g.Pixels()*g.Filters
	count, most := 1, out[0]
	if g.Span(0) > g.Stride[0] {
		most /= stripRows
	}
	if elements > wholeElements {
		count = min(elements/stripElements, most)
	}
	if g.Pixels()*g.Taps()*g.Channels/g.Groups*g.Filters >= splitMACs {
		count = max(count, min((leastUnits+batch-1)/batch, most))
	}
	// The divisor nearest to that count.
	best := 1
	for n := 2; n <= min(2*count, out[0]); n++ {
		if out[0]%(n*spread) == 0 && n*best <= count*count && (out[0]/n+1)*g.Stride[0] >= g.Span(0) {
			best = n
		}
	}
	if best == 1 {
		return nil
	}
	return cutRows(g, spread, best)
}

// cutRows returns so many strips, which must divide the rows of the result.
func cutRows(g kernel.Geometry, spread, count int) *strips {
	out, s := g.OutputSize(), &strips{Geometry: g, back: g, count: count}
	inRow, outRow, rows := g.Width*g.Channels, out[1]*g.Filters, out[0]/count
	stride, span, pad := g.Stride[0], g.Span(0), g.Pad[0][0]
	advance := rows * stride
	s.Height, s.Pad[0] = advance+max(span-stride, 0)-pad%spread, [2]int{pad % spread}
	s.x = bands{g.Height * inRow, s.Height * inRow, advance * inRow, (pad - pad%spread) * inRow}
	s.dx = bands{g.Height * inRow, advance * inRow, advance * inRow, 0}

	// These rows of the result read a band of dx, and so many of them come before the strip's own.
	before := max(span-1-pad, 0) / stride
	reading := before + (advance-1+pad)/stride + 1
	above := pad + before*stride
	s.back.Height, s.back.Pad[0] = advance, [2]int{above, max((reading-1)*stride+span-advance-above, 0)}
	s.dz = bands{out[0] * outRow, reading * outRow, rows * outRow, before * outRow}
	return s
}

// locate returns where a band of a sample lies in the batch. The elements in the padding
// lie nowhere, and skipped says how many of them come before from.
func (b bands) locate(sample, band int) (from, to, skipped int) {
	start := band*b.advance - b.above
	from, to = min(max(start, 0), b.image), min(max(start+b.size, 0), b.image)
	return sample*b.image + from, sample*b.image + to, min(max(-start, 0), b.size)
}

// fill sets values to a band of the tensor that read gives.
func (b bands) fill(values []float32, sample, band int, read func(dst []float32, lo int)) {
	from, to, skipped := b.locate(sample, band)
	clear(values[:skipped])
	read(values[skipped:][:to-from], from)
	clear(values[skipped+to-from : b.size])
}

// read returns the inputs of a chunk's strips, end to end.
func (s *strips) read(x *lazyTensor, c chunk, scratch *parallel.Scratch) []float32 {
	all := parallel.Borrow[float32](scratch, (c.hi-c.lo)*s.x.size)
	for strip := c.lo; strip < c.hi; strip++ {
		s.x.fill(all[(strip-c.lo)*s.x.size:], strip/s.count, strip%s.count, x.readInto)
	}
	return all
}

// stripGradient writes the input's gradient for one strip. The last also takes any rows that are left.
func (o *convOperator) stripGradient(strip, worker int, scratch *parallel.Scratch) {
	defer scratch.Release(scratch.Mark())
	s, recast := o.strips, &o.backRecast
	dz, dx := parallel.Borrow[float32](scratch, s.dz.size), parallel.Borrow[float32](scratch, s.dx.size)
	sample, first := strip/s.count, strip%s.count
	for band := first; band == first || first == s.count-1 && band*s.dx.advance < s.dx.image; band++ {
		s.dz.fill(dz, sample, band, o.rawGradient)
		recast.inputGradient(o.input, dx, recast.resultGradient(dz, scratch), scratch)
		from, to, _ := s.dx.locate(sample, band)
		o.dx[0].write(dx[:to-from], from, worker)
	}
}
