package csource

import (
	"fmt"
	"math"
	"math/bits"
)

// shifted returns the operand r × 2^by.
func shifted(r register, by int) string {
	switch {
	case by > 0:
		return fmt.Sprintf("%v, lsl #%d", r, by)
	case by < 0:
		return fmt.Sprintf("%v, asr #%d", r, -by)
	}
	return r.String()
}

// words returns a channel's constants as [assembly.requantizeAll] loads them, for sums that are times 2^scale.
func (q requantizer) words(c, scale int, shared bool) []int32 {
	s := q.channels[c]
	switch {
	case q.straight:
		return []int32{s.multiplier, s.offset << scale}
	case shared:
		return []int32{s.bias}
	case q.factors:
		return []int32{s.bias, s.factor << q.up, s.multiplier, q.offset(s), s.shift}
	}
	return []int32{s.bias, s.multiplier, q.offset(s), s.shift}
}

// requantizeAll turns sums[channel][pixel] into codes. Before each channel it calls scale, which returns
// the power of two that multiplies its sums. Those of a straight requantizer hold their biases already.
func (a *assembly) requantizeAll(q requantizer, sums [][]register, scale func(c int) int, spare []register) {
	if !q.straight {
		for c, channel := range sums {
			a.requantize(q, channel, scale(c), spare, a.sharedScaling)
		}
		return
	}
	for c, channel := range sums {
		if c%2 == 0 {
			a.next(constants, spare[:2*min(2, len(sums)-c)]...)
		}
		multiplier, offset, shift := spare[c%2*2], spare[c%2*2+1], scale(c)+int(q.channels[0].shift)
		for _, x := range channel {
			a.op("smmla %[1]v, %[1]v, %v, %v", x, multiplier, offset)
		}
		for _, x := range channel {
			a.limit(q.low, q.high, x, shift, multiplier)
		}
	}
}

// requantize turns the sums of one channel, each times 2^scale, into codes. It loads the channel's
// constants to four spare registers, the last three of which hold theirs already if they are shared.
func (a *assembly) requantize(q requantizer, sums []register, scale int, spare []register, shared bool) {
	bias, multiplier, offset, shift := spare[0], spare[1], spare[2], spare[3]
	switch {
	case shared:
		a.next(constants, bias)
	case q.factors:
		factor := multiplier
		a.next(constants, bias, factor)
		for _, x := range sums {
			if scale > 0 {
				a.op("asr %[1]v, %[1]v, #%d", x, scale)
			}
			a.op("mla %[1]v, %[1]v, %v, %v", x, factor, bias)
		}
		a.next(constants, multiplier, offset, shift)
	default:
		a.next(constants, spare[:4]...)
	}
	for _, x := range sums {
		if !q.factors {
			a.op("add %v, %v, %s", x, bias, shifted(x, q.up-scale))
		}
	}
	for _, x := range sums {
		a.rescale(q, x, bias, multiplier, offset, shift)
	}
}

// rescale turns x into a code. It may change temp.
func (a *assembly) rescale(q requantizer, x, temp, multiplier, offset, shift register) {
	if q.ties {
		a.op("add %v, %v, %v, asr #31", temp, offset, x)
		a.op("smmlar %[1]v, %[1]v, %v, %v", x, multiplier, temp)
	} else {
		a.op("smmla %[1]v, %[1]v, %v, %v", x, multiplier, offset)
	}
	a.op("asrs %[1]v, %[1]v, %v", x, shift)
	a.limit(q.low, q.high, x, 0, none)
}

// base returns what a kernel adds to a code after it has saturated it. That is 0 if the
// range is that of a signed number, and otherwise its low end.
func base(low, high int32) int32 {
	if low == ^high && high&(high+1) == 0 {
		return 0
	}
	return low
}

// offset returns a channel's offset, less the base.
func (q requantizer) offset(s scaling) int32 { return s.offset - base(q.low, q.high)<<s.shift }

// limit turns x >> shift, which is less the base, into a code from low to high. Beyond a byte it may change temp.
func (a *assembly) limit(low, high int32, x register, shift int, temp register) {
	span := high - low
	width := bits.Len32(uint32(span))
	if base(low, high) != low {
		a.op("ssat %v, #%d, %s", x, width, shifted(x, -shift))
		return
	}
	a.op("usat %v, #%d, %s", x, width, shifted(x, -shift))
	if span != 1<<width-1 {
		most := fmt.Sprint("#", span)
		if span > math.MaxUint8 {
			a.op("movw %v, %s", temp, most)
			most = temp.String()
		}
		a.op("cmp %v, %s", x, most)
		a.op("it gt")
		a.op("movgt %v, %s", x, most)
	}
	a.add(x, x, int(low))
}
