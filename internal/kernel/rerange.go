package kernel

import (
	"math"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Rerange moves codes from one range of reals to another, as TensorFlow does:
//
//	away(((code × Step) + Offset) × Gain) − Base, saturated,
//
// with each operation rounded to float32.
type Rerange struct {
	Step, Offset, Gain, Base float32
	// Around lets [Rerange.Int32] write whole cache lines to memory without reading
	// them first. Other threads see them after the next atomic operation, such as
	// the one that ends a task of [Parallel].
	Around bool
}

// maxFloatInt32 is the largest float32 that fits in an int32.
const maxFloatInt32 = 1<<31 - 128

// Uint8 writes the new codes of x, in rows of n, to rows of dst that lie stride apart.
func (r Rerange) Uint8(dst []uint8, stride int, x []uint8, n int, s *parallel.Scratch) {
	reranger[uint8]{r, active.rerangeUint8, 0, math.MaxUint8}.rows(dst, stride, x, n, s)
}

// Int32 is [Rerange.Uint8] for wider codes.
func (r Rerange) Int32(dst []int32, stride int, x []int32, n int, s *parallel.Scratch) {
	vector := active.rerangeInt32
	if r.Around && parallel.ToLine(dst) == 0 && 4*(n|stride)%parallel.CacheLine == 0 {
		vector = active.rerangeAround
	}
	reranger[int32]{r, vector, math.MinInt32, maxFloatInt32}.rows(dst, stride, x, n, s)
}

type reranger[T uint8 | int32] struct {
	Rerange
	vector sweep
	lo, hi float32
}

func (r reranger[T]) rows(dst []T, stride int, x []T, n int, s *parallel.Scratch) {
	const lanes = 16
	rows, whole := len(x)/n, vectors(n, lanes)
	switch {
	case whole > 0:
		strides := parallel.Borrow[int64](s, 2)
		strides[0], strides[1] = int64(stride), int64(n)
		columns := func(first, count int) {
			bits := math.Float32bits
			r.vector(at(dst[first:], (rows-1)*stride+count), at(x[first:], count), at(strides, 1), at(strides[1:], 1),
				rows*count, count, bits(r.Step), bits(r.Offset), bits(r.Gain), bits(r.Base))
		}
		if columns(0, whole); whole < n {
			columns(n-lanes, lanes) // some for the second time
		}
	case rows > 1:
		packed := parallel.Borrow[T](s, len(x))
		r.rows(packed, 0, x, len(x), s)
		shapes.CopyRows(dst, stride, packed, n, rows, n)
	default:
		for i, code := range x {
			scaled := (float32(float32(code)*r.Step) + r.Offset) * r.Gain
			dst[i] = T(min(max(float32(math.Round(float64(scaled)))-r.Base, r.lo), r.hi))
		}
	}
}
