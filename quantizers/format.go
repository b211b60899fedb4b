package quantizers

import (
	"math"
	"math/bits"
)

// A Format gives integer codes a meaning: real = Scale × (code − Zero).
type Format struct {
	Scale    float32
	Zero     int32
	Min, Max int32 // the codes that can occur
}

// Quantize returns the code nearest to x, halves away from zero, saturated.
func (f Format) Quantize(x float32) int32 {
	code := math.Round(float64(x/f.Scale)) + float64(f.Zero)
	if !(code > float64(f.Min)) {
		return f.Min
	}
	return int32(min(code, float64(f.Max)))
}

// Dequantize returns the real number that code stands for.
func (f Format) Dequantize(code int32) float32 {
	return f.Scale * float32(code-f.Zero)
}

// Clamp returns f without the codes beyond the reals lo and hi.
func (f Format) Clamp(lo, hi float32) Format {
	f.Min, f.Max = f.Quantize(lo), f.Quantize(hi)
	return f
}

// Saturate adds the zero point to value and limits it to the format's codes.
func (f Format) Saturate(value int64) int32 {
	return int32(min(max(value+int64(f.Zero), int64(f.Min)), int64(f.Max)))
}

// Reach returns the largest magnitude of code − Zero.
func (f Format) Reach() int64 {
	return max(int64(f.Max)-int64(f.Zero), int64(f.Zero)-int64(f.Min))
}

// Bits returns the number of bits that tell the format's codes apart.
func (f Format) Bits() int {
	return bits.Len32(uint32(f.Max - f.Min))
}
