package csource

import (
	"math"
	"slices"
)

// dspForm returns a layer's form for the Arm cores with the DSP extension, whose SMLAD adds
// the products of two pairs of 16-bit halves.
func dspForm(w weighted) form {
	narrow := newDSPNarrow(w)
	if narrow != nil {
		return narrow
	}
	// Beside wider inputs, weights of 4 bits save only flash, and in a small layer they cost time.
	const leastPacked = 16 << 10
	if w.Bits > 4 || len(w.Codes) < leastPacked || w.depthwise() {
		w = w.inBytes()
	}
	t, ok := tile(w, 0)
	switch {
	case !ok:
		return nil
	case w.depthwise():
		return newDSPDepthwise(t)
	case w.Groups > 1:
		return nil
	}
	s := stacking(t)
	if w.vector() && w.depth() >= 4 {
		return dspVector{t, s}
	}
	if s == 1 || w.pixels() == 1 || w.out[2] > maxOffset-tileChannels {
		return nil
	}
	return dspMatrix{t, s}
}

// inBytes returns the layer with weights of 8 bits, into which each channel's factor is multiplied if it fits.
func (w weighted) inBytes() weighted {
	conv := *w.Conv
	conv.Bits = 8
	conv.Codes, conv.Bias, conv.Channels = slices.Clone(w.Codes), slices.Clone(w.Bias), slices.Clone(w.Channels)
	for c, filter := range w.filters() {
		factor := int64(w.Channels[c].Factor)
		extremes := interval{int64(slices.Min(filter)), int64(slices.Max(filter))}
		if factor*extremes.magnitude() > math.MaxInt8 {
			continue
		}
		for k, weight := range filter {
			conv.Codes[k*len(w.Channels)+c] = int8(factor * int64(weight))
		}
		conv.Bias[c], conv.Channels[c].Factor = factor*w.Bias[c], 1
	}
	w.Conv = &conv
	return w
}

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
	case t.Bits <= 4 && t.reach < 1<<19:
		return 4
	case slices.Min(t.Codes) > math.MinInt8 && t.reach < 1<<23:
		return 2
	}
	return 1
}

// pairWords returns the number of words that hold two weights of each channel of a tile.
func (s stack) pairWords() int { return tileChannels / max(int(s), 2) }

// pack returns those words, for the weights of a pair and the tile that begins at channel first.
func (s stack) pack(t tiled, first int, pair [2]int) (words []int32) {
	n := tileChannels / s.pairWords()
	for c := first; c < first+tileChannels; c += n {
		var halves [2]int32
		for i, k := range pair {
			for j := range n {
				weight := t.weight(c+j, k)
				if s == 1 {
					weight &= 0xff
				} else if s == 4 && j > 0 && k != none {
					weight += 8
				}
				halves[i] = halves[i]<<(16/n) + weight
			}
		}
		words = append(words, joinHalves(halves[0], halves[1]))
	}
	return words
}

func joinHalves(low, high int32) int32 { return low&0xffff | high<<16 }

// begin starts the sums of a stack of four, and reports whether the first products must start them instead.
func (s stack) begin(a *assembly, sums [][]register) (empty bool) {
	if s != 4 {
		return true
	}
	for p, d := range sums[3] {
		a.load(d, savedTotals+4*p)
	}
	for p, d := range sums[3] {
		a.op("add %v, %[2]v, %[2]v, lsl #4", sums[2][p], d)
		a.op("add %v, %v, %v, lsl #8", sums[1][p], sums[2][p], d)
		a.op("mov %v, %v", sums[0][p], sums[1][p])
	}
	return false
}

// saveTotal keeps the total of a pixel's inputs for begin.
func (a *assembly) saveTotal(total register, pixel int) {
	a.op("negs %[1]v, %[1]v", total)
	a.op("lsls %[1]v, %[1]v, #3", total)
	a.save(total, savedTotals+4*pixel)
}

// multiply adds the products of the words w with each pixel's pair x to sums[channel][pixel].
func (s stack) multiply(a *assembly, sums [][]register, x, w []register, spare register, first bool) {
	n := tileChannels / s.pairWords()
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
			a.dot(sum, x[p], operand, first)
		}
	}
}

// separate takes the lower channels out of the sums of channel c, and returns the power of two
// that multiplies what is left.
func (s stack) separate(a *assembly, sums [][]register, c int) (scale int) {
	if s == 1 {
		return 0
	}
	below := int(s) - 1 - c%int(s)
	for p, sum := range sums[c] {
		if below > 0 {
			a.op("sub %v, %v", sum, sums[c+1][p])
		}
	}
	return below * 16 / int(s)
}

// stream returns the constants of a kernel: for each tile, the weights of each pair and then the scalings.
func (s stack) stream(t tiled, pairs [][2]int) (words []int32) {
	shared := t.shared()
	if shared {
		words = t.words(0, false)[1:]
	}
	for _, first := range t.tiles() {
		for _, pair := range pairs {
			words = append(words, s.pack(t, first, pair)...)
		}
		for c := range t.width() {
			words = append(words, t.words(first+c, shared)...)
		}
	}
	return words
}

// start begins a kernel that goes over the tiles, whose loop is to begin at label 1. It leaves
// the end of the inputs in count.
func (a *assembly) start(t tiled, inputBytes int) {
	a.enter(frameBytes)
	a.saveBounds(inputBytes)
	if t.shared() {
		a.next(constants, 4, 5, 6)
		for i := range 3 {
			a.save(register(4+i), savedScaling+4*i)
		}
	}
}

// finish stores the codes for sums[channel][pixel], goes on to the next tile, and ends the kernel.
func (s stack) finish(a *assembly, t tiled, sums [][]register, spare []register) {
	y, shared := inputs, t.shared()
	a.load(y, savedOutputs)
	for i := range 3 {
		if shared {
			a.load(spare[1+i], savedScaling+4*i)
		}
	}
	for c := range t.width() {
		a.requantize(t.requantizer, sums[c], s.separate(a, sums, c), spare, shared)
		for p, code := range sums[c] {
			a.op("strb %v, [%v, #%d]", code, y, p*t.out[2]+c)
		}
	}
	a.end(t.out[2], y, spare[0])
}

// saveBounds keeps where the inputs and the count of outputs begin and end.
func (a *assembly) saveBounds(inputBytes int) {
	a.save(inputs, savedInputs)
	a.save(outputs, savedOutputs)
	a.op("add %v, %v", count, outputs)
	a.save(count, savedOutputsEnd)
	a.add(count, inputs, inputBytes)
	a.save(count, savedInputsEnd)
}

// end goes on from the tile whose outputs are at y to the next, and returns after the last.
func (a *assembly) end(channels int, y, temp register) {
	a.nextTile(channels, temp, func() {
		a.save(y, savedOutputs)
		a.load(inputs, savedInputs)
	}, y)
	a.leave()
}
