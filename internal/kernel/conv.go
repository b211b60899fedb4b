package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Conv convolves up to a fixed number of images at a time. Once packed, it is
// safe for concurrent use.
type Conv struct {
	Geometry
	word         Word
	frame        frame
	rowsA, rowsC []int32
	depth        []int32
	inRuns       int
	segment      int // rows of the weights whose inputs are adjacent in memory, and so share words
	stride       int // words between the rows of packed
	packed       []uint32
	zero         int32    // the input code that stands for 0
	init         []int32  // each filter's sum starts here, which makes up for zero
	headroom     headroom // for ScaledInt16
	slider       *slider  // nil if tiles are used
}

// NewConv prepares a convolution that multiplies the given words.
func NewConv(g Geometry, word Word, images int) *Conv {
	taps := 1 // in each segment
	switch {
	case g.Depthwise() && word.integer():
		word = laneUint8
	case g.Depthwise():
		word = laneFloat32
	case g.Groups == 1 && g.Dilation[1] == 1:
		taps = g.Size[1]
	}
	c := &Conv{Geometry: g, word: word, frame: g.input(word.size())}
	c.segment, c.stride = taps*g.Channels/g.Groups, wordStride(g.Filters)
	c.rowsA = g.origins(c.frame, images)
	c.rowsC = ramp32(len(c.rowsA), 4*g.Filters)
	for tap := 0; tap < g.Taps(); tap += taps {
		for i := 0; i < c.segment; i += word.elements() {
			c.depth = append(c.depth, g.tap(c.frame, tap)+int32(i*word.size()))
		}
	}
	c.inRuns = wordsInRuns(c.depth)
	c.init = parallel.Make[int32](g.Filters)
	if word == laneFloat32 {
		c.slider = newSlider(g, images)
	}
	return c
}

// PackedWords returns how much memory [Conv.Pack] needs.
func (c *Conv) PackedWords() int { return len(c.depth) * c.stride }

// Pack fills packed, which needs Slack and stays in use until the next call. The weights are laid
// out as height, width, input channel of the group, filter. With an integer word they are whole
// numbers of 8 bits, and zero is the unsigned input code that stands for 0.
func (c *Conv) Pack(packed []uint32, weights []float32, zero int32, s *parallel.Scratch) {
	c.packed = packed[:c.PackedWords()]
	n, elements := c.Filters, c.word.elements()
	clear(c.packed)
	rest := weights
	for len(rest) > 0 {
		for left := c.segment; left > 0; left -= elements {
			for k := range min(left, elements) {
				c.word.insert(packed[:n], rest[:n], k)
				rest = rest[n:]
			}
			packed = packed[c.stride:]
		}
	}
	clear(c.init)
	c.zero = zero
	defer s.Release(s.Mark())
	if c.word == ScaledInt16 {
		c.headroom = newHeadroom(largestMagnitudes(c.packed, c.stride, s), len(c.depth))
	}
	if c.fill() == 0 {
		return
	}
	// Σ (x − zero)×w = Σ x×w − Σ zero×w, and the last sum is the product of a blank input.
	blank, depth := parallel.Borrow[uint32](s, n), parallel.Borrow[int32](s, len(c.depth))
	shapes.Fill(blank, c.fill())
	clear(depth)
	p := product{
		word: c.word, rowsA: zeros[:1], rowsC: zeros[:1], depth: depth, strideB: 4 * c.stride, columns: n,
		a: parallel.View[byte](blank), b: parallel.View[byte](c.packed), c: parallel.View[byte](c.init),
	}
	p.run(s)
	for j, sum := range c.init {
		c.init[j] = -sum
	}
}

// fill returns a word of inputs that stand for 0.
func (c *Conv) fill() uint32 {
	switch c.word {
	case Int16:
		return uint32(c.zero) * 0x00010001
	case Int8:
		return uint32(c.zero^128) * 0x01010101
	}
	return uint32(c.zero) * 0x01010101
}

// Forward sets z to the convolution of the images x. With an integer word, x
// must be multiples of step. With that or a scaled word, z is in units of step.
func (c *Conv) Forward(z, x []float32, step float32, s *parallel.Scratch) {
	if c.slider != nil {
		c.slider.run(c.slider.forward, z, x, &c.packed[0], c.stride, s)
		return
	}
	defer s.Release(s.Mark())
	var inputs []byte
	p := product{c: parallel.View[byte](z), rowsA: c.rowsA[:len(z)/c.Filters], toFloat: true}
	if c.word == ScaledInt16 {
		inputs, p.scales = encodeScaled(x, step, c.headroom.limit, c.Filters, s)
		p.block = c.headroom.block
	} else {
		inputs = c.word.encode(x, 1/step, float32(c.zero), s)
	}
	p.a = c.frame.surround(inputs, c.fill(), s)
	c.multiply(p, s)
}

// multiply completes and runs a product that has its framed images, the origins of its windows, and its sums.
func (c *Conv) multiply(p product, s *parallel.Scratch) {
	p.word, p.rowsC, p.depth, p.inRuns, p.strideB = c.word, c.rowsC, c.depth, c.inRuns, 4*c.stride
	framed, sums, groups := p.a, p.c, c.products()
	p.columns = c.Filters / groups
	for group := range groups {
		first := group * p.columns
		p.a, p.b = framed[group*c.frame.pixel/groups:], parallel.View[byte](c.packed[first:])
		p.c, p.init = sums[4*first:], c.init[first:]
		p.run(s)
	}
}
