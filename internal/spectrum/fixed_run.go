package spectrum

import (
	"math"

	"github.com/go-qat/qat/internal/parallel"
)

// Pivot is the logarithm of the power that every exponent leaves as it is. It lies so high that quiet
// bins keep their bits, and so low that the sum of all bins fits.
const Pivot = 46 * Octave

// An Integer computes the features of a [Fixed]. It is safe for concurrent use.
type Integer struct {
	*Fixed
	channels, frames, headroom int
	fourier                    fourier[int32]
}

// Integer prepares the features for an input of a valid shape.
func (f *Fixed) Integer(in []int) *Integer {
	r := &Integer{Fixed: f, channels: in[1], frames: f.Frames(in[0]), headroom: f.Headroom()}
	r.fourier = fourier[int32]{size: f.Size, radices: Radices(f.Size)}
	for _, w := range Twiddles(f.Size) {
		r.fourier.twiddles = append(r.fourier.twiddles, int32(w))
	}
	return r
}

// Run sets y to the features of one signal. They are codes less the zero point, saturated at lo and hi.
func (r *Integer) Run(y []int32, x []int16, lo, hi int32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	buffer := parallel.Borrow[int16](s, r.Length)
	a, b := parallel.Borrow[int32](s, 2*r.Bins()), parallel.Borrow[int32](s, 2*r.Bins())
	powers, levels := parallel.Borrow[int64](s, r.Bins()), parallel.Borrow[int32](s, r.Bands())
	for row, n := 0, r.Features(); row < r.frames*r.channels; row++ {
		bins := r.transform(a, b, cut(r.Framing, buffer, x, row/r.channels, row%r.channels, r.channels))
		features := y[row*n:][:n]
		if r.Form == Parts {
			for k := range n / 2 {
				features[k], features[n/2+k] = bins[2*k], bins[2*k+1]
			}
			continue
		}
		r.powers(powers, bins)
		r.logarithms(levels, powers)
		r.mix(features, levels)
	}
	r.finish(y, int64(lo), int64(hi))
}

// transform returns the bins of a frame, in a or b.
func (r *Integer) transform(a, b []int32, frame []int16) []int32 {
	if len(r.Window) == 0 {
		for i := range a {
			a[i] = int32(dot(frame, r.Kernels[i*r.Length:]) >> r.headroom)
		}
		return a
	}
	window, windowed, shift := r.Window[:len(frame)], a[:len(frame)], r.headroom&31
	for i, sample := range frame {
		windowed[i] = int32(sample) * int32(window[i]) >> shift
	}
	clear(a[len(frame):])
	return r.fourier.transform(a, b)
}

func dot[T int16 | int32](x []T, weights []int16) (sum int64) {
	weights = weights[:len(x)]
	for i, v := range x {
		sum += int64(v) * int64(weights[i])
	}
	return sum
}

// powers sets that of each bin, raised to the exponent.
func (r *Integer) powers(powers []int64, bins []int32) {
	for k := range powers {
		re, im := int64(bins[2*k]), int64(bins[2*k+1])
		powers[k] = re*re + im*im
	}
	if r.Exponent == Octave {
		return
	}
	for k, power := range powers {
		if power != 0 {
			powers[k] = int64(exp2(Pivot + times(log2(uint64(power))-Pivot, r.Exponent)))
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
		high += uint64(power) >> 32 * uint64(weights[i])
		low += uint64(uint32(power)) * uint64(weights[i])
	}
	return high<<17 + low>>15
}

// mix sets the features to the logarithms, or to their products with the cosines.
func (r *Integer) mix(features, levels []int32) {
	copy(features, levels)
	for i := 0; i < len(features) && len(r.Cosines) > 0; i++ {
		features[i] = int32(dot(levels, r.Cosines[i*len(levels):]) >> CosineShift)
	}
}

// finish turns parts or logarithms into codes.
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
