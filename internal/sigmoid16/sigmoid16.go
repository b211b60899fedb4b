package sigmoid16

import "math"

// Table holds sigmoid(i/24) with 16 fractional bits. A straight line between two entries
// lies below the curve, so each is raised by half of that gap, which halves the error.
var Table = func() (table [256]int64) {
	f := func(i int) float64 { return 65536 / (1 + math.Exp(-float64(i)/24)) }
	for i := range table {
		table[i] = int64(math.Round(f(i) - (f(i+1)-2*f(i)+f(i-1))/16))
	}
	table[255] = math.MaxUint16
	return table
}()

// A Stretch takes a code to steps of 1/(3×4096), as round(code × Multiplier / 2^Shift).
type Stretch struct {
	Multiplier int64
	Shift      int
}

func (s Stretch) apply(v int64) int64 { return (v*s.Multiplier + 1<<s.Shift>>1) >> s.Shift }

// Binary returns the stretch for codes with at most 12 fractional bits.
func Binary(bits int) Stretch { return Stretch{Multiplier: 3 << (12 - bits)} }

// NewStretch returns the stretch for codes of the given scale. A scale near
// 2^(n−12), for n from 0 to doublings, counts as exactly that.
func NewStretch(scale float32, doublings int) Stretch {
	exponent := math.Log2(float64(scale)) + 12
	n := math.Round(exponent)
	if math.Abs(exponent-n) < 1e-3 && n >= 0 && n <= float64(doublings) {
		return Stretch{3 << int(n), 0}
	}
	multiplier, shift := float64(scale)*3*4096, 0
	for ; multiplier <= 32767.0/2 && shift <= 30; shift++ {
		multiplier *= 2
	}
	return Stretch{int64(min(multiplier, math.MaxInt32)), shift}
}

// Uniform reports whether all of TFLite's runtimes compute these functions for codes of a scale.
// LiteRT has other kernels for scales near 2^−12 and 2^−11, and a large stretch overflows.
func Uniform(scale float32) bool {
	return scale >= 0x1p-24 && scale <= 1 && NewStretch(scale, 1).Multiplier > 6
}

// interpolate returns the table's value at |x| / 2^bits with that many more
// fractional bits, or limit past its end.
func interpolate(x int64, bits int, limit int64) int64 {
	x = max(x, -x)
	i := x >> bits
	if i >= 255 {
		return limit
	}
	return Table[i]<<bits + (x-i<<bits)*(Table[i+1]-Table[i])
}

// Logistic returns the logistic function of codes with the given stretch.
func Logistic(s Stretch) func(v int64) int64 {
	return func(v int64) int64 {
		x := s.apply(v)
		y := interpolate(x, 9, math.MaxInt16<<10)
		if x < 0 {
			y = 1<<25 - y - 1
		}
		return (y + 1<<9) >> 10
	}
}

// Tanh is like [Logistic].
func Tanh(s Stretch) func(v int64) int64 {
	return func(v int64) int64 {
		x := s.apply(v)
		y := interpolate(x, 8, math.MaxUint16<<8) - 1<<23
		if x < 0 {
			y = -y - 1
		}
		return (y + 1<<7) >> 8
	}
}
