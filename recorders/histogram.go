package recorders

import (
	"iter"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

const (
	halfBins = 2048 // on each side of zero
	// A larger call of Record is counted at a stride. Its extremes stay exact.
	maxCounted = 1 << 17
)

// A Histogram records the spread of a stream of values in fixed memory. Its
// bins are centred on zero and widen as needed. The zero value is empty.
type Histogram struct {
	// Min and Max are the extremes of zero and the values seen.
	Min, Max float32
	// Fractional reports whether a counted value was not a whole number.
	Fractional bool
	// NonFinite reports whether a value was NaN or infinite.
	NonFinite bool

	limit  float64 // a power of two above every magnitude
	counts [2 * halfBins]float64
}

// Record adds values to the histogram.
func (h *Histogram) Record(values []float32) {
	lo, hi, poison := h.Min, h.Max, float32(0)
	for _, v := range values {
		if !(v >= lo && v <= hi) {
			lo, hi, poison = min(lo, v), max(hi, v), poison+v*0
		}
	}
	if poison != 0 {
		h.NonFinite = true
		return
	}
	h.Min, h.Max = lo, hi
	h.widen(float64(max(-lo, hi)))

	// The stride is prime to the length, so it visits every channel.
	stride := len(values)/maxCounted + 1
	for shapes.GCD(stride, len(values)) > 1 && stride > 1 {
		stride++
	}
	perBin := halfBins / h.limit
	for i := 0; i < len(values); i += stride {
		// Zero is exact in every format, so it has no say in choosing one.
		v := values[i]
		if v != 0 {
			h.counts[min(int(float64(v)*perBin+halfBins), 2*halfBins-1)] += float64(stride)
			h.Fractional = h.Fractional || v != float32(int32(v))
		}
	}
}

// Pool turns each of several histograms, which may be in different processes,
// into the histogram of all their values. Their calls of sum and maximum must
// replace each number by its sum or its maximum among them.
func (h *Histogram) Pool(sum, maximum func([]float64)) {
	extremes := []float64{float64(-h.Min), float64(h.Max), 0, 0}
	for i, set := range []bool{h.Fractional, h.NonFinite} {
		if set {
			extremes[2+i] = 1
		}
	}
	extremes = append(extremes, h.limit)
	maximum(extremes)
	h.Min, h.Max = float32(-extremes[0]), float32(extremes[1])
	h.Fractional, h.NonFinite = extremes[2] > 0, extremes[3] > 0
	if h.limit == 0 {
		h.limit = extremes[4]
	}
	h.widen(extremes[4])
	sum(h.counts[:])
}

func (h *Histogram) widen(magnitude float64) {
	if h.limit == 0 && magnitude > 0 {
		_, exponent := math.Frexp(magnitude)
		h.limit = math.Ldexp(1, exponent)
	}
	for ; magnitude > h.limit; h.limit *= 2 {
		var merged [2 * halfBins]float64
		for i, n := range h.counts {
			merged[halfBins/2+i/2] += n
		}
		h.counts = merged
	}
}

// Clipped returns the histogram of the same values, limited to the range from lo ≤ 0 to hi ≥ 0.
func (h *Histogram) Clipped(lo, hi float32) *Histogram {
	if lo <= h.Min && hi >= h.Max {
		return h
	}
	clipped := *h
	clipped.Min, clipped.Max = max(h.Min, lo), min(h.Max, hi)
	clear(clipped.counts[:])
	first, last := h.bin(clipped.Min), h.bin(clipped.Max)
	for i, n := range &h.counts {
		clipped.counts[min(max(i, first), last)] += n
	}
	return &clipped
}

func (h *Histogram) bin(v float32) int {
	return min(int(float64(v)*(halfBins/h.limit)+halfBins), 2*halfBins-1)
}

// Count returns the number of values other than zero.
func (h *Histogram) Count() (n float64) {
	for _, count := range &h.counts {
		n += count
	}
	return n
}

// Tails yields values beyond each extreme, with counts: those that as many samples again might
// bring. It takes the values to fall off exponentially, as the farthest of them have.
func (h *Histogram) Tails() iter.Seq2[float64, float64] {
	const farthest, steps = 32, 6
	total := h.Count()
	// In a large tensor far values come in clusters, so a new record stands for several.
	cluster := min(max(total/256, 1), 8)
	var centres, counts []float64
	for centre, count := range h.Bins() {
		centres, counts = append(centres, centre), append(counts, count)
	}
	return func(yield func(value, count float64) bool) {
		for _, extreme := range []float64{float64(h.Min), float64(h.Max)} {
			// The scale of the tail is how far the farthest values lie beyond the least of them, on average.
			var seen, sum, least float64
			for i := 0; i < len(centres) && centres[i]*extreme > 0 && seen < min(farthest, total/2); i++ {
				seen, sum, least = seen+counts[i], sum+counts[i]*centres[i], centres[i]
			}
			for step := 1.0; seen > 0 && sum/seen != least && step <= steps; step++ {
				if !yield(extreme+step*(sum/seen-least), cluster*math.Exp(-step)) {
					return
				}
			}
			slices.Reverse(centres)
			slices.Reverse(counts)
		}
	}
}

// Bins yields the centre and the count of each bin that is not empty, in
// rising order. Values of exactly zero are not counted.
func (h *Histogram) Bins() iter.Seq2[float64, float64] {
	return func(yield func(centre, count float64) bool) {
		for i, n := range &h.counts {
			if n > 0 && !yield((float64(i-halfBins)+0.5)*h.limit/halfBins, n) {
				return
			}
		}
	}
}
