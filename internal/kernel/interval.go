package kernel

import "slices"

// An interval is the least and the greatest of some numbers.
type interval struct{ lo, hi int32 }

func (a interval) plus(b interval) interval { return interval{a.lo + b.lo, a.hi + b.hi} }

func (a interval) within(b interval) bool { return a.lo >= b.lo && a.hi <= b.hi }

// limits returns the range of an integer word's input elements.
func (w Word) limits() interval {
	return [words]interval{Uint8: {0, 255}, Int8: {-128, 127}, Int16: {-1 << 15, 1<<15 - 1}}[w]
}

// weightsOf returns the range of the weights, and of the zeros that pad them.
func weightsOf[W int8 | int16](terms []term[W]) (r interval) {
	for _, t := range terms {
		r = interval{min(r.lo, int32(slices.Min(t.weights))), max(r.hi, int32(slices.Max(t.weights)))}
	}
	return r
}
