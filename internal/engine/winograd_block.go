package engine

import "github.com/go-qat/qat/internal/parallel"

// A winogradBlock takes a rectangle of tiles at a time from inputs to results,
// for some panels. Between the passes they lie in planes, one for each position.
type winogradBlock struct {
	*winograd
	first, end    int // of the panels
	rows, columns int // the most tiles at a time

	down, along planes // the inputs after the transform of the columns, and then of the rows
	sums        planes // a panel's products
	gathered    planes // 24 for each panel: those after the transform back along the rows
}

// planes lie a stride apart. Each ends with room for the correction of its rows.
type planes struct{ at, stride, correction int }

func (s planes) plane(i int) int { return s.at + i*s.stride }

// newBlock returns a part's block for up to so many rows of tiles, and a layer with so many bytes of weights.
func (w *winograd) newBlock(part, rows, first, end, weights int) *winogradBlock {
	p, pixel, panel := w.p, w.x.pitch*w.word.size(), w.finishes[0].vectors*w.p.bytes()
	// Blocks fit the first-level cache, unless weights take long to fetch again.
	tiles := max((24<<10)/(6*w.across*(panel+pixel)), 16/w.axes)
	if weights > 2*bandBytes {
		tiles = max(tiles, 64/w.across)
	}
	across := ceilDiv(w.y.Width, w.across)
	b := &winogradBlock{winograd: w, first: first, end: end, columns: roundUp(ceilDiv(across, ceilDiv(across, tiles)), w.unroll)}
	b.rows = ceilDiv(rows, ceilDiv(rows, max(tiles/b.columns, 1)))
	tiles = b.rows * b.columns

	size := 0
	take := func(n, bytes int) planes {
		// The odd line absorbs overruns, and spreads the planes over the cache.
		s := planes{at: size, correction: roundUp(bytes, p.widest()*parallel.CacheLine) + parallel.CacheLine}
		s.stride = s.correction + roundUp(correctionBytes(tiles), 2*parallel.CacheLine)
		size += n * s.stride
		return s
	}
	b.down, b.sums = take(6, b.rows*(b.columns*w.across+2)*pixel), take(6, tiles*panel)
	if w.axes == 2 {
		b.along, b.gathered = take(6, tiles*pixel), take(24*(end-first), tiles*panel)
	}
	at := p.scratch(part, size)
	for _, s := range []*planes{&b.down, &b.along, &b.sums, &b.gathered} {
		s.at += at
	}
	return b
}

// sweep returns the calls for the rows of tiles from top to bottom.
func (b *winogradBlock) sweep(top, bottom int) (calls []call) {
	across := ceilDiv(b.y.Width, b.across)
	for row := top; row < bottom; row += b.rows {
		for column := 0; column < across; column += b.columns {
			calls = append(calls, b.calls(row, column, min(b.rows, bottom-row), min(b.columns, across-column))...)
		}
	}
	return calls
}

// calls returns those for so many rows and columns of tiles, from top and left.
func (b *winogradBlock) calls(top, left, rows, columns int) (calls []call) {
	p, size := b.p, b.word.size()
	pixel, width := b.x.pitch*size, columns*b.across+2
	spread := func(r microkernel, at []address, stride int, to planes) {
		c := p.call(r, at, 2, 1)
		c.srcStride, c.dstStride, c.lift = stride, to.stride, repeated(b.lift())
		calls = append(calls, c)
	}
	// corners pairs each tile's first pixel in a plane of down with its place among the tiles.
	corners := func(plane, dst, pitch int) []address {
		return addresses(0, rows, columns, func(i, j int) address {
			return address{src: b.down.plane(plane) + (i*width+j*b.across)*pixel, dst: dst + (i*columns+j)*pitch}
		})
	}
	correction := func(q *pairing, at []address, from planes) {
		for _, c := range q.correction(p, at, from.at+from.correction) {
			c.again, c.step.src, c.step.dst = 5, from.stride, from.stride
			calls = append(calls, c)
		}
	}
	multiply := func(n panel, at []address, from planes) {
		c := p.product(n, at, from.at+from.correction, epilogue{})
		c.again, c.step.src, c.step.dst, c.step.constants = 5, from.stride, b.sums.stride, n.size
		calls = append(calls, c)
	}

	lines := addresses(0, rows, 1, func(i, _ int) address {
		return address{src: b.x.tap(b.Window, 4*(top+i), left*b.across, 0), dst: b.down.at + i*width*pixel}
	})
	spread([]microkernel{p.winogradIn8To8, p.winogradIn8To16}[size-1], cover(runs(lines, width*b.x.pitch, address{src: 1, dst: size}), p.bytes()/size), b.x.stride, b.down)
	if b.axes == 1 {
		correction(b.pairings[0], corners(0, 0, 0), b.down)
		for k, n := range b.products[0][b.first:b.end] {
			multiply(n, corners(0, b.sums.at, n.vectors*p.bytes()), b.down)
			calls = append(calls, b.finish(b.finishes[b.first+k], b.sums, top, left, rows, columns))
		}
		return calls
	}

	for i, panels := range b.products {
		spread(p.winogradIn16To16, cover(runs(corners(i, b.along.at, pixel), pixel, address{src: 1, dst: 1}), p.bytes()), pixel, b.along)
		inputs := func(pitch int) []address {
			return addresses(0, rows*columns, 1, func(t, _ int) address { return address{src: b.along.at + t*pixel, dst: b.sums.at + t*pitch} })
		}
		correction(b.pairings[i], inputs(0), b.along)
		for k, n := range panels[b.first:b.end] {
			bytes := n.vectors * p.bytes()
			multiply(n, inputs(bytes), b.along)
			step := p.widest() * p.bytes()
			back := p.call(p.winogradOut[p.widest()-1], addresses(0, ceilDiv(rows*columns*bytes, step), 4, func(t, x int) address {
				return address{src: b.sums.at + t*step, dst: b.gathered.plane(24*k+4*i+x) + t*step}
			}), 2, 4)
			back.srcStride = b.sums.stride
			calls = append(calls, back)
		}
	}
	for k, n := range b.finishes[b.first:b.end] {
		calls = append(calls, b.finish(n, planes{at: b.gathered.plane(24 * k), stride: b.gathered.stride}, top, left, rows, columns))
	}
	return calls
}

// finish returns the call that transforms a panel back down the columns, and
// stores its codes. Rows below the image are stored on its last one, before it.
func (b *winogradBlock) finish(n panel, from planes, top, left, rows, columns int) call {
	p := b.p
	var at []address
	for t := 0; t < rows*columns; t += b.unroll {
		y, x := 4*(top+t/columns), b.across*(left+t%columns)
		for j := range min(b.across, b.y.Width-x) {
			for i := range 4 {
				at = append(at, address{src: from.plane(j) + t*n.vectors*p.bytes(), dst: b.y.offset(min(y+i, b.y.Height-1), x+j) + n.first})
			}
		}
	}
	c := p.call(p.winogradOut[b.unroll*n.vectors-1], at, 2, 4)
	c.constants, c.srcStride, c.epilogue = n.constants, b.across*from.stride, b.rescale.epilogue(b.y)
	c.flags |= uint32(flagUnrolled*flag(b.unroll > 1) | flagDivide*flag(b.divides))
	c.inverse = 1
	for range b.axes {
		c.inverse, c.shift = c.inverse*inverseOf3, c.shift+3
	}
	return c
}
