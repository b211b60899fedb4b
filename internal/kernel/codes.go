package kernel

import "math"

// Quantize sets dst to x / scale, rounded with halves away from zero, plus
// zero, and saturated to lo and hi. A NaN becomes lo.
func Quantize(dst []int8, x []float32, scale float32, zero, lo, hi int32) {
	n := vectors(len(x), 16)
	if n > 0 {
		active.quantize(at(dst, n), at(x, n), nil, nil, n, 0, bits(scale), bits(float32(zero-lo)), bits(float32(hi-lo)), uint32(lo))
	}
	for i := n; i < len(x); i++ {
		dst[i] = int8(lo)
		if code := math.Round(float64(x[i]/scale)) + float64(zero); code > float64(lo) {
			dst[i] = int8(min(code, float64(hi)))
		}
	}
}

// A CodeSum adds codes as (x×A + y×B + Offset) >> Shift, saturated to Limits.
// The sum must fit in 32 bits.
type CodeSum struct {
	A, B, Offset, Shift int32
	Limits              [2]int32
}

// Apply sets dst to the sums of x and y.
func (c *CodeSum) Apply(dst, x, y []int8) {
	n := vectors(len(dst), 16)
	if n > 0 {
		active.addCodes(at(dst, n), at(x, n), at(y, n), at(c.Limits[:], 2), n, 0, uint32(c.A), uint32(c.B), uint32(c.Offset), uint32(c.Shift))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = int8(min(max((int32(x[i])*c.A+int32(y[i])*c.B+c.Offset)>>c.Shift, c.Limits[0]), c.Limits[1]))
	}
}
