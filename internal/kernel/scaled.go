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
// Both are finite if x is. Otherwise the inverse is NaN.
func scaleBelow(x, limit float64) (scale, inverse float32) {
	const exponent = 0x7ff << 52
	scale = float32(math.Float64frombits(math.Float64bits(min(max(limit/x, 0x1p-120), 0x1p60)) & exponent))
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

// peak returns the largest magnitude in x, or NaN if x has one.
func peak(x []float32, s *parallel.Scratch) (largest float32) {
	t, n := BorrowTable(s, 1, 128), swept(len(x))
	if n > 0 {
		active.peaks(x[:n], t.rows(1), t.period)
		largest = math.Float32frombits(slices.Max(parallel.View[uint32](t.data))) // magnitudes are ordered as their bits are
	}
	for _, v := range x[n:] {
		largest = max(largest, v, -v)
	}
	return largest
}

// A headroom keeps the sums of a product whose weights are packed from overflowing.
type headroom struct {
	block int     // words of the depth, whose sum is taken in 32 bits and then added in float
	limit float64 // of the inputs
}

const (
	// leastBlock divides every block. A tile is slow on fewer words.
	leastBlock = 32
	// wantedLimit is what blocks are shortened for. On both of Winograd's axes, a component of 8-bit codes
	// reaches 68×255 and so stays exact. Those whose weights outgrow even the least block reach only 18×255.
	wantedLimit = 18000
)

// newHeadroom takes the [largestMagnitudes] of the weights, and the words in a column.
func newHeadroom(magnitudes float32, depth int) headroom {
	room, pieces := 0x1.fp30/float64(magnitudes), max(ceilDiv(depth, leastBlock), 1)
	most := max(int(min(room/wantedLimit, float64(pieces))), 1)
	pieces = ceilDiv(pieces, ceilDiv(pieces, most)) // equal blocks
	return headroom{pieces * leastBlock, min(room/float64(pieces), int16Limit)}
}

// largestMagnitudes returns the largest sum of the magnitudes in leastBlock words of a column of
// packed weights. Their rows are stride words apart.
func largestMagnitudes(packed []uint32, stride int, s *parallel.Scratch) (largest float32) {
	defer s.Release(s.Mark())
	t, peaks := BorrowTable(s, 1, stride), BorrowTable(s, 1, stride).Row(0)
	for rows := range slices.Chunk(packed, leastBlock*stride) {
		t.Clear()
		n := swept(len(rows))
		if n > 0 {
			active.magnitudes(rows[:n], t.rows(1), t.period)
		}
		for i := n; i < len(rows); i++ {
			low, high := float32(int16(rows[i])), float32(int16(rows[i]>>16))
			t.data[i%stride] += max(low, -low) + max(high, -high)
		}
		Max(peaks, Total(t, 0))
	}
	return peak(peaks, s)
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
