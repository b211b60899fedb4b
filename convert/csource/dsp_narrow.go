package csource

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
)

// A dspNarrow multiplies weights of 4 bits by codes of 4 bits, four products to an SMLAD.
//
// The codes of two pixels share a half, as low + 4096 × high, so the sum of its products holds both
// pixels' sums. The low one has 12 bits. So a window is cut into segments in which, as the weights
// prove, no input can overflow them, and the sums are drawn off after each.
//
// The packed codes lie in a strip: for each of a few columns of the input, its rows under the window.
// Neighbouring windows overlap there. Some weights are stored plus 8, as in a [stack], so a segment needs
// the total of its halves. For that, a running total begins the strip and follows each group of words.
type dspNarrow struct {
	tiled
	segment int // its quads, which are four channels of one tap
}

const (
	narrowLevels = 16
	fieldBits    = 12
	maxSegment   = 18 // quads, all of which are written out
	minSegment   = 4  // fewer do not pay for drawing off the sums, unless there is just one segment
	maxGroup     = 4
	maxStrip     = 16 // output columns
)

func newDSPNarrow(w weighted) form {
	codes := w.codes()
	if w.Bits > 4 || w.Groups > 1 || codes.high-codes.low >= narrowLevels || w.in[2] < 4 || w.Dilation[1] > 1 {
		return nil
	}
	t, ok := tile(w, codes.low+narrowLevels/2)
	n := dspNarrow{tiled: t}
	if !ok || t.reach >= 1<<15-1 || n.across() < 2 || 2*w.out[2] > maxOffset {
		return nil
	}
	quads := n.Size[1] * n.columnQuads()
	for n.segment = min(quads, maxSegment); n.segment >= min(minSegment, quads); n.segment-- {
		if quads%n.segment == 0 && n.secondColumn()+12*n.segment <= maxOffset && n.safe() {
			return n
		}
	}
	return nil
}

// partner returns how many rows and columns of outputs lie between the two pixels of a half.
// A single row is cut in two.
func (n dspNarrow) partner() [2]int {
	if n.out[0] > 1 {
		return [2]int{1, 0}
	}
	return [2]int{0, n.out[1] / 2}
}

// across returns the columns of outputs that the low pixels cover.
func (n dspNarrow) across() int      { return n.out[1] - n.partner()[1] }
func (n dspNarrow) pixelQuads() int  { return (n.in[2] + 3) / 4 }
func (n dspNarrow) columnQuads() int { return n.Size[0] * n.pixelQuads() }
func (n dspNarrow) columnWords() int { return 2*n.columnQuads() + n.columnQuads()/n.group() }

// group returns the quads between two running totals.
func (n dspNarrow) group() int {
	size := maxGroup
	for n.pixelQuads()%size != 0 || n.segment%size != 0 {
		size--
	}
	return size
}

// secondColumn returns the bytes from one window to the next.
func (n dspNarrow) secondColumn() int { return 4 * n.Stride[1] * n.columnWords() }

func (n dspNarrow) stripBytes(outputs int) int {
	return 4*((outputs-1)*n.Stride[1]+n.Size[1])*n.columnWords() + 4
}

// strip returns the output columns of a strip: as many as fit nine bytes for each weight of a channel.
func (n dspNarrow) strip() int {
	outputs, room := min(n.across()&^1, maxStrip), 9*n.depth()-n.in[2]
	for outputs > 2 && n.stripBytes(outputs) > room {
		outputs -= 2
	}
	return outputs
}

func (n dspNarrow) workspace() int { return n.stripBytes(n.strip()) + n.in[2] }

// segments returns the indices of the weights that go with each word of each segment.
func (n dspNarrow) segments() [][][2]int {
	var pairs [][2]int
	for column := range n.Size[1] {
		for row := range n.Size[0] {
			pairs = append(pairs, wordPairs((row*n.Size[1]+column)*n.in[2], n.in[2])...)
		}
	}
	return slices.Collect(slices.Chunk(pairs, 2*n.segment))
}

