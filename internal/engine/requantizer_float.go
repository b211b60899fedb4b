package engine

import (
	"math"
	"slices"
)

// From 2²³ to 2²⁴ the float32 are exactly the whole numbers, and consecutive ones have
// consecutive bits. So adding an integer sum to magicBits gives the float32 magic + sum
// without a conversion, and a float32 result near magic is already rounded to an integer.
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

// fit looks for a floatRescaling for each channel that gives the same codes, when the sums
// come multiplied by gain. Each start must be a multiple of unit. If all channels have one,
// the requantizer uses them and fit returns true.
func (r *Requantizer) fit(gain, unit int32) bool {
	floats, thresholds := make([]floatRescaling, len(r.Channels)), make([]int32, 0, 255)
	for c := range r.Channels {
		k := &r.Channels[c]
		if c > 0 && *k == r.Channels[c-1] {
			floats[c] = floats[c-1]
			continue
		}
		// A larger sum could make an infinity, or overflow at the bound.
		if k.Bound >= 1<<29/gain || k.Bound > math.MaxInt32/k.Pre {
			return false
		}
		ideal := math.Ldexp(float64(k.Pre)*float64(k.Multiplier), -32-int(k.Shift))
		if r.Wide { // whose codes are too many to solve for, unless they are the sums themselves
			if ideal != 1 || k.Bound > math.MaxInt16 {
				return false
			}
			floats[c] = floatRescaling{start: magicBits, factor: 1, short: true}
			continue
		}
		s := r.staircase(k, ideal, gain, thresholds)
		// A factor that is a little too large takes halves away from zero.
		found := slices.ContainsFunc([]float64{1.0 / 4, 1.0 / 64, 0}, func(excess float64) bool {
			factor := ideal / float64(gain) * (1 + excess/s.reach())
			return s.solve(&floats[c], float64(unit), factor) && s.equals(&floats[c])
		})
		if !found {
			return false
		}
	}
	r.floats = floats
	return true
}

// A staircase is a channel's code, less Min, as a function of the sum, which is a multiple of gain
// within ±bound. It starts at least, and rises by one at each threshold, to at most top.
type staircase struct {
	gain, bound, least, top int32
	thresholds              []int32
}

// staircase finds a channel's thresholds, near those of the real factor ideal. It appends them to the slice.
func (r *Requantizer) staircase(k *Rescaling, ideal float64, gain int32, thresholds []int32) staircase {
	code := func(sum int32) int32 { return min(max(k.apply(sum, r.Carry)+r.Zero, r.Min), r.Max) }
	for y, greatest, period := code(-k.Bound)+1, code(k.Bound), 1/ideal; y <= greatest; y++ {
		sum := int32(min(max(math.Ceil((float64(y-r.Zero)-0.5)*period), float64(-k.Bound)), float64(k.Bound)))
		for code(sum) < y {
			sum++
		}
		for code(sum-1) >= y {
			sum--
		}
		thresholds = append(thresholds, gain*sum)
	}
	return staircase{gain, gain * k.Bound, code(-k.Bound) - r.Min, r.Max - r.Min, thresholds}
}

// reach returns the largest magnitude of a threshold, and at least 1.
func (s staircase) reach() float64 {
	if len(s.thresholds) == 0 {
		return 1
	}
	return float64(max(-s.thresholds[0], s.thresholds[len(s.thresholds)-1], 1))
}

// solve looks for a start and an offset with which the factor gives the staircase.
func (s staircase) solve(f *floatRescaling, unit, factor float64) bool {
	if len(s.thresholds) == 0 {
		*f = floatRescaling{start: magicBits, offset: float32(magic + s.least)}
		return true
	}
	// The result is (sum + shift) / period, rounded, for any shift between lo and hi.
	period := 1 / float64(float32(factor))
	lo, hi := math.Inf(-1), math.Inf(1)
	for i, sum := range s.thresholds {
		shift := (float64(s.least)+float64(i)+0.5)*period - float64(sum)
		lo, hi = max(lo, shift), min(hi, shift+float64(s.gain))
	}
	// The shift is start − n × period, where both start and n must be whole.
	middle := math.Round((magic - float64(s.thresholds[0]/2+s.thresholds[len(s.thresholds)-1]/2) - lo) / period)
	for try := 0; try < 4096 && lo < hi; try++ {
		n := middle + float64((try+1)/2*(1-try%2*2))
		start := unit * (math.Floor((n*period+lo)/unit) + 1)
		exact := math.Abs(start-magic) < 1<<23 && float64(float32(magic-n)) == magic-n
		if start < n*period+hi && exact {
			*f = floatRescaling{start: magicBits + int32(start-magic)}
			f.factor, f.offset = float32(factor), float32(magic-n)
			return true
		}
	}
	return false
}

// equals reports whether f is the staircase, and notes whether it is short. Like
// the staircase it never falls, so the ends and the thresholds are all there is to check.
func (s staircase) equals(f *floatRescaling) bool {
	for i, sum := range s.thresholds {
		y := s.least + int32(i) + 1
		if f.apply(sum-s.gain) >= y || f.apply(sum) < y {
			return false
		}
	}
	least, greatest := f.apply(-s.bound), f.apply(s.bound)
	f.short = least >= math.MinInt16 && greatest <= math.MaxInt16
	positive := least >= -magicBits // below which the bits would fall as the float rises
	return positive && max(least, 0) == s.least && min(greatest, s.top) == s.least+int32(len(s.thresholds))
}
