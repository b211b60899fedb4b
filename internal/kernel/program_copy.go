package kernel

import "slices"

// input returns x as the word's elements, in a frame that is as good as f, and
// a function to call when it has been read. It copies x only if it must.
func (p *Program) input(x Image, f Frame, w Word) (Image, func()) {
	lo, hi := x.span()
	least := int32(0)
	if w == Int8 {
		least = -128
	}
	if x.has(f) && x.size == w.size() && lo+x.lift >= least && hi+x.lift <= least+255 {
		return x, func() {}
	}
	return p.staged(x, f, x.pitch, w.size())
}

// staged returns a copy of x that is arranged anew, and a function that releases it.
func (p *Program) staged(x Image, f Frame, elements, size int) (Image, func()) {
	y := x
	y.Frame = f
	y = p.place(y.arranged(elements, size))
	p.copyImage(y, x)
	return y, func() { p.Release(y) }
}

// output returns the image to write in place of y, for an op that stores so
// many bytes of each pixel.
func (p *Program) output(y Image, pitch int) Image {
	if y.placed && (y.pitch == pitch || y.Height*y.Width == 1) {
		return y
	}
	return p.place(y.arranged(pitch, 1))
}

// flatOutput is output for an op that stores whole vectors along each row.
func (p *Program) flatOutput(y Image, pitch int) Image {
	y.split = 0
	switch long := y.Width*pitch >= p.bytes(); {
	case y.placed && y.pitch == pitch && (long || y.Height == 1):
		return y
	case long:
		return p.place(y.arranged(pitch, 1))
	}
	// Short rows are overrun, so they can have no border.
	y.Frame = Frame{}
	y = y.arranged(pitch, 1)
	y.stride = p.bytes()
	return p.place(y)
}

// copyImage appends a step that copies an image of bytes to another arrangement.
func (p *Program) copyImage(y, x Image) {
	n := x.Channels
	if y.pitch == x.pitch*y.size {
		n = x.pitch
	}
	p.share(x.Height, p.parts(x.Height, 4*y.bytes()/p.bytes()), func(top, bottom int) []call {
		all := runs(spots(top, bottom, x.Width, func(i, j int) spot { return spot{src: x.offset(i, j), dst: y.offset(i, j)} }), n, spot{src: 1, dst: y.size})
		shortest := slices.MinFunc(all, func(a, b run) int { return a.n - b.n }).n
		routines := p.copy[:]
		if y.size == 2 {
			routines = []routine{p.widen}
		}
		width := p.bytes() / y.size
		for ; len(routines) > 0 && width > shortest; width /= 2 {
			routines = routines[1:]
		}
		if len(routines) == 0 {
			routines, width = []routine{plainCopy(shortest, y.size)}, shortest
		}
		c := p.call(routines[0], cover(all, width), 2, 1)
		c.lift = repeated(y.lift - x.lift)
		return []call{c}
	})
}

// MaxSumFactor bounds the magnitude of A and B in a [CodeSum] that is a [CodeOp].
const MaxSumFactor = 1 << 22

// Frame implements [CodeOp].
func (*CodeSum) Frame() Frame { return Frame{} }

// emit adds two images of one shape.
func (c *CodeSum) emit(p *Program, y Image, operands []Image) Image {
	x, factors := [2]Image(operands), [2]int32{c.A, c.B}
	for i, m := range x {
		if pitch := max(x[0].pitch, x[1].pitch); m.pitch != pitch {
			var release func()
			x[i], release = p.staged(m, Frame{}, pitch, 1)
			defer release()
		}
	}
	if x[0].at > x[1].at { // a routine cannot reach back from its source
		slices.Reverse(x[:])
		slices.Reverse(factors[:])
	}
	y = p.flatOutput(y, x[0].pitch)

	constants := p.constants(5 * p.bytes())
	vector := func(i int) []byte { return constants[i*p.bytes():][:p.bytes()] }
	Fill(View[int32](vector(0)), c.Offset-128*(c.A+c.B))
	for i, factor := range factors {
		for lane := range p.lanes {
			p.setWeight(vector(1), Int16, lane, i, int16(factor&127))
			p.setWeight(vector(2), Int16, lane, i, int16(factor>>7))
		}
		Fill(vector(3+i), byte(128-x[i].lift))
	}
	p.share(y.Height, p.parts(y.Height, 16*y.bytes()/p.bytes()), func(top, bottom int) []call {
		pixels := spots(top, bottom, y.Width, func(i, j int) spot { return spot{x[0].offset(i, j), y.offset(i, j), x[1].offset(i, j) - x[1].at} })
		sum := p.call(p.add, cover(runs(pixels, y.pitch, spot{1, 1, 1}), p.bytes()), 3, 1)
		sum.constants, sum.srcStride, sum.ending = constants, x[1].at-sum.src, saturate(0, c.Limits[0], c.Limits[1], y)
		sum.shift = c.Shift
		return []call{sum}
	})
	return y
}
