package engine

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// A MaxPool is the [Op] that takes the largest code in each window, padding
// left out, and saturates it.
type MaxPool kernel.Geometry

// Frame implements [Op].
func (c MaxPool) Frame() Frame { return flatFrame(kernel.Geometry(c)) }

func (c MaxPool) emit(p *Pipeline, y Image, operands []Image) Image {
	g, x := kernel.Geometry(c), operands[0]
	least, f := min(x.Min, y.Min), flatFrameFor(g, x)
	if g.Pad != [2][2]int{} && x.Zero != least || !x.has(f) {
		// A border of the least code never wins.
		var release func()
		x.Zero = least
		x, release = p.copied(x, f, x.perPixel(), x.size)
		defer release()
	}
	y = p.flatOutput(y, x.perPixel())
	walk, constants := newFlatWalk(g, p, y, x, shapes.Ramp(g.Taps(), 1)), p.constants(2*p.bytes())
	shapes.Fill(constants, byte(-least-x.lift))
	shapes.Fill(constants[p.bytes():], byte(y.Min-least))
	run, epilogue := p.largest, saturate(least, least, y.Max, y)
	if y.Wide {
		run, epilogue = p.largestWide, saturate(0, y.Min, y.Max, y)
	}
	p.addRowDispatch(y.Height*len(walk.strips)*2*g.Taps(), y, func(top, bottom int) []call {
		largest := p.call(run, walk.rows(top, bottom), 2, 1)
		largest.constants, largest.depth, largest.epilogue = constants, walk.depth, epilogue
		return []call{largest}
	})
	return y
}
