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
	// the one that ends a task of [parallel.For].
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
	sweep := active.rerangeInt32
	if r.Around && parallel.ToLine(dst) == 0 && 4*(n|stride)%parallel.CacheLine == 0 {
		sweep = active.rerangeAround
	}
	reranger[int32]{r, sweep, math.MinInt32, maxFloatInt32}.rows(dst, stride, x, n, s)
}

type reranger[T uint8 | int32] struct {
	Rerange
	sweep  func(dst, x []T, n, period, dstStride, xStride int, step, offset, gain, base float32)
	lo, hi float32
}

func (r reranger[T]) rows(dst []T, stride int, x []T, n int, s *parallel.Scratch) {
	rows, whole := len(x)/n, swept(n)
	switch {
	case whole > 0:
		columns := func(left, count int) {
			to := first(dst[left:], (rows-1)*stride+count)
			r.sweep(to, x[left:], rows*count, count, stride, n, r.Step, r.Offset, r.Gain, r.Base)
		}
		columns(0, whole)
		if whole < n {
			columns(n-SweepWidth, SweepWidth) // which does some columns a second time
		}
	case rows > 1: // short rows, which one long row does faster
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
