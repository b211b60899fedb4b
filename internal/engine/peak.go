package engine

import (
	"time"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// PeakMACs returns the multiply-adds of 8-bit codes that one core does in a
// second, measured for the duration on a product that stays in the first-level cache.
func PeakMACs(d time.Duration) float64 {
	return productRate(96, 1024, 2*active().lanes, d)
}

// Bandwidth returns the bytes that one core reads in a second from whichever
// cache holds that many, measured for the duration on a matrix times a vector.
func Bandwidth(bytes int, d time.Duration) float64 {
	const filters, least, beyondCaches = 128, 1 << 15, 1 << 27
	size := active().word.size()
	return productRate(1, min(max(bytes, least), beyondCaches)/filters/size, filters, d) * float64(size)
}

// productRate returns the most multiply-adds a second of a product whose rows
// are all the same memory.
func productRate(rows, depth, columns int, d time.Duration) float64 {
	p := NewPipeline(4*(depth+columns), depth*columns)
	terms, weights := make([]term[int8], depth), make([]int8, columns)
	shapes.Fill(weights, 1)
	for i := range terms {
		terms[i] = term[int8]{offset: i * p.word.size(), weights: weights}
	}
	at := make([]address, rows)
	shapes.Fill(at, address{dst: roundUp(depth*p.word.size(), parallel.CacheLine)})
	var calls []call
	for _, n := range p.panels(columns, columns, rows) {
		pack(p, &n, p.word, 1, terms)
		calls = append(calls, p.product(n, at, 0, epilogue{}))
	}
	memory := p.newMemory()
	return kernel.BestRate(rows*depth*columns, d, func() { runCalls(calls, memory) })
}
