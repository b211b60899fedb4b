package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A WeightGradient finds the gradient of a convolution's weights, for up to a
// fixed number of images at a time. It is safe for concurrent use.
type WeightGradient struct {
	Geometry
	word                Word
	frame               frame
	rowsA, rowsC, depth []int32
	inRuns              int
	// plane, if not 0, is the words from one channel of the images to the next. They are then
	// transposed first, so that a row of the product runs through memory in order.
	plane  int
	slider *slider // nil if tiles are used
}

// These are how many multiplications of each element repay transposing the input, and spreading dz.
const leastForPlanes, leastForSpreading = 128, 32

// NewWeightGradient prepares a gradient that multiplies Float32, BFloat16 or
// ScaledInt16 words. It is the convolution with the roles of pixels and taps exchanged.
func NewWeightGradient(g Geometry, word Word, images int) *WeightGradient {
	if g.Depthwise() {
		word = laneFloat32
	}
	d := &WeightGradient{Geometry: g, word: word, frame: g.input(4), slider: newSlider(g, images)}
	pixels, channel := d.frame, 4
	if active.transpose != nil && g.Groups == 1 && g.Taps()*g.Filters >= leastForPlanes {
		pixels.pixel = 4
		d.plane = wordStride(int(pixels.offset(ceilDiv(images, word.elements()), 0, 0)) / 4)
		channel = 4 * d.plane
	}
	for tap := range g.Taps() {
		for c := range g.Channels / g.Groups {
			d.rowsA = append(d.rowsA, g.tap(pixels, tap)+int32(c*channel))
		}
	}
	d.rowsC, d.depth = ramp32(len(d.rowsA), 4*g.Filters), g.origins(pixels, images)
	d.inRuns = wordsInRuns(d.depth)
	return d
}

// Run sets dw, which needs Slack, from the images x and the gradient dz of
// their convolution. With accumulate it adds to dw.
func (d *WeightGradient) Run(dw, x, dz []float32, accumulate bool, s *parallel.Scratch) {
	if d.slider != nil {
		if !accumulate {
			clear(dw)
		}
		d.slider.run(d.slider.gradient, dz, x, &parallel.View[uint32](dw)[0], d.Filters, s)
		return
	}
	defer s.Release(s.Mark())
	a, b := parallel.View[byte](x), parallel.View[byte](dz)
	// The two halves of a word are the same element of two images.
	images := len(dz) / (d.Pixels() * d.Filters)
	half := (images + 1) / 2
	var scales []float32
	switch d.word {
	case BFloat16:
		a, b = pairBFloat16(x, len(x)/images*half, s), pairBFloat16(dz, len(dz)/images*half, s)
	case ScaledInt16:
		var ofX, ofDz Table[float32]
		ofX, ofDz, scales = scaleChannels(x, dz, d.Channels, d.Filters, s)
		a, b = pairInt16(x, len(x)/images*half, ofX, s), pairInt16(dz, len(dz)/images*half, ofDz, s)
	}
	a, b = d.frame.surround(a, 0, s), frame{height: 1, width: 1, pixel: len(b)}.surround(b, 0, s)
	groups := d.products()
	p := product{
		word: d.word, rowsA: d.rowsA, rowsC: d.rowsC, depth: d.depth[:len(b)/(4*d.Filters)], inRuns: d.inRuns,
		columns: d.Filters / groups, accumulate: accumulate,
	}
	if d.plane > 0 {
		planes := parallel.Borrow[uint32](s, d.Channels*d.plane)
		transpose(planes, d.plane, parallel.View[uint32](a), d.Channels, len(a)/4/d.Channels, d.Channels)
		a = parallel.View[byte](planes)
	}
	b, p.strideB = d.spread(b, s)
	for group := range groups {
		first := group * p.columns
		p.a, p.b, p.c = a[group*d.frame.pixel/groups:], b[4*first:], parallel.View[byte](dw[first:])
		if scales != nil {
			p.scales = scales[first:]
		}
		p.run(s)
	}
}

// spread returns the words of dz, and the bytes from one pixel to the next. It moves them apart
// if a panel's would otherwise crowd into a few sets of the cache.
func (d *WeightGradient) spread(dz []byte, s *parallel.Scratch) ([]byte, int) {
	row := 4 * d.Filters
	if row%512 != 0 || d.Channels/d.Groups*d.Taps() < leastForSpreading {
		return dz, row
	}
	pixels, stride := len(dz)/row, 4*wordStride(d.Filters)
	apart := parallel.Borrow[byte](s, pixels*stride)
	shapes.CopyRows(apart, stride, dz, row, pixels, row)
	return apart, stride
}
