package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A WideDense multiplies a vector of int16 by a matrix of int8, exactly. It
// takes the high and the low bytes as two rows of a product of bytes.
type WideDense struct {
	conv *Conv
	lift []int64 // the sums of an input of 128s
}

// MaxWideDepth is the longest vector whose bytes' sums fit 32 bits.
const MaxWideDepth = 1 << 15

// NewWideDense packs a matrix of depth × columns whose rows are stride apart.
func NewWideDense(weights []int8, stride, depth, columns int) WideDense {
	reals, lift := make([]float32, depth*columns), make([]int64, columns)
	for i := range reals {
		reals[i] = float32(weights[i/columns*stride+i%columns])
		lift[i%columns] += 128 * int64(reals[i])
	}
	g := Geometry{Window: shapes.Point, Height: 2, Width: 1, Channels: depth, Filters: columns, Groups: 1}
	c := NewConv(g, IntegerWord(), 1)
	c.Pack(reals, 128, new(parallel.Scratch))
	return WideDense{c, lift}
}

// Run sets sums to the product with x. It is safe for concurrent use.
func (d WideDense) Run(sums []int64, x []int16, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	c := d.conv
	halves, partial := parallel.Borrow[int8](s, 2*len(x)), parallel.Borrow[int32](s, 2*len(sums))
	for i, code := range x {
		halves[i], halves[len(x)+i] = int8(code>>8), int8(code^128)
	}
	c.multiply(parallel.View[byte](partial), c.word.offset(halves, s), c.rowsA, false, s)
	// The low bytes lost 128 to become signed, and need it back.
	for j := range sums {
		sums[j] = int64(partial[j])<<8 + int64(partial[len(sums)+j]) + d.lift[j]
	}
}
