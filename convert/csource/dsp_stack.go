package csource

import (
	"math"
	"slices"
)

// A stack is the number of output channels whose weights share a half, one above another.
//
// With two, a half is 256a + b. The product with the half as it is sums to 256A + B, and that with
// its low byte to B, so a word takes one instruction to unpack. With four, a half is
// 4096a + 256b + 16c + d, and the top one is cleared in turn. All but a are then stored plus 8,
// so their sums start from −8 times the total of the inputs.
//
// With one, a and b are plain bytes, which take an instruction each.
type stack int

// stacking returns the highest stack in which no weight and no sum overflows.
func stacking(t tiled) stack {
	switch {
	case t.wide():
		return 1
	case t.Bits <= 4 && t.reach < 1<<19:
		return 4
	case slices.Min(t.Codes) > math.MinInt8 && t.reach < 1<<23:
		return 2
	}
	return 1
}

// sharing returns the number of channels whose weights are in one word.
func (s stack) sharing() int { return max(int(s), 2) }

// pairWords returns the number of words that hold two weights of each of so many channels.
func (s stack) pairWords(channels int) int { return ceilDiv(channels, s.sharing()) }

// scale returns the power of two that multiplies the sums of a tile's channel c.
func (s stack) scale(c int) int { return (int(s) - 1 - c%int(s)) * 16 / int(s) }

// summed returns the number of sums that a tile of so many channels needs for each pixel.
func (s stack) summed(channels int) int {
	if s == 4 {
		return tileChannels
	}
	return channels
}

// pack returns the word for the weights of a pair, and the channels that begin at first.
func (s stack) pack(t tiled, first int, pair [2]int) int32 {
	var halves [2]int32
	for i, k := range pair {
		for j := range s.sharing() {
			weight := t.weight(first+j, k)
			if s == 1 {
				weight &= 0xff
			} else if s == 4 && j > 0 && k != none {
				weight += 8
			}
			halves[i] = halves[i]<<(16/s.sharing()) + weight
		}
	}
	return joinHalves(halves[0], halves[1])
}

func joinHalves(low, high int32) int32 { return low&0xffff | high<<16 }

// stream returns the constants of a kernel. For each tile, they are the starts of its sums if the requantizer is
// straight, the weights of each pair, and the scalings.
func (s stack) stream(t tiled, pairs [][2]int) (words []int32) {
	shared := t.shared()
	if shared {
		words = t.words(0, 0, false)[1:]
	}
	for first := 0; first < t.out[2]; first += tileChannels {
		width := min(t.out[2]-first, tileChannels)
		for c := 0; t.requantizer.straight && c < s.summed(width); c++ {
			var start int32
			for below := c; below < width && below/int(s) == c/int(s); below++ {
				start += t.channels[first+below].bias << s.scale(below)
			}
			words = append(words, start)
		}
		for _, pair := range pairs {
			for c := 0; c < width; c += s.sharing() {
				words = append(words, s.pack(t, first+c, pair))
			}
		}
		for c := range width {
			words = append(words, t.words(first+c, s.scale(c), shared)...)
		}
	}
	return words
}

// A progress is what a tile's sums hold.
type progress int

const (
	empty    progress = iota
	seeded            // the last pixel's hold the start of all
	underWay          // each holds its own
)

// begin prepares sums[channel][pixel] for their first products. It may change four spare registers.
func (s stack) begin(a *assembly, t tiled, sums [][]register, spare []register) progress {
	if s != 4 && !t.requantizer.straight {
		return empty
	}
	if s != 4 {
		for _, channel := range sums {
			a.next(constants, channel[len(channel)-1])
		}
		return seeded
	}
	for p, d := range sums[3] {
		a.load(d, savedTotals+4*p)
	}
	if t.requantizer.straight {
		a.next(constants, spare...)
	}
	for p, d := range sums[3] {
		a.op("add %v, %[2]v, %[2]v, lsl #4", sums[2][p], d)
		a.op("add %v, %v, %v, lsl #8", sums[1][p], sums[2][p], d)
		if !t.requantizer.straight {
			a.op("mov %v, %v", sums[0][p], sums[1][p])
			continue
		}
		for c, channel := range sums {
			a.op("add %v, %v, %v", channel[p], sums[max(c, 1)][p], spare[c])
		}
	}
	return underWay
}

// saveTotal keeps the total of a pixel's inputs for begin.
func (a *assembly) saveTotal(total register, pixel int) {
	a.op("negs %[1]v, %[1]v", total)
	a.op("lsls %[1]v, %[1]v, #3", total)
	a.save(total, savedTotals+4*pixel)
}

// multiply adds the products of the words w with each pixel's pair x to sums[channel][pixel].
func (s stack) multiply(a *assembly, sums [][]register, x, w []register, spare register, held progress) {
	n := s.sharing()
	for c, channel := range sums {
		operand := w[c/n]
		switch {
		case s == 1 && c%n == 0:
			a.op("sxtb16 %v, %v, ror #8", spare, operand)
			operand = spare
		case s == 4 && c == 1:
			a.op("bic %[1]v, %[1]v, #0xf000f000", operand)
		case s == 4 && c > 1:
			a.op("and %[1]v, %[1]v, #%#x", operand, 0xffff>>(4*c)*0x10001)
		case c%n > 0:
			a.op("sxtb16 %[1]v, %[1]v", operand)
		}
		for p, sum := range channel {
			from := [...]register{empty: none, seeded: channel[len(channel)-1], underWay: sum}
			a.dot(sum, x[p], operand, from[held])
		}
	}
}

// separate takes the lower channels out of the sums of channel c, and returns the power of two
// that multiplies what is left.
func (s stack) separate(a *assembly, sums [][]register, c int) (scale int) {
	for p, sum := range sums[c] {
		if s.scale(c) > 0 && c+1 < len(sums) {
			a.op("sub %v, %v", sum, sums[c+1][p])
		}
	}
	return s.scale(c)
}
