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

// Uint8 sets dst to the new codes of x.
func (r Rerange) Uint8(dst, x []uint8) { rerange(r, active.rerangeUint8, dst, x, 0, math.MaxUint8) }

// Int32 sets dst to the new codes of x.
func (r Rerange) Int32(dst, x []int32) {
	rerange(r, active.rerangeInt32, dst, x, math.MinInt32, maxFloatInt32)
}

func rerange[T uint8 | int32](r Rerange, vector sweep, dst, x []T, lo, hi float32) {
	n := vectors(len(dst), 16)
	if bits := math.Float32bits; n > 0 {
		vector(at(dst, n), at(x, n), nil, nil, n, 0, bits(r.Step), bits(r.Offset), bits(r.Gain), bits(r.Base))
	}
	for i := n; i < len(dst); i++ {
		scaled := (float32(float32(x[i])*r.Step) + r.Offset) * r.Gain
		dst[i] = T(min(max(float32(math.Round(float64(scaled)))-r.Base, lo), hi))
	}
}
