package kernel

import "math"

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
