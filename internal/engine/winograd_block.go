package engine

import "github.com/go-qat/qat/internal/parallel"

// A winogradBlock takes a rectangle of patches at a time from inputs to results,
// for some panels. Between the passes they lie in planes, one for each position.
type winogradBlock struct {
	*winograd
	first, end    int // of the panels
	rows, columns int // the most patches at a time

	down, along planes // the inputs after the transform of the columns, and then of the rows
	sums        planes // a panel's products
	gathered    planes // 24 for each panel: those after the transform back along the rows
}

// planes lie a stride apart. Each ends with room for the correction of its rows.
type planes struct{ at, stride, correction int }

func (s planes) plane(i int) int { return s.at + i*s.stride }

// newBlock returns a part's block, for up to that many rows of patches and for the
// panels from first up to end. weights is the bytes of the layer's.
func (w *winograd) newBlock(part, rows, first, end, weights int) *winogradBlock {
	p, pixel, panel := w.p, w.x.pitch*w.word.size(), w.finishes[0].vectors*w.p.bytes()
	// Blocks fit the first-level cache, unless that leaves too few patches to repay fetching the weights.
	patches := max((24<<10)/(6*w.across*(panel+pixel)), 16*w.axes)
	if weights > 2*bandBytes {
		patches = max(patches, 64/w.across)
	}
	across := ceilDiv(w.y.Width, w.across)
	b := &winogradBlock{winograd: w, first: first, end: end}
	b.columns = roundUp(ceilDiv(across, ceilDiv(across, patches)), w.unroll)
	b.rows = ceilDiv(rows, ceilDiv(rows, max(patches/b.columns, 1)))
	patches = b.rows * b.columns

	size := 0
	take := func(n, bytes int) planes {
		// The odd line absorbs overruns, and spreads the planes over the cache.
		s := planes{at: size, correction: roundUp(bytes, p.widest()*parallel.CacheLine) + parallel.CacheLine}
		s.stride = s.correction + roundUp(correctionBytes(patches), 2*parallel.CacheLine)
		size += n * s.stride
		return s
	}
	b.down, b.sums = take(6, b.rows*(b.columns*w.across+2)*pixel), take(6, patches*panel)
	if w.axes == 2 {
		b.along, b.gathered = take(6, patches*pixel), take(24*(end-first), patches*panel)
	}
	at := p.scratch(part, size)
	for _, s := range []*planes{&b.down, &b.along, &b.sums, &b.gathered} {
		s.at += at
	}
	return b
}

// allCalls returns the calls for the rows of patches from top to bottom.
func (b *winogradBlock) allCalls(top, bottom int) (calls []call) {
	across := ceilDiv(b.y.Width, b.across)
	for row := top; row < bottom; row += b.rows {
		for column := 0; column < across; column += b.columns {
			calls = append(calls, b.calls(row, column, min(b.rows, bottom-row), min(b.columns, across-column))...)
		}
	}
	return calls
}

