package kernel

import "math"

// Quantize sets dst to x / scale, rounded with halves away from zero, plus
// zero, and saturated to lo and hi. A NaN becomes lo.
func Quantize(dst []int8, x []float32, scale float32, zero, lo, hi int32) {
	n := swept(len(x))
	if n > 0 {
		active.quantize(first(dst, n), first(x, n), scale, float32(zero-lo), float32(hi-lo), lo)
	}
	for i := n; i < len(x); i++ {
		dst[i] = int8(lo)
		code := math.Round(float64(x[i]/scale)) + float64(zero)
		if code > float64(lo) {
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
	lo, hi := c.Limits[0], c.Limits[1]
	for i := range dst {
		sum := int32(x[i])*c.A + int32(y[i])*c.B + c.Offset
		dst[i] = int8(min(max(sum>>c.Shift, lo), hi))
	}
}
