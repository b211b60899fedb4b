package csource

import (
	"fmt"

	"github.com/go-qat/qat/integer"
)

// A scalarTiles is a layer in plain C for a core without vectors, such as a Cortex-M0+ or an RV32IMC.
// Its weights lie in the order of their use. They and the columns of inputs are unsigned, which
// the smallest cores load in one instruction.
type scalarTiles struct{ tiled }

func scalarForm(w weighted) form {
	const maxDepth = 1 << 15 // of a sum of products of bytes, in 31 bits
	const maxTaps = 64       // of a depthwise layer, where each is written out
	origin := int64(-128)
	if w.depthwise() || w.vector() {
		origin = 0
	}
	t, ok := tile(w, origin)
	switch {
	case !ok || w.depth() > maxDepth:
		return nil
	case w.depthwise() && w.Taps() <= maxTaps && w.out[2] >= tileChannels:
		return scalarDepthwise{t}
	case w.Groups > 1 || w.pixels() == 1 && !w.vector():
		return nil
	}
	return scalarTiles{t}
}

func (s scalarTiles) workspace() int {
	if s.vector() {
		return 0
	}
	return 2*s.depth() + s.reader("").patchBytes()
}

// A scalarVariant is what the shared kernels are specialized for.
type scalarVariant struct {
	Ties, Nibbles bool
	Pixels        int // 2 for columns, or 1 for a vector of signed codes
	Taps          int // of a depthwise layer
}

func (v scalarVariant) String() string {
	name := fmt.Sprint(max(v.Pixels, v.Taps))
	if v.Nibbles {
		name += "_nibbles"
	}
	if v.Ties {
		name += "_ties"
	}
	return name
}

// Products returns the variant that decides how sums are made.
func (v scalarVariant) Products() scalarVariant {
	v.Ties = false
	return v
}

func (s scalarTiles) define(f *file, id string) {
	variant := scalarVariant{Ties: s.ties, Nibbles: s.Bits <= 4, Pixels: min(s.pixels(), 2)}
	var weights []uint8
	for _, first := range s.tiles() {
		for k := range s.depth() {
			for c := first; c < first+tileChannels; c += 2 {
				a, b := s.weight(c, k), s.weight(c+1, k)
				if variant.Nibbles {
					weights = append(weights, uint8(16*(a+8)+b+8))
				} else {
					weights = append(weights, uint8(a+128), uint8(b+128))
				}
			}
		}
	}
	array(f, byteType, id+"_weights", weights)
	f.defineTiles(id, s.tiled)
	r := s.reader(id)
	if !s.vector() {
		f.defineReader(id, s.weighted)
	}
	f.define("%s", f.render("scalar/layer", map[string]any{
		"Reader": r, "Depth": s.depth(), "Multiply": f.need("multiply_tiles", variant),
	}))
}

// defineTiles defines the scalings of a layer whose weights are defined, and its description.
func (f *file) defineTiles(id string, t tiled) {
	var biases, scalings []int32
	step := 3
	if t.shared() {
		step = 0
	}
	for c, s := range t.channels {
		biases = append(biases, s.bias)
		if c == 0 || step > 0 {
			scalings = append(scalings, s.multiplier, s.offset, joinHalves(s.shift, s.factor<<t.up))
		}
	}
	array(f, codeType(integer.Int32), id+"_biases", biases)
	array(f, codeType(integer.Int32), id+"_scalings", scalings)
	f.define("static const tiles_t %[1]s_tiles = {%[1]s_weights, %[1]s_biases, %[1]s_scalings, %d, %d, %d, %d, %d};\n",
		id, step, t.depth(), t.out[2], t.low, t.high)
}

// A scalarDepthwise reads each pixel's window through a pointer for each tap, which for padding
// points to a pixel of zero points.
type scalarDepthwise struct{ tiled }

func (d scalarDepthwise) workspace() int { return d.paddingBytes() }

func (d scalarDepthwise) define(f *file, id string) {
	var weights []int32
	for _, first := range d.tiles() {
		for k := range d.Taps() {
			for c := range tileChannels {
				weights = append(weights, d.weight(first+c, k))
			}
		}
	}
	array(f, codeType(integer.Int8), id+"_weights", weights)
	f.defineTiles(id, d.tiled)
	f.define("%s", f.render("scalar/depthwise", map[string]any{
		"Border": d.border(id), "Multiply": f.need("multiply_taps", scalarVariant{Ties: d.ties, Taps: d.Taps()}),
	}))
}
