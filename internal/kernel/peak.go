package kernel

import (
	"time"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// PeakFloatMACs returns the multiply-adds of a float word that one core does in
// a second, measured for the duration on a product that stays in the cache.
func PeakFloatMACs(word Word, d time.Duration) float64 {
	const rows, depth, columns = 96, 128, 64
	g := Geometry{Window: shapes.Point, Height: 1, Width: 1, Channels: depth, Filters: columns, Groups: 1}
	c, s := NewConv(g, word, rows), new(parallel.Scratch)
	c.packed = parallel.Make[uint32](c.PackedWords())
	x, sums := parallel.Make[byte](4*rows*depth), parallel.Make[byte](4*rows*columns)
	return BestRate(rows*depth*columns, d, func() { c.multiply(product{a: x, c: sums, rowsA: c.rowsA}, s) })
}

// BestRate runs a product of macs multiply-adds for the duration, and returns its best
// rate per second. Short products are timed several at a time, since the clock is coarse.
func BestRate(macs int, d time.Duration, product func()) float64 {
	times, fastest := ceilDiv(1<<23, macs), time.Hour
	for end := time.Now().Add(d); fastest == time.Hour || time.Now().Before(end); {
		start := time.Now()
		for range times {
			product()
		}
		fastest = min(fastest, max(time.Since(start), 1))
	}
	return float64(times*macs) / fastest.Seconds()
}
