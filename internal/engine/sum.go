package engine

import (
	"slices"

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
func (c *Sum) emit(p *Pipeline, y Image, operands []Image) Image {
	x, factors := [2]Image(operands), [2]int32{c.A, c.B}
	pitch := max(x[0].pitch, x[1].pitch)
	for i, m := range x {
		if m.pitch != pitch {
			var release func()
			x[i], release = p.copied(m, Frame{}, pitch, 1)
			defer release()
		}
	}
	first := flag(x[0].at > x[1].at)
	if first == 1 { // offsets are not negative, so the operand that lies first comes first
		slices.Reverse(x[:])
		slices.Reverse(factors[:])
	}
	// In a shorter row, a vector would reach into the next.
	y.dependencies = p.dependenciesOf(y.Width*pitch >= p.bytes(), x[:]...)
	y = p.flatOutput(y, pitch)

	// These are laid out as plainAdd describes.
	constants := p.constants((6 + 2*len(c.OneLess)) * p.bytes())
	vector := func(i int) []byte { return constants[i*p.bytes():][:p.bytes()] }
	start, e := c.Offset-c.Limits[0]<<c.Shift, saturate(c.Limits[0], c.Limits[0], c.Limits[1], y)
	e.shift, e.flags = c.Shift, e.flags|flagExcept*uint32(min(len(c.OneLess), 1))
	for i, factor := range factors {
		lift := 128 * int32(flag(x[i].elements().lo < 0))
		start, e.flags = start-factor*(x[i].lift+lift), e.flags|flagLift*uint32(lift/128)
		for lane := range p.lanes {
			p.setWeight(vector(1), int16Word, lane, i, int16(factor&127))
			p.setWeight(vector(2), int16Word, lane, i, int16(factor>>7))
		}
		shapes.Fill(vector(3+i), byte(lift))
		for k, pair := range c.OneLess {
			shapes.Fill(vector(6+2*k+i), byte(int32(pair[i^first])+x[i].lift))
		}
	}
	shapes.Fill(parallel.View[int32](vector(0)), start)
	shapes.Fill(vector(5), 1)
	p.addRowDispatch(16*y.bytes()/p.bytes(), y, func(top, bottom int) []call {
		pixels := addresses(top, bottom, y.Width, func(i, j int) address {
			return address{x[0].offset(i, j), y.offset(i, j), x[1].offset(i, j) - x[1].at}
		})
		all := runs(pixels, y.pitch, address{1, 1, 1})
		// Each address stands for as many vectors as divide every run, up to 16.
		length := 16 * p.bytes()
		for length > p.bytes() && slices.ContainsFunc(all, func(r run) bool { return r.n%length != 0 }) {
			length /= 2
		}
		sum := p.call(p.add, cover(all, length), 3, 1)
		sum.constants, sum.count, sum.epilogue = constants, len(c.OneLess), e
		sum.srcStride, sum.dstStride = x[1].at-sum.src, length
		return []call{sum}
	})
	return y
}
