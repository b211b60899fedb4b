package kernel

import "slices"

// emitDepthwise takes each row of an image as one run of bytes, whatever the
// number of channels, and has weights for each channel that a vector starts at.
func (c *CodeConv) emitDepthwise(p *Program, y, x Image) Image {
	f := c.Frame()
	if x.split == 0 && x.pitch >= p.bytes() {
		f.split = 0 // a pixel at a time is faster than a copy
	}
	bytes := Uint8
	if p.word == Int8 {
		bytes = Int8
	}
	x, release := p.input(x, f, bytes)
	defer release()
	y = p.flatOutput(y, x.pitch)

	kernels := p.words[p.word]
	slides := kernels.slide[0] != nil && c.Size[0] == 3 && c.Size[1] <= 3 && c.Dilation[0] == 1 && c.Stride[0] <= len(kernels.slide)
	taps := c.tapOrder(p.word, slides)
	var depth []int32
	for _, tap := range taps {
		depth = append(depth, int32(c.source(x, 0, 0, max(tap, 0))-c.source(x, 0, 0, 0)))
	}
	if slides {
		depth = depth[:3]
	}
	least := slices.Min(depth)
	for i := range depth {
		depth[i] -= least
	}

	first := spots(0, 1, y.Width, func(_, j int) spot { return spot{src: c.source(x, 0, j, 0) + int(least), dst: y.offset(0, j)} })
	strips := cover(runs(first, y.pitch, spot{src: 1, dst: 1}), p.bytes())
	header := c.requantizer.headerRows() * 4 * p.bytes()
	block, starts := header+len(taps)/p.word.elements()*4*p.bytes(), map[int]int{}
	for i, s := range strips {
		channel := (s.dst - first[0].dst) % y.pitch
		if _, ok := starts[channel]; !ok {
			starts[channel] = len(starts) * block
		}
		strips[i].third = starts[channel]
	}
	constants := p.constants(len(starts) * block)
	for channel, at := range starts {
		c.packLanewise(p, constants[at:][:header], constants[at+header:], x, channel, taps)
	}

	down := func(top, bottom int) []spot {
		return spots(top, bottom, len(strips), func(i, j int) spot {
			return run{spot: strips[j], unit: spot{src: c.Stride[0] * x.stride, dst: y.stride}}.element(i)
		})
	}
	band := max(tune("DWB", 16<<10)/(c.Stride[0]*x.stride+y.stride), tune("DWR", 8))
	p.share(y.Height, p.parts(y.Height, y.Height*len(strips)*(len(taps)+6)), func(top, bottom int) (calls []call) {
		if !slides {
			calls = append(calls, p.call(kernels.lanewise, down(top, bottom), 3, 1))
		}
		for i, bands := 0, ceilDiv(bottom-top, band); slides && i < bands; i++ {
			from, to := Split(bottom-top, bands, i)
			calls = append(calls, p.call(kernels.slide[c.Stride[0]-1], down(top+from, top+from+1), 3, 1))
			calls[i].count, calls[i].srcStride, calls[i].dstStride = to-from, x.stride, y.stride
		}
		for i := range calls {
			k := &calls[i]
			k.constants, k.header, k.depth, k.ending = constants, header, p.table(depth), c.requantizer.ending(p.codeKernels, y)
		}
		return calls
	})
	return y
}

// tapOrder returns the tap in each element of the words, or -1 for none. To
// slide, each row of the window has a word.
func (c *CodeConv) tapOrder(w Word, slides bool) (taps []int) {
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
func (c *CodeConv) packLanewise(p *Program, header, weights []byte, x Image, first int, taps []int) {
	for column := range p.bytes() {
		channel := (first + p.interleaved(column)) % x.pitch
		if channel >= c.Channels {
			continue
		}
		c.requantizer.setColumn(header, column, channel, c.start(channel, x))
		for i, tap := range taps {
			if n := p.word.elements(); tap >= 0 {
				p.setWeight(weights[i/n*4*p.bytes():], p.word, column, i%n, int16(c.weights[tap*c.Filters+channel]))
			}
		}
	}
}
