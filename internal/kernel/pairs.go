package kernel

import (
	"math"

	"github.com/go-qat/qat/internal/parallel"
)

// halve returns the first n elements of x, and the others with zeros to make them as many.
func halve(x []float32, n int, s *parallel.Scratch) (low, high []float32) {
	if len(x) == 2*n {
		return x[:n], x[n:]
	}
	high = parallel.Borrow[float32](s, n)
	clear(high[copy(high, x[n:]):])
	return x[:n], high
}

// pairBFloat16 returns words that hold the first n elements of x in their low halves
// and the others, then zeros, in their high halves.
func pairBFloat16(x []float32, n int, s *parallel.Scratch) []byte {
	paired, done := parallel.Borrow[uint32](s, n), swept(n)
	low, high := halve(x, n, s)
	if done > 0 {
		active.pairBFloat16(paired[:done], low, high)
	}
	for i := done; i < n; i++ {
		paired[i] = uint32(bfloat16(low[i])) | uint32(bfloat16(high[i]))<<16
	}
	return parallel.View[byte](paired)
}

// pairInt16 is pairBFloat16 for the elements times their channels' scales, rounded.
func pairInt16(x []float32, n int, scales Table[float32], s *parallel.Scratch) []byte {
	paired, done := parallel.Borrow[uint32](s, n), swept(n)
	low, high := halve(x, n, s)
	if done > 0 {
		active.pairInt16(paired[:done], low, high, scales.rows(1), scales.period)
	}
	for i, j := done, done%scales.period; i < n; i, j = i+1, scales.next(j) {
		paired[i] = uint32(uint16(roundInt16(low[i]*scales.data[j]))) | uint32(roundInt16(high[i]*scales.data[j]))<<16
	}
	return parallel.View[byte](paired)
}

func roundInt16(x float32) int16 { return int16(math.RoundToEven(float64(x))) }