func (n dspNarrow) gather(c int, pairs [][2]int) (weights []int8) {
	for _, pair := range pairs {
		weights = append(weights, int8(n.weight(c, pair[0])), int8(n.weight(c, pair[1])))
	}
	return weights
}

// safe reports whether every segment's sums fit their field.
func (n dspNarrow) safe() bool {
	centred := interval{-narrowLevels / 2, narrowLevels/2 - 1}
	for _, pairs := range n.segments() {
		for c := range n.weights {
			if centred.products(n.gather(c, pairs)).magnitude() >= 1<<(fieldBits-1) {
				return false
			}
		}
	}
	return true
}

func (n dspNarrow) leastByte() uint8 { return uint8(n.codes().low) }

// lowered returns what is taken from the byte of a low code, so that no code's byte wraps around.
func (n dspNarrow) lowered() uint8 {
	if n.leastByte() > math.MaxUint8-narrowLevels+1 {
		return n.leastByte()
	}
	return 0
}

// stream returns, for each tile, its segments and then its scalings. A segment is where its four sums
// start, and a word for each pair: each byte has the weights of two channels, as 16a + b + 8.
func (n dspNarrow) stream() (words []int32) {
	// A low code is stored plus this, which each sum's start takes away.
	segments, excess := n.segments(), int64(n.leastByte()-n.lowered())+narrowLevels/2
	for _, first := range n.tiles() {
		for _, pairs := range segments {
			start := func(c int) int32 { return int32(-excess * total(n.gather(first+c, pairs))) }
			words = append(words, 16*start(0)+start(1), start(1), 16*start(2)+start(3), start(3))
			for _, pair := range pairs {
				half := func(k int) int32 {
					two := func(c int) int32 { return (16*n.weight(first+c, k) + n.weight(first+c+1, k) + 8) & 0xff }
					return two(0)<<8 | two(2)
				}
				words = append(words, joinHalves(half(pair[0]), half(pair[1])))
			}
		}
		for _, s := range n.channels[first:][:n.width()] {
			words = append(words, s.bias, s.multiplier, n.offset(s), joinHalves(s.shift, s.factor<<n.up))
		}
	}
	return words
}

func (n dspNarrow) define(f *file, id string) {
	// One turn of the loop that packs takes a few quads. It says of each whether a total follows.
	turn := make([]bool, n.group())
	turn[n.group()-1] = true
	if n.pixelQuads()%maxGroup == 0 {
		turn = slices.Repeat(turn, maxGroup/n.group())
	}
	array(f, codeType(integer.Int32), id+"_constants", n.stream())
	f.code += 3 * driverBytes
	f.need("cortex-m4/pack")
	f.define("%s", f.render("cortex-m4/narrow", map[string]any{
		"Reader": n.reader(id), "Partner": n.partner(), "Across": n.across(), "Strip": n.strip(),
		"StripBytes": n.stripBytes(n.strip()), "Second": n.secondColumn(), "Turn": turn,
		"Lowered": n.lowered(), "Least": n.leastByte() % narrowLevels, "Multiply": f.kernel(id+"_multiply", n.assemble()),
	}))
}

// assemble returns the kernel for two neighbouring windows of a strip, which are four pixels.
func (n dspNarrow) assemble() *assembly {
	const savedSums = savedTotals // eight words, each with two sums of 16 bits
	a, segments := new(assembly), len(n.segments())
	sums, spare := [][]register{{2, 3}, {4, 5}, {6, 7}, {8, 9}}, []register{10, 11, 12, 13}
	slot := func(c, p int) int { return savedSums + 8*c + 4*p }
	a.enter(savedSums + 32)
	a.saveBounds(4 * n.Size[1] * n.columnWords())
	a.op("1:")
	if segments > 1 {
		a.op("movs %v, #0", count)
		for i := range 8 {
			a.save(count, savedSums+4*i)
		}
		a.op("b 3f")
		a.op("2:")
		for i := range 8 {
			a.save(sums[i/2][i%2], savedSums+4*i)
		}
		a.op("3:")
	}
	n.multiply(a, sums, spare)

	// Each sum is now 65536 × high + 16 × low. Taking 15 × low away leaves room to add up the segments.
	minus15, earlier := spare[3], spare[:3]
	a.op("mvn %v, #0xef00", minus15) // in units of 4096
	a.op("sub %v, #0xff", minus15)
	for i := range 8 {
		sum, before := sums[i/2][i%2], earlier[i%3]
		if segments == 1 {
			a.op("smlawb %[1]v, %v, %[1]v, %[1]v", sum, minus15)
			continue
		}
		for j := i; i%3 == 0 && j < min(i+3, 8); j++ {
			a.load(earlier[j%3], slot(j/2, j%2))
		}
		if i == 6 {
			a.load(earlier[2], savedInputsEnd)
		}
		a.op("add %v, %v", before, sum)
		a.op("smlawb %v, %v, %v, %v", sum, minus15, sum, before)
	}
	if segments > 1 {
		a.op("cmp %v, %v", inputs, earlier[2])
		a.op("bne 2b")
	}
	n.finish(a, sums, spare, slot(3, 0))
	return a
}

