package csource

import (
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// lanes is the number of channels that the depthwise kernel takes together.
const lanes = 16

// The dense kernel widens a vector one chunk at a time on the stack, and applies chunkFilters output
// channels to each. Widening all of it would take more RAM than anything else. Vectors of int16 have no
// faster kernel, so they go in chunks only beyond longVector codes.
const longVector, chunk, chunkFilters = 1024, 64, 32

// A weighted is a convolution, or a dense layer seen as one with a single tap.
type weighted struct {
	*integer.Layer
	*integer.Conv
	in, out []int // height, width and channels
}

func weightedOf(l *integer.Layer) (weighted, bool) {
	switch op := l.Op.(type) {
	case *integer.Conv:
		return weighted{l, op, l.Inputs[0].Shape, l.Output.Shape}, true
	case *integer.Dense:
		rows := l.Output.Size() / l.Output.Channels()
		conv := &integer.Conv{Window: shapes.Point, Groups: 1, Weights: op.Weights}
		return weighted{l, conv, []int{1, rows, l.Inputs[0].Channels()}, []int{1, rows, l.Output.Channels()}}, true
	}
	return weighted{}, false
}

// weightedParts returns the products with weights that a layer makes, all of one size.
func weightedParts(l *integer.Layer) []weighted {
	if op, ok := l.Op.(*integer.Recurrent); ok {
		return gates(l, op)
	}
	if w, ok := weightedOf(l); ok {
		return []weighted{w}
	}
	return nil
}

// depth returns the number of weights of one output channel.
func (w weighted) depth() int    { return len(w.Codes) / len(w.Channels) }
func (w weighted) rowBytes() int { return (w.depth()*w.Bits + 7) / 8 }

func (w weighted) depthwise() bool {
	return w.Groups > 1 && w.Groups == w.in[2] && w.Groups == w.out[2]
}

// chunked reports whether the layer multiplies one long vector by a matrix.
func (w weighted) chunked() bool {
	long := w.depth() > longVector || w.depth() > chunk && w.Inputs[0].Type == integer.Int8
	return long && w.Inputs[0].Size() == w.depth() && w.Output.Size() == w.out[2] &&
		w.Groups == 1 && w.Pad == [2][2]int{} && w.Span(0)*w.Span(1) == w.Taps()
}

// general is the form that serves every layer on every processor. Its kernels are shared,
// and read the layer's shape from a description.
type general struct{ weighted }

func (w general) workspace() int {
	code, depth, spare := w.Inputs[0].Type.Bytes(), w.depth(), 0
	if w.chunked() {
		return 0
	}
	if w.Bits < 8 {
		spare = depth
	}
	if w.depthwise() {
		return 2*lanes*depth + spare
	}
	if w.Taps() > 1 || w.Pad != [2][2]int{} {
		spare = code * depth
	}
	columns := 1
	if w.out[0]*w.out[1] >= 4 {
		columns = 4
	}
	return columns*2*code*depth + spare
}

// storage is how a model's weighted layers keep their constants. They share
// their kernels, so the most demanding layer decides.
type storage struct {
	Bias, Multiplier cType
	Factors          bool // some factor is not 1
	Packed           bool // some weights are narrower than a byte
	Once, Twice      bool // some channel rounds so often
	WideZeros        bool // some input of 16 bits has a zero point
	Floats           bool // some channel rounds as floats do
}

func chooseStorage(m *integer.Model) storage {
	var s storage
	var biases []int64
	var multipliers []int32
	var all []weighted
	for _, l := range m.Layers {
		all = append(all, weightedParts(l)...)
	}
	for _, w := range all {
		biases, s.Packed = append(biases, w.Bias...), s.Packed || w.Bits < 8
		s.WideZeros = s.WideZeros || w.Inputs[0].Type == integer.Int16 && w.Inputs[0].Zero != 0
		for _, c := range w.Channels {
			stored := store(c)
			multipliers = append(multipliers, stored.multiplier)
			s.Factors, s.Floats = s.Factors || stored.factor != 1, s.Floats || c.Rescale.Rounding == quantizers.Float32
			s.Once, s.Twice = s.Once || !roundsTwice(c.Rescale), s.Twice || roundsTwice(c.Rescale)
		}
	}
	s.Bias, s.Multiplier = narrowest(biases), narrowest(multipliers)
	return s
}

func roundsTwice(r quantizers.Rescale) bool {
	_, nudge := r.Offsets()
	return nudge != 0
}

// A storedChannel is a channel as the finish kernel reads it.
type storedChannel struct{ multiplier, shift, factor int32 }

func store(c quantizers.Channel) storedChannel {
	s := storedChannel{c.Rescale.Multiplier, int32(c.Rescale.Shift), c.Factor}
	if roundsTwice(c.Rescale) {
		s.shift += 32
	} else if c.Rescale.Rounding == quantizers.Float32 {
		s.shift += 128
	}
	return s
}

// codeTypes are those that a weighted kernel reads and writes.
type codeTypes struct{ In, Out integer.Type }

func (t codeTypes) String() string {
	if t.In == t.Out {
		return t.In.String()
	}
	return t.In.String() + "_to_" + t.Out.String()
}

func (w general) define(f *file, id string) {
	channels := w.Channels
	if !slices.ContainsFunc(channels, func(c quantizers.Channel) bool { return store(c) != store(channels[0]) }) {
		channels = channels[:1]
	}
	var multipliers, shifts, factors []int32
	for _, c := range channels {
		s := store(c)
		multipliers = append(multipliers, s.multiplier)
		shifts = append(shifts, s.shift)
		factors = append(factors, s.factor)
	}
	rows := w.rows()
	if w.Bits == 8 {
		array(f, codeType(integer.Int8), id+"_weights", rows)
	} else {
		array(f, byteType, id+"_weights", pack(rows, w.depth(), w.Bits))
	}
	array(f, f.storage.Bias, id+"_biases", w.Bias)
	array(f, f.storage.Multiplier, id+"_multipliers", multipliers)
	array(f, byteType, id+"_shifts", shifts)
	if f.storage.Factors {
		array(f, byteType, id+"_factors", factors)
	}

	x, y, name := w.Inputs[0], w.Output, "convolve"
	if w.depthwise() {
		name = "depthwise"
	} else if w.chunked() {
		name = "dense"
	}
	name = f.need(name, codeTypes{x.Type, y.Type})
	const indent = "        "
	f.define("static void %s(const %v_t *x, %v_t *y, void *work)\n{\n", id, x.Type, y.Type)
	f.define("    DESCRIPTION layer_t l = {\n"+indent+".window = %s,\n", window(w.Window, w.in, w.out, indent))
	f.define(indent+".filters = %d, .groups = %d, .depth = %d, .row_bytes = %d,", w.out[2], w.Groups,
		w.depth(), w.rowBytes())
	if f.storage.Packed {
		f.define(" .bits = %d,", w.Bits)
	}
	if f.Scratch != 0 {
		f.define(" .slice = %d,", w.slicing(f.storage, f.Scratch).Channels)
	}
	f.define("\n"+indent+".step = %d, .in_zero = %d, .out_zero = %d, .low = %d, .high = %d,\n",
		min(len(channels)-1, 1), x.Zero, y.Zero, y.Min-y.Zero, y.Max-y.Zero)
	f.define(indent+".weights = AT(%[1]s_weights), .biases = AT(%[1]s_biases),\n", id)
	f.define(indent+".multipliers = AT(%[1]s_multipliers), .shifts = AT(%[1]s_shifts),", id)
	if f.storage.Factors {
		f.define(" .factors = AT(%s_factors),", id)
	}
	f.define("\n    };\n\n    %s(&l, x, y, work);\n}\n", name)
}

// rows returns the weights of one output channel after another.
func (w weighted) rows() []int8 { return shapes.Transposed(w.Codes, len(w.Channels)) }

// pack stores each row of weights in whole bytes, as the unpack kernel reads them.
func pack(rows []int8, depth, bits int) []uint8 {
	rowBytes, inWords := (depth*bits+7)/8, 0
	perWord := 32 / bits
	if bits == 2 || bits == 4 {
		inWords = depth / perWord * perWord
	}
	packed := make([]uint8, len(rows)/depth*rowBytes+1)
	for i, code := range rows {
		k := i % depth
		bit := k * bits
		if k < inWords {
			bit = k/perWord*32 + k%4*8 + k%perWord/4*bits
		}
		at, field := i/depth*rowBytes+bit/8, min(int(code)+1<<(bits-1), 1<<bits-1)<<(bit%8)
		packed[at] |= uint8(field)
		packed[at+1] |= uint8(field >> 8)
	}
	return packed[:len(packed)-1]
}
