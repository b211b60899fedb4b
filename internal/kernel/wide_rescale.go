package kernel

import (
	"math"
	"slices"
)

// A WideRescale turns the sums of a [WideConv] into int16, where they fit 32 bits. For each channel:
//
//	dst = clamp(((high<<8 + low + bias) × multiplier + 2^shift/2) >> shift, Limits)
type WideRescale struct {
	Limits [2]int32
	table  Table[int32]
}

// The rows of a WideRescale's table. The sweep drops 16 bits of the product before it rounds.
// For a smaller shift it first moves the sum to the left, within a bound that saturates any result.
const (
	rowBias = iota
	rowBound
	rowLeft
	rowMultiplier
	rowShift
	wideRescaleRows
)

// NewWideRescale returns a rescale whose channels are still to be set.
func NewWideRescale(channels int) *WideRescale {
	return &WideRescale{table: NewTable[int32](wideRescaleRows, channels)}
}

// Set sets a channel, and reports whether its multiplier has 15 bits and its shift is 1 to 47.
func (r *WideRescale) Set(channel int, bias, multiplier int32, shift int) bool {
	left := max(17-shift, 0)
	entries := [...]int32{
		rowBias: bias, rowBound: math.MaxInt32 >> left, rowLeft: int32(left),
		rowMultiplier: multiplier, rowShift: int32(shift + left - 17),
	}
	for row, entry := range entries {
		for j := channel; j < r.table.period; j += r.table.channels {
			r.table.repeated(row)[j] = entry
		}
	}
	return multiplier>>14 == 1 && shift >= 1 && shift <= 47
}

// Apply sets dst from the sums of whole pixels.
func (r *WideRescale) Apply(dst []int16, high, low []int32) {
	n, t, lo, hi := swept(len(dst)), r.table, r.Limits[0], r.Limits[1]
	if n > 0 {
		active.rescaleWide(first(dst, n), first(high, n), first(low, n), t.rows(wideRescaleRows), t.period, lo, hi)
	}
	for i, j := n, n%t.period; i < len(dst); i, j = i+1, t.next(j) {
		entry := func(row int) int32 { return t.data[row*t.period+j] }
		sum := min(max(high[i]<<8+low[i]+entry(rowBias), ^entry(rowBound)), entry(rowBound)) << entry(rowLeft)
		twice := int32(int64(sum)*int64(entry(rowMultiplier))>>16) >> entry(rowShift)
		dst[i] = int16(min(max((twice+1)>>1, lo), hi))
	}
}

// A Multiplier rescales as TFLite does. It multiplies by Mantissa / 2^31, halves up, and then
// divides by 2^Shift, halves away from zero. Neither is negative, and Shift is under 32.
type Multiplier struct{ Mantissa, Shift int32 }

func (m Multiplier) apply(x int32) int32 {
	x = int32((int64(x)*int64(m.Mantissa) + 1<<30) >> 31)
	return (x + m.half() + x>>31&m.nudge()) >> m.Shift
}

func (m Multiplier) half() int32  { return int32(uint32(1) << m.Shift >> 1) }
func (m Multiplier) nudge() int32 { return -min(m.Shift, 1) }

// A WideSum adds int16 as TFLite does:
//
//	dst = clamp(out(a(x << 15) + b(y << 15)), lo, hi)
type WideSum struct {
	a, b, out Multiplier
	lo, hi    int32
	constants []int32 // a vector for each of the multipliers' parts
}

// NewWideSum returns the sum for an a and a b of at most a half.
func NewWideSum(a, b, out Multiplier, lo, hi int32) *WideSum {
	s := &WideSum{a: a, b: b, out: out, lo: lo, hi: hi}
	for _, m := range [...]Multiplier{a, b, out} {
		for _, part := range [...]int32{m.Mantissa >> 16, m.Mantissa & 0xffff, m.half(), m.nudge(), m.Shift} {
			s.constants = append(s.constants, slices.Repeat([]int32{part}, sweepWidth)...)
		}
	}
	return s
}

// Apply sets dst to the sums of x and y.
func (s *WideSum) Apply(dst, x, y []int16) {
	n := swept(len(dst))
	if n > 0 {
		active.addWide(first(dst, n), first(x, n), first(y, n), s.constants, s.lo, s.hi)
	}
	for i := n; i < len(dst); i++ {
		sum := s.a.apply(int32(x[i])<<15) + s.b.apply(int32(y[i])<<15)
		dst[i] = int16(min(max(s.out.apply(sum), s.lo), s.hi))
	}
}
