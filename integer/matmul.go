package integer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// MatMul multiplies stacks of matrices of int16, the second transposed: shapes
// (n, rows, depth) and (n, columns, depth) give (n, rows, columns). It sums in
// 64 bits, and rescales.
type MatMul struct {
	Rescale quantizers.Rescale
}

const maxMatMulDepth = 1 << 16

func (op *MatMul) shape(l *Layer) ([]int, error) {
	if err := cmp.Or(l.expect(2), l.expectWide(), checkRescales(op.Rescale)); err != nil {
		return nil, err
	}
	a, b := l.Inputs[0].Shape, l.Inputs[1].Shape
	if len(a) != 3 || len(b) != 3 || a[0] != b[0] || a[2] != b[2] || a[2] > maxMatMulDepth {
		return nil, fmt.Errorf("want stacks of matrices with one depth of at most %d, got shapes %v and %v",
			maxMatMulDepth, a, b)
	}
	m := op.Rescale.Multiplier
	if m < 0 || m >= 1<<15 || op.Rescale.Rounding != quantizers.HalfUp {
		return nil, fmt.Errorf("want a multiplier of 15 bits that rounds once, got %+v", op.Rescale)
	}
	return []int{a[0], a[1], b[1]}, nil
}

// expectWide checks that all the layer's tensors are int16 without an offset.
func (l *Layer) expectWide() error {
	for _, t := range append(slices.Clip(l.Inputs), l.Output) {
		if t.Type != Int16 || t.Zero != 0 {
			return fmt.Errorf("want int16 with a zero point of 0, got %v with %d", t.Type, t.Zero)
		}
	}
	return nil
}

// exactDepth is the most products of two bytes that a float32 sums exactly.
const exactDepth = 256

// compile multiplies the codes as float32, a byte at a time.
func (op *MatMul) compile(l *Layer) routine {
	stack, rows, columns, depth := l.Output.Shape[0], l.Output.Shape[1], l.Output.Shape[2], l.Inputs[0].Channels()
	strides := kernel.Strides{RowA: depth, DepthA: 1, B: columns, C: columns}
	product := kernel.NewProduct(rows, min(depth, exactDepth), columns, strides)
	rescale, out := newScaler(op.Rescale), l.Output.Format
	return func(y []byte, x [][]byte, s *parallel.Scratch) {
		for i := range stack {
			s.Reset()
			a, bytesA := split(parallel.View[int16](x[0])[i*rows*depth:][:rows*depth], s)
			b, bytesB := split(parallel.View[int16](x[1])[i*columns*depth:][:columns*depth], s)
			flipped := parallel.Borrow[float32](s, depth*columns)
			partial, sums := parallel.Borrow[float32](s, rows*columns), parallel.Borrow[int64](s, rows*columns)
			clear(sums)
			for q, b := range b[:bytesB] {
				kernel.Transpose(flipped, columns, b, depth, columns, depth)
				for p, a := range a[:bytesA] {
					for k := 0; k < depth; k += exactDepth {
						product.RunPart(rows, min(depth-k, exactDepth), partial, a[k:], flipped[k*columns:], false, s)
						addShifted(sums, partial, 8*(p+q))
					}
				}
			}
			rescale.toInt16(parallel.View[int16](y)[i*len(sums):], sums, out)
		}
	}
}

// addShifted adds whole numbers to the sums.
func addShifted(sums []int64, terms []float32, left int) {
	sums = sums[:len(terms)]
	for j, term := range terms {
		sums[j] += int64(term) << (left & 63)
	}
}

// split returns the low and high bytes of codes, or the codes alone if none
// exceeds a byte in magnitude.
func split(codes []int16, s *parallel.Scratch) (parts [2][]float32, n int) {
	low := parallel.Borrow[float32](s, len(codes))[:len(codes)]
	narrow := 0
	for ; narrow < len(codes) && uint16(codes[narrow]+255) <= 2*255; narrow++ {
		low[narrow] = float32(int32(codes[narrow]))
	}
	if narrow == len(codes) {
		return [2][]float32{low}, 1
	}
	high := parallel.Borrow[float32](s, len(codes))[:len(codes)]
	for i, code := range codes {
		low[i], high[i] = float32(int32(code&255)), float32(int32(code>>8))
	}
	return [2][]float32{low, high}, 2
}
