package engine

import (
	"cmp"

	"github.com/go-qat/qat/internal/parallel"
)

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
	if word == int16Word {
		slides = slides && c.Size[1] == 3 && c.weightRange.within(interval{-127, 127})
	}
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
		for j := range p.bytes() {
			column, filter := lanewiseColumn(p.lanes, x.Wide, j), (channel+j)%x.perPixel()
			if filter >= c.Channels {
				continue
			}
			c.requantizer.setColumn(constants[at:][:header], column, filter, c.start(filter, x))
			if slides && word == int16Word {
				c.packFactored(p, constants[at+header:], column, filter)
			} else {
				c.packTaps(p, word, constants[at+header:], column, filter, taps)
			}
		}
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

// packTaps puts a filter in a column of weights, which have four vectors for each word of taps.
func (c *Conv) packTaps(p *Pipeline, word wordType, weights []byte, column, filter int, taps []int) {
	n := word.elements()
	for i, tap := range taps {
		if tap >= 0 {
			p.setWeight(weights[i/n*4*p.bytes():], word, column, i%n, int16(c.weights[tap*c.Filters+filter]))
		}
	}
}

// packFactored is packTaps for a 3×3 filter. Each row has four vectors of bytes, and four of factors.
func (c *Conv) packFactored(p *Pipeline, weights []byte, column, filter int) {
	for y := range 3 {
		taps, vectors := c.weights[3*y*c.Filters+filter:], weights[8*y*p.bytes():]
		row := factorRow(int16(taps[0]), int16(taps[c.Filters]), int16(taps[2*c.Filters]))
		for i, weight := range row.bytes {
			p.setWeight(vectors, narrowWord, column, i, weight)
		}
		for i, factor := range [2]int16{row.factor, 1} {
			p.setWeight(vectors[4*p.bytes():], int16Word, column, i, factor)
		}
	}
}

// A factoredRow is three weights in a form whose products of bytes cannot overflow 16 bits,
// so that AVX2 need not widen the inputs. With the bytes a, b, c and d:
//
//	w₀x₀ + w₁x₁ + w₂x₂ = factor × (a·x₀ + b·x₁) + (c·x₂ + d·x₁).
//
// In the first pair a is at most 1 in magnitude, and in the second c and d have opposite signs.
type factoredRow struct {
	factor int16
	bytes  [4]int16
}

// factorRow takes weights from −127 to 127.
func factorRow(w0, w1, w2 int16) factoredRow {
	factor := max(w0, -w0, 1)
	b, rest := w1/factor, w1%factor
	if rest*w2 > 0 {
		b += int16(cmp.Compare(rest, 0))
	}
	return factoredRow{factor, [4]int16{w0 / factor, b, w2, w1 - b*factor}}
}
