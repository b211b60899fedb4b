package engine

import "slices"

// operands are the images of an op that takes the same element of each, with its result.
type operands struct {
	y       Image
	x       [2]Image // which are the same, if there is only one
	release func()
}

// newOperands gives one or two images the same pitch, and their result its memory.
func (p *Pipeline) newOperands(y Image, images []Image) operands {
	o := operands{x: [2]Image{images[0], images[len(images)-1]}, release: func() {}}
	elements := max(o.x[0].perPixel(), o.x[1].perPixel())
	for i, m := range o.x {
		if m.perPixel() != elements {
			o.x[i], o.release = p.copied(m, Frame{}, elements, m.size)
		}
	}
	// In a shorter row, a vector would reach into the next.
	y.dependencies = p.dependenciesOf(y.Width*elements >= p.bytes(), o.x[:]...)
	o.y = p.flatOutput(y, elements)
	return o
}

// dispatch appends the calls of a microkernel that takes that much time for as many
// codes as a vector has bytes, and returns the result. prepare completes each call.
func (o operands) dispatch(p *Pipeline, microkernel microkernel, time int, prepare func(c *call)) Image {
	defer o.release()
	x, y := o.x, o.y
	p.addRowDispatch(time*y.bytes()/y.size/p.bytes(), y, func(top, bottom int) []call {
		pixels := addresses(top, bottom, y.Width, func(i, j int) address {
			return address{x[0].offset(i, j), y.offset(i, j), x[1].offset(i, j) - x[1].at}
		})
		all := runs(pixels, y.perPixel(), address{x[0].size, y.size, x[1].size})
		// Each address stands for as many vectors as divide every run, up to 16.
		length := 16 * p.bytes()
		for length > p.bytes() && slices.ContainsFunc(all, func(r run) bool { return r.n%length != 0 }) {
			length /= 2
		}
		c := p.call(microkernel, cover(all, length), 3, 1)
		c.srcStride, c.dstStride = x[1].at-c.src, length
		prepare(&c)
		return []call{c}
	})
	return y
}

// A Broadcast is an [Op] that stretches operands to the shape of the result, for an op that goes element by element.
type Broadcast struct {
	Op
	// Stretches has a move for each operand, or nil for one that has the shape.
	// It makes either the whole image, or one row that stands for all.
	Stretches [2]Move
}

func (b Broadcast) emit(p *Pipeline, y Image, x []Image) Image {
	x, elements := slices.Clone(x), y.Channels
	for i, m := range x {
		if b.Stretches[i] == nil {
			elements = m.perPixel()
		}
	}
	for i, move := range b.Stretches {
		if move == nil {
			continue
		}
		rows := move.Len() / y.Width / y.Channels
		m := Image{Height: rows, Width: y.Width, Channels: y.Channels, Zero: x[i].Zero, Wide: x[i].Wide}
		x[i] = move.into(p, m, elements, x[i:i+1])
		defer p.Release(x[i])
		if rows < y.Height {
			x[i].Height, x[i].stride = y.Height, 0
		}
	}
	return b.Op.emit(p, y, x)
}
