package engine

import "github.com/go-qat/qat/internal/parallel"

// emitDepthwise convolves each row as one run of bytes. A vector of that run may
// start at any channel, so there is a block of constants for each one that occurs.
func (c *Conv) emitDepthwise(p *Pipeline, y, x Image) Image {
	word := p.wordFor(x, c.weightRange, max(ceilDiv(c.Taps(), 4), 3))
	kernels, stored := p.words[word], word.bytes()
	if x.Wide {
		kernels, stored = wordKernels{lanewise: p.lanewiseWide}, word
	}
	x, release := p.input(x, flatFrameFor(c.Geometry, x), stored)
	defer release()
	y = p.flatOutput(y, x.perPixel())

	threeRows := c.Size[0] == 3 && c.Size[1] <= 3 && c.Dilation[0] == 1
	slides := threeRows && kernels.slide[0] != nil && c.Stride[0] <= len(kernels.slide)
	taps := c.tapOrder(word, slides)
	read := taps
	if slides {
		read = taps[:3]
	}
	walk := newFlatWalk(c.Geometry, p, y, x, read)
	strips := walk.strips
	header := c.requantizer.headerRows() * 4 * p.bytes()
	block, starts := header+len(taps)/word.elements()*4*p.bytes(), map[int]int{}
	for i, s := range strips {
		channel := (s.dst - y.offset(0, 0)) % y.pitch / y.size
		if _, ok := starts[channel]; !ok {
			starts[channel] = len(starts) * block
		}
		strips[i].third = starts[channel]
	}
	constants := p.constants(len(starts) * block)
	for channel, at := range starts {
		c.packLanewise(p, word, constants[at:][:header], constants[at+header:], x, channel, taps)
	}

	p.addRowDispatch(y.Height*len(strips)*2*(len(taps)+2), y, func(top, bottom int) (calls []call) {
		// A band is short enough that the next strip finds its lines in the cache. With
		// several threads it is shorter, or a core would prefetch rows that another is writing.
		band := 64
		if bottom-top < y.Height {
			band = 4
		}
		if !slides {
			calls = append(calls, p.call(kernels.lanewise, walk.rows(top, bottom), 3, 1))
		}
		for i, bands := 0, ceilDiv(bottom-top, band); slides && i < bands; i++ {
			from, to := parallel.Split(bottom-top, bands, i)
			calls = append(calls, p.call(kernels.slide[c.Stride[0]-1], walk.rows(top+from, top+from+1), 3, 1))
			calls[i].count, calls[i].srcStride, calls[i].dstStride = to-from, x.stride, y.stride
		}
		for i := range calls {
			k := &calls[i]
			k.constants, k.header, k.depth, k.epilogue = constants, header, walk.depth, c.requantizer.epilogue(y)
			k.orders = &pairOrders[p.lanes][0]
		}
		return calls
	})
	return y
}

// tapOrder returns the tap in each element of the words, or -1 for none. To
// slide, each row of the window has a word.
func (c *Conv) tapOrder(w wordType, slides bool) (taps []int) {
	together := c.Taps()
	if slides {
		together = c.Size[1]
	}
	for tap := range c.Taps() {
		taps = append(taps, tap)
		for (tap+1)%together == 0 && len(taps)%w.elements() != 0 {
			taps = append(taps, -1)
		}
	}
	return taps
}

// packLanewise fills the constants for a vector that starts at a channel of x.
func (c *Conv) packLanewise(p *Pipeline, word wordType, header, weights []byte, x Image, first int, taps []int) {
	n := word.elements()
	for j := range p.bytes() {
		column, channel := lanewiseColumn(p.lanes, x.Wide, j), (first+j)%x.perPixel()
		if channel >= c.Channels {
			continue
		}
		c.requantizer.setColumn(header, column, channel, c.start(channel, x))
		for i, tap := range taps {
			if tap >= 0 {
				weight := int16(c.weights[tap*c.Filters+channel])
				p.setWeight(weights[i/n*4*p.bytes():], word, column, i%n, weight)
			}
		}
	}
}
