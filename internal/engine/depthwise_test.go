package engine

import (
	"math"
	"testing"
)

func TestFactoredRowsAreExactAndFit16Bits(t *testing.T) {
	fits := func(a, b int16) bool {
		least, greatest := 255*int(min(a, 0)+min(b, 0)), 255*int(max(a, 0)+max(b, 0))
		bytes := min(a, b) >= math.MinInt8 && max(a, b) <= math.MaxInt8
		return bytes && least >= math.MinInt16 && greatest <= math.MaxInt16
	}
	for w0 := int16(-127); w0 <= 127; w0++ {
		for w1 := int16(-127); w1 <= 127; w1++ {
			for _, w2 := range []int16{-127, -1, 0, 1, 127} {
				row := factorRow(w0, w1, w2)
				a, b, c, d := row.bytes[0], row.bytes[1], row.bytes[2], row.bytes[3]
				if row.factor*a != w0 || row.factor*b+d != w1 || c != w2 || !fits(a, b) || !fits(c, d) {
					t.Fatalf("the weights %d, %d and %d become %+v", w0, w1, w2, row)
				}
			}
		}
	}
}
