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
// Neighbouring windows overlap there. A segment takes the same part of each of its window's columns.
// Each part is followed by the total of its halves, since some weights are stored plus 8, as in a [stack].
type dspNarrow struct {
	tiled
	part int // the quads in a part; a quad is four channels of one tap
}

const (
	narrowLevels = 16
	fieldBits    = 12
	maxSegment   = 18 // quads, all of which are written out
	minSegment   = 4  // fewer do not pay for drawing off the sums, unless there is just one segment
	maxStrip     = 16 // output columns
	shortColumn  = 12 // quads, whose packing is written out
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
	quads := n.columnQuads()
	for n.part = min(quads, maxSegment/n.Size[1]); n.part > 0; n.part-- {
		pays := n.part == quads || n.part*n.Size[1] >= minSegment
		if pays && quads%n.part == 0 && n.stripBytes(2) <= maxOffset && n.safe() {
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
func (n dspNarrow) columnWords() int { return 2*n.columnQuads() + n.columnQuads()/n.part }

// secondColumn returns the bytes from one window to the next.
func (n dspNarrow) secondColumn() int { return 4 * n.Stride[1] * n.columnWords() }

func (n dspNarrow) stripBytes(outputs int) int {
	return 4 * ((outputs-1)*n.Stride[1] + n.Size[1]) * n.columnWords()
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

// columns returns the window's columns in the order of their use. Where it can, the second window's
// column is the first window's next, so that it is loaded once.
func (n dspNarrow) columns() (order []int) {
	for first := range min(n.Stride[1], n.Size[1]) {
		for column := first; column < n.Size[1]; column += n.Stride[1] {
			order = append(order, column)
		}
	}
	return order
}

// segments returns the indices of the weights that go with each step of each segment.
func (n dspNarrow) segments() [][][2]int {
	var pairs [][2]int
	channels := n.in[2]
	for row := range n.Size[0] {
		for _, pair := range wordPairs(row*n.Size[1]*channels, channels) {
			for _, column := range n.columns() {
				moved := pair
				for i, k := range pair {
					if k != none {
						moved[i] += column * channels
					}
				}
				pairs = append(pairs, moved)
			}
		}
	}
	return slices.Collect(slices.Chunk(pairs, 2*n.part*n.Size[1]))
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

// group returns the quads that the loop that packs takes at a time.
func (n dspNarrow) group() int {
	quads := 4
	for n.pixelQuads()%quads != 0 || n.part%quads != 0 {
		quads--
	}
	return quads
}

func (n dspNarrow) define(f *file, id string) {
	unroll := 1
	if n.columnQuads() <= shortColumn {
		unroll = shortColumn
	}
	array(f, codeType(integer.Int32), id+"_constants", n.stream())
	f.code += 3 * driverBytes
	f.need("cortex-m4/pack")
	f.define("%s", f.render("cortex-m4/narrow", map[string]any{
		"Reader": n.reader(id), "Partner": n.partner(), "Across": n.across(), "Strip": n.strip(),
		"StripBytes": n.stripBytes(n.strip()), "Second": n.secondColumn(),
		"Part": n.part, "Group": n.group(), "Unroll": unroll,
		"Lowered": n.lowered(), "Least": n.leastByte() % narrowLevels,
		"Multiply": f.kernel(id+"_multiply", n.assemble()),
	}))
}
