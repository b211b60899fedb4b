package engine

import "slices"

// An interval is the least and the greatest of some numbers.
type interval struct{ lo, hi int32 }

func (a interval) plus(b interval) interval { return interval{a.lo + b.lo, a.hi + b.hi} }

func (a interval) union(b interval) interval { return interval{min(a.lo, b.lo), max(a.hi, b.hi)} }

// reach returns the largest magnitude.
func (a interval) reach() int32 { return max(-a.lo, a.hi) }

func (a interval) within(b interval) bool { return a.lo >= b.lo && a.hi <= b.hi }

// A weight is a code, or a sum of codes after Winograd's transform.
type weight interface{ int8 | int16 }

// rangeOf returns the range of some weights, and of the zeros that pad them.
func rangeOf[W weight](weights []W) interval {
	return interval{min(int32(slices.Min(weights)), 0), max(int32(slices.Max(weights)), 0)}
}

// weightsOf is rangeOf for the weights of all the terms.
func weightsOf[W weight](terms []term[W]) (r interval) {
	for _, t := range terms {
		r = r.union(rangeOf(t.weights))
	}
	return r
}
