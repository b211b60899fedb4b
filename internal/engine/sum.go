package engine

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Sum is the [Op] that adds two images of one shape. Its sums must fit in 32
// bits with 128 << Shift to spare, and each factor must fit in 23.
type Sum struct {
	kernel.CodeSum
	// OneLess lists the pairs of codes whose result is one less than CodeSum's.
	OneLess [][2]int8
}

// Frame implements [Op].
func (*Sum) Frame() Frame { return Frame{} }

// emit adds two images of one shape.
func (c *Sum) emit(p *Pipeline, y Image, images []Image) Image {
	o := p.newOperands(y, images)
	x, y := o.x, o.y

	// These are laid out as plainAdd describes.
	constants := p.constants((6 + 2*len(c.OneLess)) * p.bytes())
	vector := func(i int) []byte { return constants[i*p.bytes():][:p.bytes()] }
	start, e := c.Offset-c.Limits[0]<<c.Shift, saturate(c.Limits[0], c.Limits[0], c.Limits[1], y)
	e.shift, e.flags = c.Shift, e.flags|flagExcept*uint32(min(len(c.OneLess), 1))
	for i, factor := range [2]int32{c.A, c.B} {
		lift := 128 * int32(flag(x[i].elements().lo < 0))
		start, e.flags = start-factor*(x[i].lift+lift), e.flags|flagLift*uint32(lift/128)
		for lane := range p.lanes {
			p.setWeight(vector(1), int16Word, lane, i, int16(factor&127))
			p.setWeight(vector(2), int16Word, lane, i, int16(factor>>7))
		}
		shapes.Fill(vector(3+i), byte(lift))
		for k, pair := range c.OneLess {
			shapes.Fill(vector(6+2*k+i), byte(int32(pair[i])+x[i].lift))
		}
	}
	shapes.Fill(parallel.View[int32](vector(0)), start)
	shapes.Fill(vector(5), 1)
	return o.dispatch(p, p.add, 16, func(sum *call) {
		sum.constants, sum.count, sum.epilogue = constants, len(c.OneLess), e
	})
}
