package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// A flatWalk slides a window over each channel alone. It takes a row of the
// image as one run of bytes, whatever the number of channels.
type flatWalk struct {
	strips []address // the vectors of the first row
	down   address   // from each row to the next
	depth  []int32
}

// flatFrame returns the frame in which a [flatWalk] fills its vectors.
func flatFrame(g kernel.Geometry) Frame {
	f := Frame{pad: g.Pad}
	if g.Stride[1] > 1 && g.OutputSize()[1] > 1 && g.Channels%active().bytes() != 0 {
		f.split = g.Stride[1]
	}
	return f
}

// flatFrameFor is flatFrame, less what x can do without.
func flatFrameFor(g kernel.Geometry, x Image) Frame {
	if x.split == 0 && x.pitch >= active().bytes() {
		return Frame{pad: g.Pad} // a pixel at a time is faster than a copy
	}
	return flatFrame(g)
}

// flatWalk returns the walk that reads the given taps. Any will do for a negative one.
func newFlatWalk(g kernel.Geometry, p *Pipeline, y, x Image, taps []int) flatWalk {
	var depth []int32
	for _, tap := range taps {
		depth = append(depth, int32(x.tap(g.Window, 0, 0, max(tap, 0))-x.tap(g.Window, 0, 0, 0)))
	}
	least := slices.Min(depth)
	for i := range depth {
		depth[i] -= least
	}
	first := addresses(0, 1, y.Width, func(_, j int) address {
		return address{src: x.tap(g.Window, 0, j, 0) + int(least), dst: y.offset(0, j)}
	})
	return flatWalk{cover(runs(first, y.pitch, address{src: 1, dst: 1}), p.bytes()), address{src: g.Stride[0] * x.stride, dst: y.stride}, p.table(depth)}
}

// rows returns the vectors of the rows from top to bottom.
func (w flatWalk) rows(top, bottom int) []address {
	return addresses(top, bottom, len(w.strips), func(i, j int) address { return run{address: w.strips[j], unit: w.down}.element(i) })
}

// A MaxPool is the [Op] that takes the largest code in each window, padding
// left out, and saturates it.
type MaxPool kernel.Geometry

// Frame implements [Op].
func (c MaxPool) Frame() Frame { return flatFrame(kernel.Geometry(c)) }

func (c MaxPool) emit(p *Pipeline, y Image, operands []Image) Image {
	g, x := kernel.Geometry(c), operands[0]
	least, f := min(x.Min, y.Min), flatFrameFor(g, x)
	if g.Pad != [2][2]int{} && x.Zero != least || !x.has(f) {
		var release func()
		x.Zero = least
		x, release = p.copied(x, f, x.pitch, 1)
		defer release()
	}
	y = p.flatOutput(y, x.pitch)
	walk, constants := newFlatWalk(g, p, y, x, shapes.Ramp(g.Taps(), 1)), p.constants(2*p.bytes())
	shapes.Fill(constants, byte(-least-x.lift))
	shapes.Fill(constants[p.bytes():], byte(y.Min-least))
	p.shareRows(y.Height*len(walk.strips)*2*g.Taps(), y, func(top, bottom int) []call {
		largest := p.call(p.largest, walk.rows(top, bottom), 2, 1)
		largest.constants, largest.depth, largest.epilogue = constants, walk.depth, saturate(least, least, y.Max, y)
		return []call{largest}
	})
	return y
}
