package csource

import (
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A Helium vector holds 16 codes, 8 codes as int16, or 4 sums.
const vectorCodes, vectorHalves, vectorSums = 16, 8, 4

// A heliumVariant selects the instructions of a Helium kernel. Layers that agree on it share one.
type heliumVariant struct {
	Straight bool // the channels are straight lines, and none of the next four applies
	Twice    bool // the product with the multiplier is rounded, before the shift rounds again
	Ties     bool // a negative half can matter, and must go away from zero
	Factors  bool // some sum is first multiplied by a factor
	Shared   bool // all channels have one rescale
	Ragged   bool // the channels do not fill the last vector
	Nibbles  bool // two channels' weights share a byte
	Padded   bool // a depthwise window skips its padding, so the zero point is not in the biases
}

// String returns a letter for each choice, for the kernel's name.
func (v heliumVariant) String() string {
	name := []byte("v")
	for i, chosen := range []bool{v.Straight, v.Twice, v.Ties, v.Factors, v.Shared, v.Ragged, v.Nibbles, v.Padded} {
		if chosen {
			name = append(name, "lwtfsrnp"[i])
		}
	}
	return string(name)
}

// A heliumRescale takes a sum to the high 32 bits of 2 × sum × factor × multiplier, and then
// shifts it right, rounding.
type heliumRescale struct{ factor, multiplier, shift int32 }

// helium is what the Helium forms of a layer have in common.
type helium struct {
	weighted
	heliumVariant
	rescales []heliumRescale
	biases   []int32   // with the input's zero point, unless the variant is Padded
	lines    []scaling // if the variant is Straight
	largest  int64     // no sum has a greater magnitude
}

// heliumForm returns the layer's form for Helium, or nil if that would not be exact.
func heliumForm(w weighted) form {
	x, y := w.Inputs[0], w.Output
	depthwise := w.depthwise() && w.Groups >= vectorHalves
	if x.Type != integer.Int8 || y.Type != integer.Int8 || w.Groups > 1 && !depthwise {
		return nil
	}
	if !w.staysPacked() {
		w = w.inBytes()
	}
	h := helium{weighted: w}
	h.Padded = depthwise && w.Pad != [2][2]int{}
	h.Twice = slices.ContainsFunc(w.Channels, func(c quantizers.Channel) bool { return roundsTwice(c.Rescale) })
	h.Ties = h.Twice && y.Min < y.Zero
	for c, row := range w.filters() {
		if !h.addChannel(w.Channels[c], w.Bias[c], row) {
			return nil
		}
	}
	h.Shared = len(slices.Compact(slices.Clone(h.rescales))) == 1
	if depthwise {
		h.Ragged = w.Groups%vectorHalves != 0
		return heliumDepthwise{h}
	}
	h.Ragged = len(w.Channels)%vectorSums != 0
	// With two weights in a byte, the sums are 16 times as large.
	h.Nibbles = w.Bits <= 4 && !slices.Contains(w.Codes, -8) && 17*h.largest <= math.MaxInt32
	return heliumConvolution{h}
}

// addChannel appends a channel's bias and rescale, and reports whether 32 bits hold its sums.
func (h *helium) addChannel(c quantizers.Channel, bias int64, weights []int8) bool {
	zero := int64(h.Inputs[0].Zero)
	largest := max(bias, -bias, 1) + interval{math.MinInt8 - zero, math.MaxInt8 - zero}.products(weights).magnitude()
	if !h.Padded {
		bias -= zero * total(weights)
	}
	// The multiplication drops 31 bits. If it truncates them, the shift must be left one to round.
	leastShift := 31
	if !h.Twice && c.Rescale.Rounding != quantizers.Float32 {
		c, leastShift = folded(c), 32
	}
	r := c.Rescale
	left := max(leastShift-r.Shift, 0)
	factor := int64(c.Factor) << left
	mixed := h.Twice && r.Shift > 31 && !roundsTwice(r)
	if r.Rounding == quantizers.Float32 || mixed || largest > math.MaxInt32/factor {
		return false
	}
	h.largest, h.Factors = max(h.largest, largest), h.Factors || factor != 1
	h.biases = append(h.biases, int32(bias)) // it may wrap around, as the sums then do
	h.rescales = append(h.rescales, heliumRescale{int32(factor), r.Multiplier, int32(r.Shift + left - 31)})
	return true
}

// straightened returns the layer with straight lines, if it has any and they save instructions.
func (h helium) straightened() helium {
	if !h.Ties && !h.Factors && !h.Nibbles {
		return h
	}
	var search lineSearch
	if h.Padded {
		search.origin = int64(h.Inputs[0].Zero)
	}
	if h.Nibbles {
		search.scale = 4
	}
	q, ok := h.straight(search)
	if !ok {
		return h
	}
	h.heliumVariant = heliumVariant{Straight: true, Ragged: h.Ragged, Nibbles: h.Nibbles, Padded: h.Padded}
	h.lines, h.biases = q.channels, nil
	for c, line := range q.channels {
		h.lines[c].offset, h.lines[c].shift = line.offset<<search.scale, line.shift+int32(search.scale)
		h.biases = append(h.biases, line.bias)
	}
	return h
}

// scales returns the output's zero point and limits, and then the rescales of each vector of channels.
func (h helium) scales(vectors [][]int) []int32 {
	var words []int32
	first := h.Output.Zero
	if h.Straight {
		first = -h.lines[0].shift
	}
	for _, code := range []int32{first, h.Output.Min, h.Output.Max} {
		words = append(words, toWords(slices.Repeat([]int8{int8(code)}, vectorSums))...)
	}
	if h.Shared {
		vectors = vectors[:1]
	}
	for _, channels := range vectors {
		if h.Straight {
			for _, c := range channels {
				words = append(words, h.lines[c].multiplier)
			}
			for _, c := range channels {
				words = append(words, h.lines[c].offset)
			}
			continue
		}
		var factors, multipliers []int32
		var shifts []int8
		for _, c := range channels {
			r := h.rescales[c]
			factors, multipliers = append(factors, r.factor), append(multipliers, r.multiplier)
			shifts = append(shifts, int8(-r.shift))
		}
		if h.Factors {
			words = append(words, factors...)
		}
		words = append(append(words, multipliers...), toWords(shifts)...)
	}
	return words
}

// toWords packs a multiple of four bytes into little-endian words.
func toWords(bytes []int8) (words []int32) {
	for four := range slices.Chunk(bytes, 4) {
		var word int32
		for i, b := range four {
			word |= int32(uint8(b)) << (8 * i)
		}
		words = append(words, word)
	}
	return words
}

// defineCall prints the constants, and a function that gives them to the kernel.
func (h helium) defineCall(f *file, id, kernel string, weights []int32, vectors [][]int) {
	array(f, codeType(integer.Int32), id+"_weights", weights)
	array(f, codeType(integer.Int32), id+"_scales", h.scales(vectors))
	row := h.asRow() // whose taps are in one loop
	w, in, out := row.Window, row.in, row.out
	indent := strings.Repeat(" ", 8)
	f.define("static void %s(const int8_t *x, int8_t *y, void *work)\n{\n", id)
	f.define("    static const helium_t l = {\n%s.weights = %s_weights, .scales = %[2]s_scales,\n", indent, id)
	f.define("%s.filters = %d, .depth = %d, .step = %d, .in_zero = %d, .gathers = %d,\n",
		indent, out[2], h.depth(), w.Stride[1]*in[2], h.Inputs[0].Zero, min(heliumConvolution{h}.workspace(), 1))
	f.define("%s.window = %s,\n    };\n\n", indent, window(w, in, out, indent))
	f.define("    %s(&l, x, y, work);\n}\n", f.need(kernel, h.heliumVariant))
}

// heliumConvolution takes one pixel at a time through four filters at a time.
type heliumConvolution struct{ helium }

// workspace holds the codes under a window, unless they lie side by side in the input.
func (h heliumConvolution) workspace() int {
	if h.Taps() == 1 && h.Pad == [2][2]int{} {
		return 0
	}
	return h.depth()
}

// define lays out each four filters as their biases, and then 16 weights of each in turn.
func (h heliumConvolution) define(f *file, id string) {
	h.helium = h.straightened()
	var weights []int32
	var vectors [][]int
	rows, depth, last := h.rows(), h.depth(), len(h.Channels)-1
	for first := 0; first <= last; first += vectorSums {
		var channels []int
		var biases []int32
		for i := range vectorSums {
			channels = append(channels, min(first+i, last))
			biases = append(biases, h.biases[channels[i]])
		}
		if h.Nibbles {
			biases = []int32{16*biases[0] + biases[1], 16 * biases[1], 16*biases[2] + biases[3], 16 * biases[3]}
		}
		weights, vectors = append(weights, biases...), append(vectors, channels)
		for at := 0; at < depth; at += vectorCodes {
			tile := make([]int8, vectorSums*vectorCodes)
			for i, c := range channels {
				copy(tile[i*vectorCodes:][:vectorCodes], rows[c*depth:][at:depth])
			}
			if h.Nibbles {
				tile = pairUp(tile)
			}
			weights = append(weights, toWords(tile)...)
		}
	}
	h.defineCall(f, id, "helium_convolve", weights, vectors)
}

// pairUp replaces each two vectors a and b by 16a + b.
func pairUp(vectors []int8) (pairs []int8) {
	for pair := range slices.Chunk(vectors, 2*vectorCodes) {
		for i := range vectorCodes {
			pairs = append(pairs, 16*pair[i]+pair[vectorCodes+i])
		}
	}
	return pairs
}

// heliumDepthwise takes eight channels at a time. If they are ragged, the last eight overlap those before.
type heliumDepthwise struct{ helium }

func (heliumDepthwise) workspace() int { return 0 }

// define lays out all the biases, and then the weights of each eight channels by tap.
func (h heliumDepthwise) define(f *file, id string) {
	h.helium = h.straightened()
	var biases []int32
	var taps []int8
	var vectors [][]int
	n := len(h.Channels)
	for first := 0; first < n; first += vectorHalves {
		c := min(first, n-vectorHalves)
		// The even channels' sums are in one vector, and the odd ones' in another.
		for _, channels := range [][]int{{c, c + 2, c + 4, c + 6}, {c + 1, c + 3, c + 5, c + 7}} {
			vectors = append(vectors, channels)
			for _, channel := range channels {
				biases = append(biases, h.biases[channel])
			}
		}
		for tap := range h.Taps() {
			taps = append(taps, h.Codes[tap*n+c:][:vectorHalves]...)
		}
	}
	h.defineCall(f, id, "helium_depthwise", append(biases, toWords(taps)...), vectors)
}
