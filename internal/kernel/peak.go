package kernel

import (
	"time"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// PeakMACs returns the multiply-adds of 8-bit codes that one core does in a
// second, measured for so long on a product that stays in the first-level cache.
func PeakMACs(d time.Duration) float64 {
	return productRate(96, 1024, 2*active.codes.lanes, d)
}

// Bandwidth returns the bytes that one core reads in a second from whichever
// cache holds so many, measured for so long on a matrix times a vector.
func Bandwidth(bytes int, d time.Duration) float64 {
	const filters, least, beyondCaches = 128, 1 << 15, 1 << 27
	size := IntegerWord().size()
	return productRate(1, min(max(bytes, least), beyondCaches)/filters/size, filters, d) * float64(size)
}

// productRate returns the most multiply-adds a second of a product whose rows
// are all the same memory.
func productRate(rows, depth, columns int, d time.Duration) float64 {
	p := NewProgram(4*(depth+columns), depth*columns)
	terms, weights := make([]term[int8], depth), make([]int8, columns)
	shapes.Fill(weights, 1)
	for i := range terms {
		terms[i] = term[int8]{offset: i * p.word.size(), weights: weights}
	}
	at := make([]spot, rows)
	shapes.Fill(at, spot{dst: roundUp(depth*p.word.size(), parallel.CacheLine)})
	var calls []call
	for _, n := range p.panels(columns, columns, rows) {
		pack(p, &n, p.word, 1, terms)
		calls = append(calls, p.product(n, at, 0, ending{}))
	}
	memory := p.newMemory()
	return bestRate(rows*depth*columns, d, func() { runCalls(calls, memory) })
}

// PeakFloatMACs is [PeakMACs] for a word that holds floats.
func PeakFloatMACs(word Word, d time.Duration) float64 {
	const rows, depth, columns = 96, 128, 64
	c := NewConv(Geometry{Window: shapes.Point, Height: 1, Width: 1, Channels: depth, Filters: columns, Groups: 1}, word, rows)
	x, sums, s := parallel.Make[byte](4*rows*depth), parallel.Make[byte](4*rows*columns), new(parallel.Scratch)
	return bestRate(rows*depth*columns, d, func() { c.multiply(sums, x, c.rowsA, false, s) })
}

// bestRate returns the most multiply-adds a second of a product that has so many.
// Short products are timed several at a time, for the clock's sake.
func bestRate(macs int, d time.Duration, product func()) float64 {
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
