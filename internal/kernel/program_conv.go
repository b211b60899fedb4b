package kernel

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A CodeConv is the [CodeOp] that convolves an image.
type CodeConv struct {
	Geometry
	weights     []int8
	weightRange interval
	bias        []int32
	totals      []int32 // of each filter's weights
	requantizer Requantizer
}

// NewCodeConv prepares a convolution. The weights are laid out as for
// [Conv.Pack] and must not change, and the sums start from bias.
func NewCodeConv(g Geometry, weights []int8, bias []int32, r Requantizer) *CodeConv {
	c := &CodeConv{g, weights, rangeOf(weights), bias, make([]int32, g.Filters), r}
	for row := range slices.Chunk(weights, g.Filters) {
		for f, w := range row {
			c.totals[f] += int32(w)
		}
	}
	c.requantizer.fit(1, 1)
	return c
}

// Frame implements [CodeOp].
func (c *CodeConv) Frame() Frame {
	if c.depthwise() {
		return c.flatFrame()
	}
	f := Frame{pad: c.Pad}
	if c.minimal() {
		for axis, n := range c.output() {
			f.pad[axis][1] += roundUp(n, 4) - n
		}
	}
	return f
}

func (c *CodeConv) emit(p *Program, y Image, x []Image) Image {
	if c.depthwise() {
		return c.emitDepthwise(p, y, x[0])
	}
	if c.skipsZeros(p, x[0]) {
		return c.emitSparse(p, y, x[0])
	}
	var fastest *winograd
	word := p.wordFor(x[0], c.weightRange, leastSegment)
	least := c.Pixels() * ceilDiv(c.Taps()*c.Channels, word.elements()) * ceilDiv(c.Filters, p.lanes)
	for _, w := range c.winograds(p, x[0]) {
		if w.time < least {
			fastest, least = w, w.time
		}
	}
	if fastest != nil {
		return fastest.emit(y, x[0])
	}
	return c.emitProduct(p, word, y, x[0])
}

// start returns what a filter's sum must start from to make up for x's zero.
func (c *CodeConv) start(filter int, x Image) int32 {
	return c.bias[filter] - (x.Zero+x.lift)*c.totals[filter]
}

// bandBytes is how much of its images a layer goes over for each panel in turn,
// so that they stay in the second-level cache.
const bandBytes = 256 << 10

// emitProduct multiplies each pixel's window by the matrix of weights.
func (c *CodeConv) emitProduct(p *Program, word Word, y, x Image) Image {
	x, release := p.input(x, Frame{pad: c.Pad}, word)
	defer release()
	abreast := c.abreast(p, y, x)
	if abreast > 1 {
		y.split = 0
	}
	columns, across := abreast*c.Filters, ceilDiv(y.Width, abreast)
	y.needs = p.needsOf(c.Window == shapes.Point && x.pitch%8 == 0, x) // or a word could reach into the next row
	y = p.output(y, roundUp(columns, p.lanes)/abreast)
	pixels := spots(0, y.Height, across, func(i, j int) spot {
		j = min(j*abreast, y.Width-abreast)
		return spot{src: c.source(x, i, j, 0), dst: y.offset(i, j)}
	})
	slices.SortStableFunc(pixels, func(a, b spot) int { return cmp.Compare(a.dst, b.dst) })

	terms, time := c.terms(x, abreast), 0
	panels := p.panels(columns, columns/c.Groups, len(pixels))
	var pairs *pairing
	if c.Groups == 1 && abreast == 1 {
		pairs = newPairing(p, word, terms, x.elements().plus(c.weightRange), len(pixels), ceilDiv(columns, p.lanes))
	}
	for i := range panels {
		n := &panels[i]
		pack(p, n, word, c.requantizer.headerRows(), terms)
		for j := n.first; j < min(n.first+n.vectors*p.lanes, columns); j++ {
			c.requantizer.setColumn(n.constants[:n.header], packedColumn(p.lanes, n.vectors, j-n.first), j%c.Filters, c.start(j%c.Filters, x))
		}
		pairs.arrange(p, n)
		_, cost := fastestTile(n.tiles, len(pixels), n.vectors)
		time += cost * (n.words*len(n.depth) + 2)
		if word == narrowUint8 {
			p.segment(n, x.elements().hi)
		}
	}

	band := roundUp(ceilDiv(bandBytes, x.pitch+y.pitch), 24) // whole tiles of any height
	ending := c.requantizer.ending(y)
	multiply := func(part int, panels []panel, pixels []spot) (calls []call) {
		excess := p.scratch(part, flag(pairs != nil)*excessBytes(min(band, len(pixels))))
		for rows := range slices.Chunk(pixels, band) {
			calls = append(calls, pairs.excess(p, rows, excess)...)
			for _, n := range panels {
				product := p.product(n, rows, excess, ending)
				product.dst += n.first
				calls = append(calls, product)
			}
		}
		return calls
	}
	// Threads that keep to their rows from layer to layer have little to fetch
	// from each other, but with few rows they would wait for the weights.
	byRows := func(parts int) bool { return len(panels) < parts || len(pixels) >= 8*parts && y.Height >= parts }
	p.share(time, max(len(panels), y.Height), func(parts, part int) []call {
		if first, end := parallel.Split(len(panels), parts, part); !byRows(parts) {
			return multiply(part, panels[first:end], pixels)
		}
		top, bottom := parallel.Split(y.Height, parts, part)
		return multiply(part, panels, pixels[top*across:bottom*across])
	})
	p.dealtRows(y, byRows)
	return y
}

// abreast returns for how many adjacent pixels the filters are repeated: to fill
// a vector, or to fill two if their windows take no more words.
func (c *CodeConv) abreast(p *Program, y, x Image) int {
	const mostRepeated = 1 << 14 // weights
	n := p.lanes / c.Filters
	if p.lanes%c.Filters != 0 || y.Width < n || len(c.weights) > mostRepeated {
		return 1
	}
	if y.split == 0 && y.Width >= 2*n && len(depthOf(c.terms(x, 2*n), 4)) == len(depthOf(c.terms(x, n), 4)) {
		return 2 * n
	}
	return n
}

// terms returns the matrix that makes so many adjacent pixels from the first's window.
func (c *CodeConv) terms(x Image, abreast int) []term[int8] {
	channels, filters := c.Channels/c.Groups, c.Filters/c.Groups
	terms := make([]term[int8], 0, abreast*c.Taps()*c.Channels)
	for pixel := range abreast {
		for tap := range c.Taps() {
			offset := c.source(x, 0, pixel, tap) - c.source(x, 0, 0, 0)
			for i := range c.Channels {
				first := i / channels * filters
				terms = append(terms, term[int8]{offset + i*x.size, pixel*c.Filters + first, c.weights[(tap*channels+i%channels)*c.Filters+first:][:filters]})
			}
		}
	}
	slices.SortFunc(terms, func(a, b term[int8]) int { return cmp.Compare(a.offset, b.offset) })
	return terms
}