// calls returns those for one rectangle of patches.
func (b *winogradBlock) calls(top, left, rows, columns int) (calls []call) {
	p, size := b.p, b.word.size()
	pixel, width := b.x.pitch*size, columns*b.across+2
	transform := func(r microkernel, all []run, elements, stride int, to planes) {
		c := p.call(r, cover(all, elements), 2, 1)
		c.srcStride, c.dstStride, c.lift = stride, to.stride, repeated(b.lift())
		calls = append(calls, c)
	}
	// corners pairs each patch's first pixel in a plane of down with its place among the patches.
	corners := func(plane, dst, pitch int) []address {
		return addresses(0, rows, columns, func(i, j int) address {
			return address{src: b.down.plane(plane) + (i*width+j*b.across)*pixel, dst: dst + (i*columns+j)*pitch}
		})
	}
	correction := func(q *pairing, at []address, from planes) {
		for _, c := range q.correction(p, at, from.at+from.correction) {
			c.repeats, c.advance.src, c.advance.dst = 5, from.stride, from.stride
			calls = append(calls, c)
		}
	}
	multiply := func(pn panel, at []address, from planes) {
		c := p.product(pn, at, from.at+from.correction, epilogue{})
		c.repeats, c.advance.src, c.advance.dst, c.advance.constants = 5, from.stride, b.sums.stride, pn.size
		calls = append(calls, c)
	}

	lines := addresses(0, rows, 1, func(i, _ int) address {
		return address{src: b.x.tap(b.Window, 4*(top+i), left*b.across, 0), dst: b.down.at + i*width*pixel}
	})
	down := []microkernel{p.winogradIn8To8, p.winogradIn8To16}[size-1]
	transform(down, runs(lines, width*b.x.pitch, address{src: 1, dst: size}), p.bytes()/size, b.x.stride, b.down)
	if b.axes == 1 {
		correction(b.pairings[0], corners(0, 0, 0), b.down)
		for k, pn := range b.products[0][b.first:b.end] {
			multiply(pn, corners(0, b.sums.at, pn.vectors*p.bytes()), b.down)
			calls = append(calls, b.finish(b.finishes[b.first+k], b.sums, top, left, rows, columns))
		}
		return calls
	}

	inputs := func(pitch int) []address {
		return addresses(0, rows*columns, 1, func(t, _ int) address {
			return address{src: b.along.at + t*pixel, dst: b.sums.at + t*pitch}
		})
	}
	for i, panels := range b.products {
		pixels := runs(corners(i, b.along.at, pixel), pixel, address{src: 1, dst: 1})
		transform(p.winogradIn16To16, pixels, p.bytes(), pixel, b.along)
		correction(b.pairings[i], inputs(0), b.along)
		for k, pn := range panels[b.first:b.end] {
			bytes := pn.vectors * p.bytes()
			multiply(pn, inputs(bytes), b.along)
			calls = append(calls, b.gather(rows*columns*bytes, 24*k+4*i))
		}
	}
	for k, pn := range b.finishes[b.first:b.end] {
		from := planes{at: b.gathered.plane(24 * k), stride: b.gathered.stride}
		calls = append(calls, b.finish(pn, from, top, left, rows, columns))
	}
	return calls
}

// gather returns the call that transforms that many bytes of the sums back along
// the rows, into four planes of gathered from the first.
func (b *winogradBlock) gather(bytes, first int) call {
	p := b.p
	width := p.widest() * p.bytes()
	at := addresses(0, ceilDiv(bytes, width), 4, func(t, x int) address {
		return address{src: b.sums.at + t*width, dst: b.gathered.plane(first+x) + t*width}
	})
	c := p.call(p.winogradOut[p.widest()-1], at, 2, 4)
	c.srcStride = b.sums.stride
	return c
}

// finish returns the call that transforms a panel back down the columns, and
// stores its codes. A row below the image is stored on the last row, which then overwrites it.
func (b *winogradBlock) finish(pn panel, from planes, top, left, rows, columns int) call {
	p := b.p
	var at []address
	for t := 0; t < rows*columns; t += b.unroll {
		y, x := 4*(top+t/columns), b.across*(left+t%columns)
		for j := range min(b.across, b.y.Width-x) {
			for i := range 4 {
				dst := b.y.offset(min(y+i, b.y.Height-1), x+j) + pn.first
				at = append(at, address{src: from.plane(j) + t*pn.vectors*p.bytes(), dst: dst})
			}
		}
	}
	c := p.call(p.winogradOut[b.unroll*pn.vectors-1], at, 2, 4)
	c.constants, c.srcStride, c.epilogue = pn.constants, b.across*from.stride, b.rescale.epilogue(b.y)
	c.flags |= uint32(flagInOrder*flag(b.unroll > 1) | flagDivide*flag(b.divides))
	c.inverse = 1
	for range b.axes {
		c.inverse, c.shift = c.inverse*inverseOf3, c.shift+3
	}
	return c
}
