package spectrum

import (
	"math"
	"math/bits"
)

const (
	// Octave is 1 in a binary logarithm.
	Octave = 1 << 16
	// silence stands for the logarithm of zero, and is the least that a [Fixed] can hold.
	silence = -200 * Octave

	segments = 128
)

// Logarithms has log₂(1 + i/128), and Powers 2^(i/128), both times 2^16.
var (
	Logarithms = tabulate(func(x float64) float64 { return math.Log2(1 + x) })
	Powers     = tabulate(math.Exp2)
)

func tabulate(f func(float64) float64) (table [segments + 1]int32) {
	for i := range table {
		table[i] = int32(math.Round(Octave * f(float64(i)/segments)))
	}
	return table
}

// interpolate takes 16 bits of a fraction, and returns the table's value there with 9 more bits.
func interpolate(table *[segments + 1]int32, fraction int32) int32 {
	i := fraction >> 9 & (segments - 1)
	return table[i]<<9 + (table[i+1]-table[i])*(fraction&511)
}

// log2 returns the logarithm of v, which is not zero, in units of 1 / [Octave].
func log2(v uint64) int32 {
	zeros := bits.LeadingZeros64(v)
	return int32(63-zeros)*Octave + (interpolate(&Logarithms, int32(v<<zeros>>47&0xffff))+256)>>9
}

// exp2 undoes log2, rounding down, for x from 0 to below 63 octaves.
func exp2(x int32) uint64 {
	return uint64(interpolate(&Powers, x&0xffff)) << 37 >> (62 - x>>16)
}
