package kernel

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// A flatWalk slides a window over each channel alone. It takes a row of the
// image as one run of bytes, whatever the number of channels.
type flatWalk struct {
	strips []spot // the vectors of the first row
	down   spot   // from each row to the next
	depth  []int32
}

// flatFrame returns the frame in which a [flatWalk] fills its vectors.
func (g Geometry) flatFrame() Frame {
	f := Frame{pad: g.Pad}
	if g.Stride[1] > 1 && g.output()[1] > 1 && g.Channels%active.codes.bytes() != 0 {
		f.split = g.Stride[1]
	}
	return f
}

// flatFrameFor is flatFrame, less what x can do without.
func (g Geometry) flatFrameFor(x Image) Frame {
	if x.split == 0 && x.pitch >= active.codes.bytes() {
		return Frame{pad: g.Pad} // a pixel at a time is faster than a copy
	}
	return g.flatFrame()
}

// flatWalk returns the walk that reads the given taps. Any will do for a negative one.
func (g Geometry) flatWalk(p *Program, y, x Image, taps []int) flatWalk {
	var depth []int32
	for _, tap := range taps {
		depth = append(depth, int32(g.source(x, 0, 0, max(tap, 0))-g.source(x, 0, 0, 0)))
	}
	least := slices.Min(depth)
	for i := range depth {
		depth[i] -= least
	}
	first := spots(0, 1, y.Width, func(_, j int) spot { return spot{src: g.source(x, 0, j, 0) + int(least), dst: y.offset(0, j)} })
	return flatWalk{cover(runs(first, y.pitch, spot{src: 1, dst: 1}), p.bytes()), spot{src: g.Stride[0] * x.stride, dst: y.stride}, p.table(depth)}
}

// rows returns the vectors of the rows from top to bottom.
func (w flatWalk) rows(top, bottom int) []spot {
	return spots(top, bottom, len(w.strips), func(i, j int) spot { return run{spot: w.strips[j], unit: w.down}.element(i) })
}

// A CodeMax is the [CodeOp] that takes the largest code in each window, padding
// left out, and saturates it.
type CodeMax Geometry

// Frame implements [CodeOp].
func (c CodeMax) Frame() Frame { return Geometry(c).flatFrame() }

func (c CodeMax) emit(p *Program, y Image, operands []Image) Image {
	g, x := Geometry(c), operands[0]
	least, f := min(x.Min, y.Min), g.flatFrameFor(x)
	if g.Pad != [2][2]int{} && x.Zero != least || !x.has(f) {
		var release func()
		x.Zero = least
		x, release = p.staged(x, f, x.pitch, 1)
		defer release()
	}
	y = p.flatOutput(y, x.pitch)
	walk, constants := g.flatWalk(p, y, x, shapes.Ramp(g.Taps(), 1)), p.constants(2*p.bytes())
	shapes.Fill(constants, byte(-least-x.lift))
	shapes.Fill(constants[p.bytes():], byte(y.Min-least))
	p.shareRows(y.Height*len(walk.strips)*2*g.Taps(), y, func(top, bottom int) []call {
		largest := p.call(p.largest, walk.rows(top, bottom), 2, 1)
		largest.constants, largest.depth, largest.ending = constants, walk.depth, saturate(least, least, y.Max, y)
		return []call{largest}
	})
	return y
}
