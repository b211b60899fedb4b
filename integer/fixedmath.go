package integer

import "math"

// mulHigh multiplies by a number with 31 fractional bits, halves up.
func mulHigh(a, b int64) int64 { return (a*b + 1<<30) >> 31 }

// shiftAway divides by 2^n, halves away from zero.
func shiftAway(x int64, n int) int64 { return (x + 1<<(n-1) + x>>63) >> n }

// fixed31 returns x with 31 fractional bits.
func fixed31(x float64) int64 { return int64(math.Round(x * (1 << 31))) }

// expNegative returns exp(a), with 31 fractional bits, for a ≤ 0 with 27.
func expNegative(a int64) int64 {
	if a == 0 {
		return math.MaxInt32
	}
	// A Taylor series around −1/8 covers a's part in [−1/4, 0).
	part := a&(1<<25-1) - 1<<25
	x := part<<4 + 1<<28
	x2 := mulHigh(x, x)
	higher := shiftAway(mulHigh(shiftAway(mulHigh(x2, x2), 2)+mulHigh(x2, x), fixed31(1.0/3))+x2, 1)
	centre := fixed31(math.Exp(-0.125))
	result := centre + mulHigh(centre, x+higher)
	for bit := 25; bit <= 31; bit++ {
		if (part-a)>>bit&1 == 1 {
			result = mulHigh(result, fixed31(math.Exp(-math.Ldexp(1, bit-27))))
		}
	}
	return result
}

// reciprocal returns 1/(1+a) for a in [0, 1), both with 31 fractional bits, by
// three Newton steps.
func reciprocal(a int64) int64 {
	half := (a + 1<<31) / 2
	x := fixed31(12.0/17) + mulHigh(half, fixed31(-8.0/17))
	for range 3 {
		x += mulHigh(x, 1<<29-mulHigh(half, x)) << 2
	}
	return min(x<<1, math.MaxInt32)
}
