package kernel

import (
	"math"
	"slices"
)

// A Requantizer turns each channel's 32-bit sums into int8 codes. With the
// channel's [Rescaling], a sum s becomes
//
//	y = (s × Pre × Multiplier + Carry) >> 32
//	(y + Half − (uint32(y) >> Sign)) >> Shift + Zero, saturated to Min and Max.
type Requantizer struct {
	Channels       []Rescaling
	Carry          uint32
	Zero, Min, Max int32

	factors []float32 // nil, or for each channel one that gives the same codes
}

// A Rescaling is for sums of at most Bound in magnitude, and Bound × Pre must
// fit in 32 bits. A Sign of 31 rounds negative halves down, and one of 32 up.
type Rescaling struct{ Pre, Multiplier, Half, Sign, Shift, Bound int32 }

func (r *Rescaling) apply(sum int32, carry uint32) int32 {
	y := int32((int64(sum*r.Pre)*int64(r.Multiplier) + int64(carry)) >> 32)
	return (y + r.Half - int32(uint32(y)>>r.Sign)) >> r.Shift
}

// A sum that starts from magicBits is, while it is below 2²² in magnitude, the
// float32 that is so much more than magic. One multiply-add then rescales it.
const magic, magicBits = 3 << 22, 0x4b400000

// fit looks for float32 factors, which take a fifth of the instructions.
func (r *Requantizer) fit() {
	factors := make([]float32, len(r.Channels))
	for c := range r.Channels {
		k := &r.Channels[c]
		if k.Multiplier == 0 && k.Bound < 1<<29 {
			continue
		}
		// With 22 bits, a factor's product with magic is exact.
		ideal := math.Ldexp(float64(k.Pre)*float64(k.Multiplier), -32-int(k.Shift))
		above := (bits(float32(ideal)) + 3) &^ 3
		tries := []float32{math.Float32frombits(above), math.Float32frombits(above + 4), math.Float32frombits(max(above, 4) - 4)}
		i := slices.IndexFunc(tries, func(factor float32) bool { return r.agrees(k, factor) })
		if i < 0 {
			return
		}
		factors[c] = tries[i]
	}
	r.factors = factors
}

// agrees reports whether the factor gives k's code for every sum. Neither ever
// falls as the sum rises, so it is enough that they step at the same sums.
func (r *Requantizer) agrees(k *Rescaling, factor float32) bool {
	if k.Bound >= 1<<29 || k.apply(0, r.Carry) != 0 || float64(math.Float32frombits(uint32(magicBits+k.Bound)))*float64(factor) >= 1<<30 {
		return false
	}
	lo, hi, offset := r.Min-r.Zero, r.Max-r.Zero, -magic*factor
	exact := func(sum int32) int32 { return min(max(k.apply(sum, r.Carry), lo), hi) }
	fast := func(sum int32) int32 { return min(max(scaleBits(magicBits+sum, factor, offset), lo), hi) }
	least, greatest := exact(-k.Bound), exact(k.Bound)
	if fast(-k.Bound) != least || fast(k.Bound) != greatest {
		return false
	}
	for y, period := least+1, 1/float64(factor); y <= greatest; y++ {
		// The step up to y must lie at this sum or beside it.
		sum := int32(min(max(math.Ceil((float64(y)-0.5)*period), float64(1-k.Bound)), float64(k.Bound)))
		below, above := exact(sum-1), exact(sum)
		if above < y {
			sum, below, above = sum+1, above, exact(sum+1)
		} else if below >= y {
			sum, below, above = sum-1, exact(sum-2), below
		}
		if below >= y || above < y || fast(sum-1) >= y || fast(sum) < y {
			return false
		}
	}
	return true
}

// headerRows returns the rows of a header that has the requantizer's.
func (r *Requantizer) headerRows() int {
	if r.factors != nil {
		return 3
	}
	return 6
}

// setColumn fills a column of a header for channel c, whose sums are to start from start.
func (r *Requantizer) setColumn(header []byte, column, c int, start int32) {
	k := r.Channels[c]
	rows := []int32{start, k.Pre, k.Multiplier, k.Half, k.Sign, k.Shift}
	if r.factors != nil {
		offset := float32(k.apply(0, r.Carry)) - magic*r.factors[c]
		rows = append(rows[:0], start+magicBits, int32(bits(r.factors[c])), int32(bits(offset)))
	}
	entries := View[int32](header)
	for i, v := range rows {
		entries[i*len(entries)/len(rows)+column] = v
	}
}

// ending returns the one that stores the codes in y.
func (r *Requantizer) ending(k *codeKernels, y Image) ending {
	e := saturate(r.Zero, r.Min, r.Max, y)
	e.carry = uint64(r.Carry)
	if r.factors != nil {
		e.flags |= flagFloat
	} else if slices.ContainsFunc(r.Channels, func(c Rescaling) bool { return c.Pre != 1 || c.Sign != 32 }) {
		e.flags |= flagFull
	}
	for i := range k.lanes {
		e.order[i] = byte(i%(k.lanes/4)*4 + i/(k.lanes/4))
	}
	return e
}

// saturate returns the ending that adds zero, saturates, and stores the code in y.
func saturate(zero, lo, hi int32, y Image) ending {
	e := ending{flags: flagCodes, zero: uint32(uint16(zero-lo)) * 0x00010001, top: repeated(hi - lo), lift: repeated(lo + y.lift)}
	if e.zero != 0 {
		e.flags |= flagZero
	}
	if e.top != math.MaxUint32 || e.lift != 0 {
		e.flags |= flagTrim
	}
	return e
}
