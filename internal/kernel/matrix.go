package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Product multiplies float32 matrices where they lie. It is safe for
// concurrent use.
type Product struct {
	rowsA, rowsC, depth []int32
	strideB, columns    int
}

// Strides say where the elements of a [Product]'s matrices are: a(i, k) at
// i×RowA + k×DepthA, b(k, j) at k×B + j, and c(i, j) at i×C + j.
type Strides struct{ RowA, DepthA, B, C int }

// NewProduct prepares c = a×b for up to so many rows of a and of b.
func NewProduct(rows, depth, columns int, s Strides) *Product {
	return &Product{ramp32(rows, 4*s.RowA), ramp32(rows, 4*s.C), ramp32(depth, 4*s.DepthA), 4 * s.B, columns}
}

// Run sets c, or with accumulate adds to it. All three need Slack.
func (p *Product) Run(c, a, b []float32, accumulate bool, s *parallel.Scratch) {
	p.RunPart(len(p.rowsA), len(p.depth), c, a, b, accumulate, s)
}

// RunPart is Run for the first rows of a and the first depth rows of b.
func (p *Product) RunPart(rows, depth int, c, a, b []float32, accumulate bool, s *parallel.Scratch) {
	run := product{word: Float32, a: parallel.View[byte](a), b: parallel.View[byte](b), c: parallel.View[byte](c),
		rowsA: p.rowsA[:rows], rowsC: p.rowsC, depth: p.depth[:depth], strideB: p.strideB, columns: p.columns, accumulate: accumulate}
	run.run(s)
}

// Flip writes the transpose of a matrix of so many rows and columns to dst.
func Flip(dst []float32, dstStride int, src []float32, srcStride, rows, columns int) {
	transpose(parallel.View[uint32](dst), dstStride, parallel.View[uint32](src), srcStride, rows, columns)
}

// A WideDense multiplies a vector of int16 by a matrix of int8, exactly. It
// takes the high and the low bytes as two rows of a product of bytes.
type WideDense struct {
	conv *Conv
	lift []int64 // the sums of an input of 128s
}

// MaxWideDepth is the longest vector whose bytes' sums fit 32 bits.
const MaxWideDepth = 1 << 15

// NewWideDense packs so many columns of a matrix whose rows are stride apart.
func NewWideDense(weights []int8, stride, depth, columns int) WideDense {
	reals, lift := make([]float32, depth*columns), make([]int64, columns)
	for i := range reals {
		reals[i] = float32(weights[i/columns*stride+i%columns])
		lift[i%columns] += 128 * int64(reals[i])
	}
	c := NewConv(Geometry{Window: shapes.Point, Height: 2, Width: 1, Channels: depth, Filters: columns, Groups: 1}, IntegerWord(), 1)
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

// Dot returns the sum of the products of x and y.
func Dot(x, y []float32) (sum float32) {
	n := vectors(len(x), 16)
	if n > 0 {
		sum = active.dot(at(x, n), at(y, n), nil, nil, n, 0, 0, 0, 0, 0)
	}
	for i := n; i < len(x); i++ {
		sum += x[i] * y[i]
	}
	return sum
}
