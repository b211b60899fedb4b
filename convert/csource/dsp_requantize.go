package csource

import (
	"fmt"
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

// words returns a channel's constants as [assembly.requantize] loads them.
func (q requantizer) words(c int, shared bool) []int32 {
	s := q.channels[c]
	switch {
	case shared:
		return []int32{s.bias}
	case q.factors:
		return []int32{s.bias, s.factor << q.up, s.multiplier, q.offset(s), s.shift}
	}
	return []int32{s.bias, s.multiplier, q.offset(s), s.shift}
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
	a.limit(q, x)
}

// base returns what a kernel adds to a code after it has saturated it. That is 0 if the
// output's range is that of a signed number, and otherwise its low end.
func (q requantizer) base() int32 {
	if q.low == ^q.high && q.high&(q.high+1) == 0 {
		return 0
	}
	return q.low
}

// offset returns a channel's offset, less the base.
func (q requantizer) offset(s scaling) int32 { return s.offset - q.base()<<s.shift }

// limit turns x, which is less the base, into a code within the output's range.
func (a *assembly) limit(q requantizer, x register) {
	span := q.high - q.low
	width := bits.Len32(uint32(span))
	if q.base() != q.low {
		a.op("ssat %[1]v, #%d, %[1]v", x, width)
		return
	}
	a.op("usat %[1]v, #%d, %[1]v", x, width)
	if span != 1<<width-1 {
		a.op("cmp %v, #%d", x, span)
		a.op("it gt")
		a.op("movgt %v, #%d", x, span)
	}
	if q.low != 0 {
		a.op("adds %v, #%d", x, uint8(q.low))
	}
}

// nextTile moves the pointers on by a tile, of which the first is that to the outputs, and goes to
// label 1 unless that was the last of so many channels.
func (a *assembly) nextTile(channels int, temp register, again func(), pointers ...register) {
	y := pointers[0]
	for _, p := range pointers {
		a.op("adds %v, #%d", p, tileChannels)
	}
	if channels <= tileChannels {
		return
	}
	a.load(temp, savedOutputsEnd)
	a.op("subs %[1]v, %[1]v, %v", temp, y)
	if channels%tileChannels == 0 {
		again()
		a.op("bne 1b")
		return
	}
	a.op("beq 4f")
	a.op("subs %v, #%d", temp, tileChannels)
	for _, p := range pointers {
		a.op("it lt")
		a.op("addlt %v, %v", p, temp)
	}
	again()
	a.op("b 1b")
	a.op("4:")
}
