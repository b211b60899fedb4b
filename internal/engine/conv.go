package engine

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Conv is the [Op] that convolves an image.
type Conv struct {
	kernel.Geometry
	weights     []int8
	weightRange interval
	bias        []int32
	totals      []int32 // of each filter's weights
	requantizer Requantizer
}

// NewConv prepares a convolution. The weights are laid out as for
// [Conv.Pack] and must not change, and the sums start from bias.
func NewConv(g kernel.Geometry, weights []int8, bias []int32, r Requantizer) *Conv {
	c := &Conv{g, weights, rangeOf(weights), bias, make([]int32, g.Filters), r}
	for row := range slices.Chunk(weights, g.Filters) {
		for f, w := range row {
			c.totals[f] += int32(w)
		}
	}
	c.requantizer.fit(1, 1)
	return c
}

// Frame implements [Op].
func (c *Conv) Frame() Frame {
	if c.Depthwise() {
		return flatFrame(c.Geometry)
	}
	f := Frame{pad: c.Pad}
	if c.minimal() {
		for axis, n := range c.OutputSize() {
			f.pad[axis][1] += roundUp(n, 4) - n
		}
	}
	return f
}

func (c *Conv) emit(p *Pipeline, y Image, x []Image) Image {
	if c.Depthwise() {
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
func (c *Conv) start(filter int, x Image) int32 {
	return c.bias[filter] - (x.Zero+x.lift)*c.totals[filter]
}

// bandBytes is how much of its images a layer goes over for each panel in turn,
// so that they stay in the second-level cache.
const bandBytes = 256 << 10

// emitProduct multiplies each pixel's window by the matrix of weights.
func (c *Conv) emitProduct(p *Pipeline, word wordType, y, x Image) Image {
	x, release := p.input(x, Frame{pad: c.Pad}, word)
	defer release()
	unroll := c.unroll(p, y, x)
	if unroll > 1 {
		y.split = 0
	}
	columns, across := unroll*c.Filters, ceilDiv(y.Width, unroll)
	y.dependencies = p.dependenciesOf(c.Window == shapes.Point && x.pitch%8 == 0, x) // or a word could reach into the next row
	y = p.output(y, roundUp(columns, p.lanes)/unroll)
	pixels := addresses(0, y.Height, across, func(i, j int) address {
		j = min(j*unroll, y.Width-unroll)
		return address{src: x.tap(c.Window, i, j, 0), dst: y.offset(i, j)}
	})
	slices.SortStableFunc(pixels, func(a, b address) int { return cmp.Compare(a.dst, b.dst) })

	terms, time := c.terms(x, unroll), 0
	panels := p.panels(columns, columns/c.Groups, len(pixels))
	var pairs *pairing
	if c.Groups == 1 && unroll == 1 {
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
		if word == narrowWord {
			p.segment(n, x.elements().hi)
		}
	}

	band := roundUp(ceilDiv(bandBytes, x.pitch+y.pitch), 24) // whole tiles of any height
	epilogue := c.requantizer.epilogue(y)
	multiply := func(part int, panels []panel, pixels []address) (calls []call) {
		correction := p.scratch(part, flag(pairs != nil)*correctionBytes(min(band, len(pixels))))
		for rows := range slices.Chunk(pixels, band) {
			calls = append(calls, pairs.correction(p, rows, correction)...)
			for _, n := range panels {
				product := p.product(n, rows, correction, epilogue)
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

// unroll returns for how many adjacent pixels the filters are repeated: to fill
// a vector, or to fill two if their windows take no more words.
func (c *Conv) unroll(p *Pipeline, y, x Image) int {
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
func (c *Conv) terms(x Image, unroll int) []term[int8] {
	channels, filters := c.Channels/c.Groups, c.Filters/c.Groups
	terms := make([]term[int8], 0, unroll*c.Taps()*c.Channels)
	for pixel := range unroll {
		for tap := range c.Taps() {
			offset := x.tap(c.Window, 0, pixel, tap) - x.tap(c.Window, 0, 0, 0)
			for i := range c.Channels {
				first := i / channels * filters
				terms = append(terms, term[int8]{offset + i*x.size, pixel*c.Filters + first, c.weights[(tap*channels+i%channels)*c.Filters+first:][:filters]})
			}
		}
	}
	slices.SortFunc(terms, func(a, b term[int8]) int { return cmp.Compare(a.offset, b.offset) })
	return terms
}
