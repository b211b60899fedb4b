package engine

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// A Requantizer turns each channel's 32-bit sums into codes. With the
// channel's [Rescaling], a sum s becomes
//
//	y = (s × Pre × Multiplier + Carry) >> 32
//	(y + Half − (uint32(y) >> Sign)) >> Shift + Zero, saturated to Min and Max.
type Requantizer struct {
	Channels       []Rescaling
	Carry          uint32
	Zero, Min, Max int32
	Wide           bool // the codes are int16, and Zero is 0

	floats []floatRescaling // nil, or for each channel one that gives the same codes
}

// A Rescaling is for sums of at most Bound in magnitude, and Bound × Pre must
// fit in 32 bits. A Sign of 31 rounds negative halves down, and one of 32 up.
type Rescaling struct{ Pre, Multiplier, Half, Sign, Shift, Bound int32 }

func (r Rescaling) apply(sum int32, carry uint32) int32 {
	y := int32((int64(sum*r.Pre)*int64(r.Multiplier) + int64(carry)) >> 32)
	return (y + r.Half - int32(uint32(y)>>r.Sign)) >> r.Shift
}

// headerRows returns the rows of a panel's header: the sums' starts, and then the requantizer's constants.
func (r *Requantizer) headerRows() int {
	if r.floats != nil {
		return 3
	}
	return 6
}

// setColumn fills a column of a header for channel c, whose sums are to start from start.
func (r *Requantizer) setColumn(header []byte, column, c int, start int32) {
	k := r.Channels[c]
	rows := []int32{start, k.Pre, k.Multiplier, k.Half, k.Sign, k.Shift}
	if r.floats != nil {
		f := r.floats[c]
		rows = append(rows[:0], start+f.start, int32(math.Float32bits(f.factor)), int32(math.Float32bits(f.offset)))
	}
	entries := parallel.View[int32](header)
	for i, v := range rows {
		entries[i*len(entries)/len(rows)+column] = v
	}
}

// epilogue returns the one that stores the codes in y.
func (r *Requantizer) epilogue(y Image) epilogue {
	e := saturate(r.Zero, r.Min, r.Max, y)
	e.carry = uint64(r.Carry)
	if r.floats != nil {
		e.flags, e.zero = e.flags|flagFloat, magicBits
		if !slices.ContainsFunc(r.floats, func(f floatRescaling) bool { return !f.short }) {
			e.flags |= flagShort
		}
	} else if slices.ContainsFunc(r.Channels, func(c Rescaling) bool { return c.Pre != 1 || c.Sign != 32 }) {
		e.flags |= flagFull
	}
	return e
}

// saturate returns the epilogue that adds zero, saturates, and stores the code in y.
func saturate(zero, lo, hi int32, y Image) epilogue {
	if y.Wide {
		trims := lo > math.MinInt16 || hi < math.MaxInt16
		return epilogue{flags: flagCodes | flagTrim*uint32(flag(trims)), top: repeatedWide(hi), lift: repeatedWide(lo)}
	}
	// The microkernel saturates code − lo to 0 and top, as an unsigned byte.
	e := epilogue{flags: flagCodes | flagBytes, zero: repeatedWide(zero - lo)}
	e.top, e.lift = repeated(hi-lo), repeated(lo+y.lift)
	if e.top != math.MaxUint32 || e.lift != 0 {
		e.flags |= flagTrim
	}
	return e
}