// multiply sums one segment. It leaves 16 times each channel's sum.
func (n dspNarrow) multiply(a *assembly, sums [][]register, spare []register) {
	x, w, temp := spare[:2], spare[2], spare[3]
	load := func(x []register, at int) {
		a.op("ldr %v, [%v, #%d]", x[1], inputs, at+n.secondColumn())
		a.op("ldr %v, [%v, #%d]", x[0], inputs, at)
	}
	at := 4
	for _, channel := range sums {
		a.next(constants, channel[0])
	}
	for step := range 2 * n.segment {
		a.next(constants, w)
		load(x, at)
		at += 4
		if (step+1)%(2*n.group()) == 0 {
			at += 4
		}
		for c, channel := range sums {
			if c%2 == 0 {
				a.op("sxtb16 %v, %v, ror #%d", temp, w, 8-4*c)
			} else {
				a.op("and %[1]v, %[1]v, #0x000f000f", temp)
			}
			from := channel[min(step, 1)]
			a.op("smlad %v, %v, %v, %v", channel[1], x[1], temp, from)
			a.dot(channel[0], x[0], temp, false)
		}
	}
	before := spare[2:] // the running totals are times −128
	load(before, 0)
	load(x, at-4)
	a.add(inputs, inputs, at-4)
	for p, total := range x {
		a.op("sub %v, %v", total, before[p])
	}
	for c := 0; c < tileChannels; c += 2 {
		for p, total := range x {
			a.op("sub %v, %v", sums[c][p], sums[c+1][p])
			a.op("add %[1]v, %v, %[1]v, lsl #4", sums[c+1][p], total)
		}
	}
}

// finish stores the codes. The last channel's sums wait in the frame, which frees two registers.
func (n dspNarrow) finish(a *assembly, sums [][]register, spare []register, waiting int) {
	y, channels, lows := inputs, n.out[2], sums[3]
	bias, multiplier, offset, shift := spare[0], spare[1], spare[2], spare[3]
	partner := n.partner()[0]*n.out[1]*channels + n.partner()[1]*channels
	a.save(lows[0], waiting)
	a.save(lows[1], waiting+4)
	a.load(y, savedOutputs)
	for c := range n.width() {
		highs := sums[c%3]
		if c == 3 {
			a.load(highs[0], waiting)
			a.load(highs[1], waiting+4)
		}
		a.next(constants, spare...)
		for p, both := range highs { // the factor is the top half of shift
			a.op("smlabt %v, %v, %v, %v", lows[p], both, shift, bias)
			a.op("add %v, #0x8000", both)
			a.op("smlatt %[1]v, %[1]v, %v, %v", both, shift, bias)
		}
		for half, pixels := range [][]register{lows, highs} {
			at, far := half*partner+c, 0
			if at+channels > maxOffset {
				at, far = c, partner
			}
			a.add(y, y, far)
			for p, x := range pixels {
				a.rescale(n.requantizer, x, bias, multiplier, offset, shift)
				a.op("strb %v, [%v, #%d]", x, y, at+p*channels)
			}
			a.add(y, y, -far)
		}
	}
	a.end(channels, y, spare[0])
}
