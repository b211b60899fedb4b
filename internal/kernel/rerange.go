package kernel

import "math"

// A Rerange moves codes from one range of reals to another, as TensorFlow does:
//
//	away(((code × Step) + Offset) × Gain) − Base, saturated,
//
// with each operation rounded to float32.
type Rerange struct{ Step, Offset, Gain, Base float32 }

// maxFloatInt32 is the largest float32 that fits in an int32.
const maxFloatInt32 = 1<<31 - 128

// Uint8 writes the new codes of x, in rows of n, to rows of dst that lie stride apart.
func (r Rerange) Uint8(dst []uint8, stride int, x []uint8, n int, s *Scratch) {
	reranger[uint8]{r, active.rerangeUint8, 0, math.MaxUint8}.rows(dst, stride, x, n, s)
}

// Int32 is [Rerange.Uint8] for wider codes.
func (r Rerange) Int32(dst []int32, stride int, x []int32, n int, s *Scratch) {
	reranger[int32]{r, active.rerangeInt32, math.MinInt32, maxFloatInt32}.rows(dst, stride, x, n, s)
}

type reranger[T uint8 | int32] struct {
	Rerange
	vector sweep
	lo, hi float32
}

func (r reranger[T]) rows(dst []T, stride int, x []T, n int, s *Scratch) {
	rows, whole := len(x)/n, vectors(n, 16)
	if rows > 1 && whole < n {
		packed := Borrow[T](s, len(x))
		r.rows(packed, 0, x, len(x), s)
		CopyRows(dst, stride, packed, n, rows, n)
		return
	}
	if bits := math.Float32bits; whole > 0 {
		strides := Borrow[int64](s, 1)
		strides[0] = int64(stride)
		r.vector(at(dst, (rows-1)*stride+whole), at(x, rows*whole), at(strides, 1), nil, rows*whole, whole, bits(r.Step), bits(r.Offset), bits(r.Gain), bits(r.Base))
	}
	for i := whole; i < n; i++ {
		scaled := (float32(float32(x[i])*r.Step) + r.Offset) * r.Gain
		dst[i] = T(min(max(float32(math.Round(float64(scaled)))-r.Base, r.lo), r.hi))
	}
}
