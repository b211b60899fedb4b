package spectrum

import (
	"math"
	"math/bits"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// Pivot is the logarithm of the power that every exponent leaves as it is. It lies so high that quiet
// bins keep their bits, and so low that the sum of all bins fits.
const Pivot = 46 * Octave

// An Integer computes the features of a [Fixed]. It is safe for concurrent use.
type Integer struct {
	*Fixed
	transform *transform[int16, int32]
}

// Integer prepares the features for an input of a valid shape.
func (f *Fixed) Integer(in []int) *Integer {
	t := newTransform[int16, int32](f.Framing, in)
	if len(f.Window) == 0 {
		f.byKernels(t)
		return &Integer{f, t}
	}
	window, shift := make([]int32, f.Length), 16-f.Headroom()
	for i, w := range f.Window {
		window[i] = int32(w) << shift
	}
	t.byFourier(window, Twiddles(f.Size))
	return &Integer{f, t}
}

// Run sets y to the features of one signal. They are codes less the zero point, saturated at lo and hi.
func (r *Integer) Run(y []int32, signal []int16, lo, hi int32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	t, bins, n := r.transform, r.Bins(), r.Features()
	x, powers := parallel.Borrow[int32](s, t.rows*lanes), parallel.Borrow[int64](s, lanes*bins)
	levels := parallel.Borrow[int32](s, r.Bands())
	for first := 0; first < t.count; first += lanes {
		frames := t.block(x, signal, first, s)
		switch r.Form {
		case Parts:
			t.parts(y[first*n:], x, frames)
			continue
		case Angle:
			t.angles(y[first*n:], x, frames, angle)
			continue
		}
		square(powers, x, t.bins)
		r.raise(powers[:frames*bins])
		for i := range frames {
			r.logarithms(levels, powers[i*bins:][:bins])
			r.mix(y[(first+i)*n:][:n], levels)
		}
	}
	r.finish(y, int64(lo), int64(hi))
}

// raise raises each power to the exponent.
func (r *Integer) raise(powers []int64) {
	if r.Exponent == Octave {
		return
	}
	for k, power := range powers {
		if power != 0 {
			powers[k] = int64(exp2(Pivot + kernel.Times(log2(uint64(power))-Pivot, r.Exponent)))
		}
	}
}

// logarithms sets that of each band's energy.
func (r *Integer) logarithms(levels []int32, powers []int64) {
	weights := r.Weights
	for b := range levels {
		var energy uint64
		if len(r.Counts) == 0 {
			energy = uint64(powers[b])
		} else {
			energy, weights = weigh(powers[r.Firsts[b]:][:r.Counts[b]], weights), weights[r.Counts[b]:]
		}
		energy += uint64(r.Epsilon)
		level := r.Floor
		if energy != 0 {
			level = max(log2(energy), level)
		}
		levels[b] = level + r.Offset
	}
}

// weigh returns Σ power × weight / 2^15, rounded down.
func weigh(powers []int64, weights []int16) uint64 {
	var high, low uint64
	weights = weights[:len(powers)]
	for i, power := range powers {
		upper, lower := bits.Mul64(uint64(power), uint64(weights[i]))
		lower, carry := bits.Add64(low, lower, 0)
		high, _ = bits.Add64(high, upper, carry)
		low = lower
	}
	return high<<49 | low>>15
}

// mix sets the features to the logarithms, or to their products with the cosines.
func (r *Integer) mix(features, levels []int32) {
	copy(features, levels)
	for i := 0; i < len(features) && len(r.Cosines) > 0; i++ {
		var sum int64
		for b, cosine := range r.Cosines[i*len(levels):][:len(levels)] {
			sum += int64(levels[b]) * int64(cosine)
		}
		features[i] = int32(sum >> CosineShift)
	}
}

// finish turns parts, angles or logarithms into codes.
func (r *Integer) finish(y []int32, lo, hi int64) {
	least := int32(math.MinInt32)
	for i := 0; i < len(y) && r.Range > 0; i++ {
		least = max(least, y[i]-r.Range)
	}
	linear, root := r.Form == Energy || r.Form == Root, r.Form == Root
	multiplier, shift := int64(r.Multiplier), r.Shift&63
	for i, v := range y {
		code := (int64(max(v, least))*multiplier + 1<<shift>>1) >> shift
		if root {
			v >>= 1
		}
		if linear {
			code = int64(exp2(min(max(v+2*Octave, 0), 20*Octave))+2) >> 2
		}
		y[i] = int32(min(max(code, lo), hi))
	}
}
