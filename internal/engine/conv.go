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
// [kernel.Conv.Pack] and must not change, and the sums start from bias.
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
	if c.suitsWinograd() {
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
	word := p.wordFor(x[0], c.weightRange, leastSegment)
	if x[0].Wide || y.Wide {
		return c.emitProduct(p, word, y, x[0])
	}
	if c.skipsZeros(p, word, x[0]) {
		return c.emitSparse(p, y, x[0])
	}
	var fastest *winograd
	least := p.productTime(word, c.Pixels(), c.Filters) * (ceilDiv(c.Taps()*c.Channels, word.elements()) + 2)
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

// bandBytes is the size of a band of pixels. A layer multiplies one band by all its
// panels before it goes on, so that the band stays in the second-level cache.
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
	// With any other pitch, a load of two words could reach into the next row.
	y.dependencies = p.dependenciesOf(c.Window == shapes.Point && x.pitch%8 == 0, x)
	y = p.output(y, roundUp(columns, p.lanes)/unroll)
	pixels := addresses(0, y.Height, across, func(i, j int) address {
		j = min(j*unroll, y.Width-unroll)
		return address{src: x.tap(c.Window, i, j, 0), dst: y.offset(i, j)}
	})
	slices.SortStableFunc(pixels, func(a, b address) int { return cmp.Compare(a.dst, b.dst) })

	panels, pairs, time := c.packPanels(p, word, x, unroll, len(pixels))
	band := roundUp(ceilDiv(bandBytes, x.pitch+y.pitch), 24) // a multiple of most tiles' rows
	epilogue := c.requantizer.epilogue(y)
	epilogue.flags |= uint32(flagInOrder * flag(y.Wide))
	multiply := func(part int, panels []panel, pixels []address) (calls []call) {
		correction := p.scratch(part, flag(pairs != nil)*correctionBytes(min(band, len(pixels))))
		for rows := range slices.Chunk(pixels, band) {
			calls = append(calls, pairs.correction(p, rows, correction)...)
			for _, pn := range panels {
				product := p.product(pn, rows, correction, epilogue)
				product.dst += pn.first * y.size
				calls = append(calls, product)
			}
		}
		return calls
	}
	// Threads that keep to their rows from layer to layer have little to fetch from each
	// other. But each reads all the weights, so with few rows they split the panels.
	byRows := func(parts int) bool { return len(panels) < parts || len(pixels) >= 8*parts && y.Height >= parts }
	p.addDispatch(time, max(len(panels), y.Height), func(parts, part int) []call {
		if !byRows(parts) {
			first, end := parallel.Split(len(panels), parts, part)
			return multiply(part, panels[first:end], pixels)
		}
		top, bottom := parallel.Split(y.Height, parts, part)
		return multiply(part, panels, pixels[top*across:bottom*across])
	})
	p.dropBarriers(y, byRows)
	return y
}

// packPanels packs the weights for a product with that many rows. It also returns
// their pairing, which may be nil, and the time that the product takes.
func (c *Conv) packPanels(p *Pipeline, word wordType, x Image, unroll, rows int) ([]panel, *pairing, int) {
	columns, terms := unroll*c.Filters, c.terms(x, unroll)
	var pairs *pairing
	if c.Groups == 1 && unroll == 1 {
		pairs = newPairing(p, word, terms, x.elements().plus(c.weightRange), rows, ceilDiv(columns, p.lanes))
	}
	panels, time := p.panels(columns, columns/c.Groups, rows), 0
	for i := range panels {
		pn := &panels[i]
		pn.wideInputs, pn.wideResults = x.Wide, c.requantizer.Wide
		pack(p, pn, word, c.requantizer.headerRows(), terms)
		for j := pn.first; j < min(pn.first+pn.vectors*p.lanes, columns); j++ {
			column, filter := pn.column(p.lanes, j-pn.first), j%c.Filters
			c.requantizer.setColumn(pn.constants[:pn.header], column, filter, c.start(filter, x))
		}
		pairs.arrange(p, pn)
		_, cost := fastestTile(pn.tiles, rows, pn.vectors)
		time += cost * (pn.words*len(pn.depth) + 2)
		if word == narrowWord {
			p.segment(pn, x.elements().hi)
		}
	}
	return panels, pairs, time
}

// unroll returns how many adjacent pixels one row of the product makes. A layer with few
// filters repeats them to fill a vector, or two if the wider window takes no more words.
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

// terms returns the matrix that makes unroll adjacent pixels, with offsets from the first one's window.
func (c *Conv) terms(x Image, unroll int) []term[int8] {
	channels, filters := c.Channels/c.Groups, c.Filters/c.Groups
	terms := make([]term[int8], 0, unroll*c.Taps()*c.Channels)
	for pixel := range unroll {
		for tap := range c.Taps() {
			offset := x.tap(c.Window, 0, pixel, tap) - x.tap(c.Window, 0, 0, 0)
			for i := range c.Channels {
				first := i / channels * filters
				weights := c.weights[(tap*channels+i%channels)*c.Filters+first:][:filters]
				terms = append(terms, term[int8]{offset + i*x.size, pixel*c.Filters + first, weights})
			}
		}
	}
	slices.SortFunc(terms, func(a, b term[int8]) int { return cmp.Compare(a.offset, b.offset) })
	return terms
}
