package engine

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Combination makes a sum from the codes a and b of two operands, less their zero points.
type Combination int

// The combinations.
const (
	First      Combination = iota // a, of one operand
	Product                       // min(a × b, MaxProduct)
	AlignedSum                    // a × Factor ± Alignment(b)
	Larger                        // max(a, b)
	Smaller                       // min(a, b)
	combinations
)

// MaxProduct is exceeded only by the square of the least int16. Twice that would overflow in a [Rescaling].
const MaxProduct = 1<<30 - 1

// An Elementwise is the [Op] that combines images of one shape and type, and requantizes.
type Elementwise struct {
	Combination
	Requantizer Requantizer // of one channel, which serves all

	// These are for an AlignedSum.
	Factor         int32
	Alignment      Rescaling
	AlignmentCarry uint32
	Swap, Subtract bool // b is the first operand; the sum takes it off
}

// The vectors of an Elementwise's constants, after those of a header.
const (
	rowFlips, rowZeros  = 6, 8 // for each operand of bytes: the bit that makes it unsigned, and then its zero point
	rowFactor, rowCarry = 10, 11
	rowAlignment        = rowCarry // a header, whose first row has no other use
	elementwiseRows     = rowAlignment + 6
)

// Frame implements [Op].
func (Elementwise) Frame() Frame { return Frame{} }

func (c Elementwise) emit(p *Pipeline, y Image, images []Image) Image {
	if c.Swap {
		images = []Image{images[1], images[0]}
	}
	factor := c.Factor
	if c.Combination != AlignedSum { // whose alignment takes a register that floats need
		c.Requantizer.fit(1, 1)
		factor = MaxProduct
	}
	o, constants := p.newOperands(y, images), p.constants(elementwiseRows*p.bytes())
	alignment := Requantizer{Channels: []Rescaling{c.Alignment}}
	for lane := range p.lanes {
		c.Requantizer.setColumn(constants[:c.Requantizer.headerRows()*p.bytes()], lane, 0, 0)
		alignment.setColumn(constants[rowAlignment*p.bytes():], lane, 0, 0)
	}
	parallel.View[int64](constants[rowCarry*p.bytes():])[0] = int64(c.AlignmentCarry)
	fill := func(row int, word int32) { shapes.Fill(parallel.View[int32](constants)[row*p.lanes:][:p.lanes], word) }
	fill(rowFactor, factor)
	for i, x := range o.x {
		flip := 128 * int32(flag(x.elements().lo < 0))
		fill(rowFlips+i, flip)
		fill(rowZeros+i, x.Zero+x.lift+flip)
	}
	e := c.Requantizer.epilogue(o.y)
	e.flags |= uint32(flagSubtract * flag(c.Subtract))
	return o.dispatch(p, p.elementwise[c.Combination][o.x[0].size-1], 48, func(k *call) {
		k.constants, k.epilogue = constants, e
		if y.Wide {
			k.orders = &pairOrders[p.lanes][0]
		}
	})
}

// A Table is the [Op] that replaces each int8 code x by its entry x + 128.
type Table [256]int8

// Frame implements [Op].
func (*Table) Frame() Frame { return Frame{} }

func (t *Table) emit(p *Pipeline, y Image, images []Image) Image {
	o, constants := p.newOperands(y, images), p.constants(16*p.bytes())
	for i := range constants {
		element := int32(i/p.bytes()*16 + i%16)
		constants[i] = byte(int32(t[byte(element-o.x[0].lift+128)]) + o.y.lift)
	}
	return o.dispatch(p, p.lookUp, 64, func(k *call) { k.constants = constants })
}
