package engine

import (
	"math"
	"slices"
)

// From 2²³ to 2²⁴ a float32 holds just the whole numbers, and its bits count
// them. Near magic, then, a sum of integers is a float32 without conversion,
// and a float32 result is a rounded integer.
const magic, magicBits = 3 << 22, 0x4b400000

// A floatRescaling takes a sum to its code, less Min, in one multiply-add.
type floatRescaling struct {
	start          int32 // the bits that the sum is added to
	factor, offset float32
	short          bool // every result fits 16 bits
}

// scaleBits multiplies and adds with one rounding, where the offset is whole.
func scaleBits(sum int32, factor, offset float32) int32 {
	// The product is exact. Its fraction is reduced to which side of a half it
	// lies on, so that adding the offset cannot round it too.
	twice := 2 * float64(math.Float32frombits(uint32(sum))) * float64(factor)
	product := (math.Floor(twice) + math.Ceil(twice)) / 4
	return int32(math.Float32bits(float32(product+float64(offset)))) - magicBits
}

func (f *floatRescaling) apply(sum int32) int32 { return scaleBits(f.start+sum, f.factor, f.offset) }

// fit reports whether each channel has floats for sums that come multiplied by a
// gain, with a start that is a multiple of unit. If so, the requantizer gets them.
func (r *Requantizer) fit(gain, unit int32) bool {
	floats, steps := make([]floatRescaling, len(r.Channels)), make([]int32, 0, 255)
	for c := range r.Channels {
		k := &r.Channels[c]
		if k.Bound >= 1<<29/gain { // which could make an infinity
			return false
		}
		ideal := math.Ldexp(float64(k.Pre)*float64(k.Multiplier), -32-int(k.Shift))
		s := r.staircase(k, ideal, gain, steps)
		// A factor that is a little too large takes halves away from zero.
		found := slices.ContainsFunc([]float64{1.0 / 4, 1.0 / 64, 0}, func(excess float64) bool {
			return s.solve(&floats[c], float64(unit), ideal/float64(gain)*(1+excess/s.reach())) && s.equals(&floats[c])
		})
		if !found {
			return false
		}
	}
	r.floats = floats
	return true
}

// A staircase is a channel's code, less Min, for the multiples of gain within bound.
// It starts at least and rises by one at each of the steps, at most to top.
type staircase struct {
	gain, bound, least, top int32
	steps                   []int32
}

// staircase appends to steps. The channel's factor is about ideal.
func (r *Requantizer) staircase(k *Rescaling, ideal float64, gain int32, steps []int32) staircase {
	code := func(sum int32) int32 { return min(max(k.apply(sum, r.Carry)+r.Zero, r.Min), r.Max) }
	for y, greatest, period := code(-k.Bound)+1, code(k.Bound), 1/ideal; y <= greatest; y++ {
		sum := int32(min(max(math.Ceil((float64(y-r.Zero)-0.5)*period), float64(-k.Bound)), float64(k.Bound)))
		for code(sum) < y {
			sum++
		}
		for code(sum-1) >= y {
			sum--
		}
		steps = append(steps, gain*sum)
	}
	return staircase{gain, gain * k.Bound, code(-k.Bound) - r.Min, r.Max - r.Min, steps}
}

// reach returns the largest magnitude of a step, and at least 1.
func (s staircase) reach() float64 {
	if len(s.steps) == 0 {
		return 1
	}
	return float64(max(-s.steps[0], s.steps[len(s.steps)-1], 1))
}

// solve looks for a start and an offset with which the factor climbs the stairs.
func (s staircase) solve(f *floatRescaling, unit, factor float64) bool {
	if len(s.steps) == 0 {
		*f = floatRescaling{start: magicBits, offset: float32(magic + s.least)}
		return true
	}
	// The result is (sum + shift) / period, rounded, for any shift between lo and hi.
	period := 1 / float64(float32(factor))
	lo, hi := math.Inf(-1), math.Inf(1)
	for i, sum := range s.steps {
		shift := (float64(s.least)+float64(i)+0.5)*period - float64(sum)
		lo, hi = max(lo, shift), min(hi, shift+float64(s.gain))
	}
	// The shift is start − n × period, where both start and n must be whole.
	middle := math.Round((magic - float64(s.steps[0]/2+s.steps[len(s.steps)-1]/2) - lo) / period)
	for try := 0; try < 4096 && lo < hi; try++ {
		n := middle + float64((try+1)/2*(1-try%2*2))
		if start := unit * (math.Floor((n*period+lo)/unit) + 1); start < n*period+hi && math.Abs(start-magic) < 1<<23 && float64(float32(magic-n)) == magic-n {
			*f = floatRescaling{start: magicBits + int32(start-magic), factor: float32(factor), offset: float32(magic - n)}
			return true
		}
	}
	return false
}

// equals reports whether f is the staircase, and notes whether it is short. Like
// the staircase it never falls, so the ends and the steps are all there is to check.
func (s staircase) equals(f *floatRescaling) bool {
	for i, sum := range s.steps {
		if y := s.least + int32(i) + 1; f.apply(sum-s.gain) >= y || f.apply(sum) < y {
			return false
		}
	}
	least, greatest := f.apply(-s.bound), f.apply(s.bound)
	f.short = least >= math.MinInt16 && greatest <= math.MaxInt16
	positive := least >= -magicBits // below which the bits would fall as the float rises
	return positive && max(least, 0) == s.least && min(greatest, s.top) == s.least+int32(len(s.steps))
}
