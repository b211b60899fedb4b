package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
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

// flatFrameFor is flatFrame for an image that exists, and would have to be copied.
func flatFrameFor(g kernel.Geometry, x Image) Frame {
	if x.split == 0 && x.perPixel() >= active().bytes() {
		return Frame{pad: g.Pad} // a pixel at a time is faster than a copy
	}
	return flatFrame(g)
}

// newFlatWalk returns the walk that reads the given taps. A negative one has no weight, and reads tap 0.
func newFlatWalk(g kernel.Geometry, p *Pipeline, y, x Image, taps []int) flatWalk {
	var depth []int32
	for _, tap := range taps {
		depth = append(depth, int32(x.tap(g.Window, 0, 0, max(tap, 0))-x.tap(g.Window, 0, 0, 0)))
	}
	least := slices.Min(depth)
	for i := range depth {
		depth[i] -= least
	}
	firstRow := addresses(0, 1, y.Width, func(_, j int) address {
		return address{src: x.tap(g.Window, 0, j, 0) + int(least), dst: y.offset(0, j)}
	})
	return flatWalk{
		strips: cover(runs(firstRow, y.perPixel(), address{src: x.size, dst: y.size}), p.bytes()),
		down:   address{src: g.Stride[0] * x.stride, dst: y.stride},
		depth:  p.table(depth),
	}
}

// rows returns the vectors of the rows from top to bottom.
func (w flatWalk) rows(top, bottom int) []address {
	return addresses(top, bottom, len(w.strips), func(i, j int) address { return w.strips[j].plus(i, w.down) })
}
