package kernel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// The functions here choose the scales of [ScaledInt16] operands. Each is a power of two, so
// whole numbers stay exact where there is room for them, and no sum can overflow 32 bits.

// scaleBelow returns the largest power of two that takes x to at most limit, and its inverse.
// It keeps both finite, but the inverse is NaN if x is not finite.
func scaleBelow(x, limit float64) (scale, inverse float32) {
	_, exponent := math.Frexp(min(limit/x, 0x1p60))
	scale = math.Float32frombits(uint32(127+max(exponent-1, -120)) << 23)
	return scale, 1/scale + float32(x*0)
}

// int16Limit leaves room for the rounding of a sum of squares.
const int16Limit = 32000

// sumSquares returns a table whose row has the sum of the squares in each channel of x.
func sumSquares(x []float32, channels int, s *parallel.Scratch) Table[float32] {
	t, n := BorrowTable(s, 1, channels), swept(len(x))
	if n > 0 {
		active.squares(x[:n], t.rows(1), t.period)
	}
	for i, j := n, n%t.period; i < len(x); i, j = i+1, t.next(j) {
		t.data[j] += x[i] * x[i]
	}
	Total(t, 0)
	return t
}

// peak returns the largest magnitude in x.
func peak(x []float32, s *parallel.Scratch) (largest float32) {
	t, n := BorrowTable(s, 1, 128), swept(len(x))
	if n > 0 {
		active.peaks(x[:n], t.rows(1), t.period)
		for width := t.period / 2; width >= sweepWidth; width /= 2 {
			Max(t.data[:width], t.data[width:])
		}
		largest = slices.Max(t.data[:sweepWidth])
	}
	for _, v := range x[n:] {
		largest = max(largest, v, -v)
	}
	return largest
}

// inputLimit returns how large the inputs of a product may be, if a column of its weights has
// so many terms and at most this sum of squares.
func inputLimit(terms int, squares float32) float64 {
	magnitudes := math.Sqrt(float64(terms) * float64(squares)) // at least their sum
	return min(int16Limit, 0x1.fp30/magnitudes)
}

// encodeScaled returns x/step as inputs within a limit, and the scales of a product with so many columns.
func encodeScaled(x []float32, step float32, limit float64, columns int, s *parallel.Scratch) ([]byte, []float32) {
	scale, inverse := scaleBelow(float64(peak(x, s)/step), limit)
	scales := parallel.Borrow[float32](s, columns)
	shapes.Fill(scales, inverse)
	return ScaledInt16.encode(x, scale/step, 0, s), scales
}

// scaleChannels returns scales that leave the vector of each channel of x and of dz shorter than 2¹⁵,
// so that their products stay below 2³⁰. The channels of x share one. It also returns, for each
// channel of dz, what undoes both.
func scaleChannels(
	x, dz []float32, channels, filters int, s *parallel.Scratch,
) (ofX, ofDz Table[float32], inverses []float32) {
	scale, inverse := scaleBelow(math.Sqrt(float64(slices.Max(sumSquares(x, channels, s).Row(0)))), int16Limit)
	ofX = BorrowTable(s, 1, 1)
	shapes.Fill(ofX.data, scale)

	ofDz, inverses = sumSquares(dz, filters, s), parallel.Borrow[float32](s, filters)
	for c, squares := range ofDz.Row(0) {
		ofDz.data[c], inverses[c] = scaleBelow(math.Sqrt(float64(squares)), int16Limit)
		inverses[c] *= inverse
	}
	ofDz.Spread()
	return ofX, ofDz, inverses
}
