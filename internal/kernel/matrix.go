package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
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

// NewProduct prepares c = a×b for a matrix a of up to rows × depth, and b of up to depth × columns.
func NewProduct(rows, depth, columns int, s Strides) *Product {
	return &Product{ramp32(rows, 4*s.RowA), ramp32(rows, 4*s.C), ramp32(depth, 4*s.DepthA), 4 * s.B, columns}
}

// Run sets c, or with accumulate adds to it. All three need Slack.
func (p *Product) Run(c, a, b []float32, accumulate bool, s *parallel.Scratch) {
	p.RunPart(len(p.rowsA), len(p.depth), c, a, b, accumulate, s)
}

// RunPart is Run for the first rows of a and the first depth rows of b.
func (p *Product) RunPart(rows, depth int, c, a, b []float32, accumulate bool, s *parallel.Scratch) {
	run := product{
		word: Float32, a: parallel.View[byte](a), b: parallel.View[byte](b), c: parallel.View[byte](c),
		rowsA: p.rowsA[:rows], rowsC: p.rowsC, depth: p.depth[:depth],
		strideB: p.strideB, columns: p.columns, accumulate: accumulate,
	}
	run.run(s)
}
