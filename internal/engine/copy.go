package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// input returns x as the word's elements, in a frame that is as good as f, and
// a function to call when it has been read. It copies x only if it must.
func (p *Pipeline) input(x Image, f Frame, w wordType) (Image, func()) {
	if x.has(f) && x.size == w.size() && (x.Wide || x.elements().within(w.bytes().limits())) {
		return x, func() {}
	}
	return p.copied(x, f, x.perPixel(), w.size())
}

// copied returns a copy of x that is arranged anew, and a function that releases it.
func (p *Pipeline) copied(x Image, f Frame, elements, size int) (Image, func()) {
	y := x
	y.Frame, y.dependencies = f, dependencies{}
	y = p.place(y.arranged(elements, size))
	p.copyImage(y, x)
	y.made = len(p.dispatches)
	return y, func() { p.Release(y) }
}

// output returns the image to write in place of y, for an op that stores that many
// elements of each pixel. That is y itself if it has memory and is arranged so.
func (p *Pipeline) output(y Image, elements int) Image {
	if y.placed && (y.perPixel() == elements || y.Height*y.Width == 1) {
		return y
	}
	return p.place(y.arranged(elements, y.codeSize()))
}

// flatOutput is output for an op that goes along each row in strips, of as many codes as a vector has bytes.
func (p *Pipeline) flatOutput(y Image, elements int) Image {
	y.split = 0
	long, strip := y.Width*elements >= p.bytes(), p.bytes()*y.codeSize()
	switch {
	case y.placed && y.perPixel() == elements && (long || y.Height == 1 && y.bytes() > strip-parallel.CacheLine):
		return y
	case long:
		return p.place(y.arranged(elements, y.codeSize()))
	}
	// Short rows are overrun, so they can have no border.
	y.Frame = Frame{}
	y = y.arranged(elements, y.codeSize())
	y.stride = strip
	return p.place(y)
}

// copyImage appends a dispatch that copies an image to another arrangement.
func (p *Pipeline) copyImage(y, x Image) {
	y, x = y.asBytes(), x.asBytes()
	n := x.Channels
	if y.pitch == x.pitch*y.size {
		n = x.pitch
	}
	p.addRowDispatch(4*y.bytes()/p.bytes(), y, func(top, bottom int) []call {
		pixels := addresses(top, bottom, x.Width, func(i, j int) address {
			return address{src: x.offset(i, j), dst: y.offset(i, j)}
		})
		all := runs(pixels, n, address{src: 1, dst: y.size})
		shortest := slices.MinFunc(all, func(a, b run) int { return a.n - b.n }).n
		microkernels, width := p.copy, p.bytes()
		if y.size == 2 {
			microkernels = p.widen
		}
		for ; len(microkernels) > 1 && width > shortest; width /= 2 {
			microkernels = microkernels[1:]
		}
		// A run that is shorter than any microkernel is overrun. That is harmless where a
		// later run overwrites the excess, but not in a frame or past this part's rows.
		vectored := len(all)
		harms := func(r run) bool { return y.Frame != Frame{} || r.dst+width*y.size > y.offset(bottom, 0) }
		for width > shortest && vectored > 0 && harms(all[vectored-1]) {
			vectored--
		}
		var calls []call
		if vectored > 0 {
			calls = append(calls, p.call(microkernels[0], cover(all[:vectored], width), 2, 1))
		}
		if vectored < len(all) {
			calls = append(calls, p.call(plainCopy(shortest, y.size), cover(all[vectored:], shortest), 2, 1))
		}
		for i := range calls {
			calls[i].lift = repeated(y.lift - x.lift)
		}
		return calls
	})
}
