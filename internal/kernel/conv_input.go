package kernel

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// An InputGradient carries gradients back through a convolution, for up to a
// fixed number of images at a time. Once packed, it is safe for concurrent use.
type InputGradient struct {
	Geometry
	word   Word
	frame  frame
	phases []phase
	perTap int // rows of packed
	stride int
	packed []uint32
	limit  float64 // of ScaledInt16 inputs
	slider *slider // nil if tiles are used
}

// A phase is the input pixels whose coordinates are equal modulo the stride. The same
// taps reach them all, so their gradient is a convolution of the output's with stride 1.
type phase struct {
	taps                []int
	rowsA, rowsC, depth []int32
	inRuns              int
	perImage            int // rows
}

// NewInputGradient prepares a gradient that multiplies Float32, BFloat16 or ScaledInt16 words.
func NewInputGradient(g Geometry, word Word, images int) *InputGradient {
	if g.Depthwise() {
		word = laneFloat32
	}
	out, size := g.OutputSize(), [2]int{g.Height, g.Width}
	d := &InputGradient{Geometry: g, word: word, stride: wordStride(g.Channels)}
	d.frame = frame{height: out[0], width: out[1], pixel: g.Filters * word.size()}
	for axis, stride := range g.Stride {
		before := g.Pad[axis][0]
		d.frame.pad[axis][0] = max((g.Span(axis)-1)/stride-before/stride, 0)
		d.frame.pad[axis][1] = max((size[axis]-1+before)/stride-out[axis]+1, 0)
	}
	d.perTap = ceilDiv(g.Filters/g.Groups, word.elements())
	d.packed = parallel.Make[uint32](g.Taps() * d.perTap * d.stride)
	for y := range min(g.Stride[0], g.Height) {
		for x := range min(g.Stride[1], g.Width) {
			d.phases = append(d.phases, d.phaseAt(y, x, images))
		}
	}
	if g.Stride == [2]int{1, 1} {
		d.slider = newSlider(g.transposed(), images)
	}
	return d
}

func (d *InputGradient) phaseAt(y0, x0, images int) phase {
	var p phase
	for tap := range d.Taps() {
		y := y0 + d.Pad[0][0] - tap/d.Size[1]*d.Dilation[0]
		x := x0 + d.Pad[1][0] - tap%d.Size[1]*d.Dilation[1]
		if y%d.Stride[0] != 0 || x%d.Stride[1] != 0 {
			continue
		}
		p.taps = append(p.taps, tap)
		offset := d.frame.offset(0, y/d.Stride[0]+d.frame.pad[0][0], x/d.Stride[1]+d.frame.pad[1][0])
		for i := range d.perTap {
			p.depth = append(p.depth, offset+int32(4*i))
		}
	}
	for image := range images {
		for y := y0; y < d.Height; y += d.Stride[0] {
			for x := x0; x < d.Width; x += d.Stride[1] {
				p.rowsA = append(p.rowsA, d.frame.offset(image, y/d.Stride[0], x/d.Stride[1]))
				p.rowsC = append(p.rowsC, int32(((image*d.Height+y)*d.Width+x)*4*d.Channels))
			}
		}
	}
	p.inRuns, p.perImage = wordsInRuns(p.depth), len(p.rowsA)/images
	return p
}

// Pack takes the weights, laid out as for [Conv.Pack].
func (d *InputGradient) Pack(weights []float32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	channels, filters := d.Channels/d.Groups, d.Filters/d.Groups
	if d.word == ScaledInt16 {
		d.limit = inputLimit(d.Taps()*filters, d.longestChannel(weights, s))
	}
	if filters%d.word.elements() != 0 {
		// A zero completes the last word of each group's filters.
		even := parallel.Borrow[float32](s, len(weights)/filters*(filters+1))
		clear(even)
		shapes.CopyRows(even, filters+1, weights, filters, len(weights)/filters, filters)
		weights = even
	}
	clear(d.packed) // takes its lines from other cores in one stream, and not one store at a time
	words, dst := parallel.View[uint32](d.word.encode(weights, 1, 0, s)), d.packed
	row := d.Groups * d.perTap
	for _, p := range d.phases {
		for _, tap := range p.taps {
			src := words[tap*channels*row:]
			if d.word.lanewise() {
				copy(dst[:d.Channels], src)
			} else {
				for group := range d.Groups {
					transpose(dst[group*channels:], d.stride, src[group*d.perTap:], row, channels, d.perTap)
				}
			}
			dst = dst[d.perTap*d.stride:]
		}
	}
}

// longestChannel returns the largest sum of the squares of an input channel's weights, in all groups together.
func (d *InputGradient) longestChannel(weights []float32, s *parallel.Scratch) float32 {
	squares := parallel.Borrow[float32](s, d.Channels/d.Groups)
	clear(squares)
	for i := range len(weights) / d.Filters {
		row := weights[i*d.Filters:][:d.Filters]
		squares[i%len(squares)] += Dot(row, row)
	}
	return slices.Max(squares)
}

// Run sets dx from dz, the gradient of the convolution's result.
func (d *InputGradient) Run(dx, dz []float32, s *parallel.Scratch) {
	if d.slider != nil {
		d.slider.run(d.slider.forward, dx, dz, &d.packed[(d.Taps()-1)*d.stride], -d.stride, s)
		return
	}
	defer s.Release(s.Mark())
	var inputs []byte
	var scales []float32
	if d.word == ScaledInt16 {
		inputs, scales = encodeScaled(dz, 1, d.limit, d.Channels, s)
	} else {
		inputs = d.word.encode(dz, 1, 0, s)
	}
	framed := d.frame.surround(inputs, 0, s)
	images, groups, weights := len(dx)/(d.Height*d.Width*d.Channels), d.products(), d.packed
	for _, ph := range d.phases {
		p := product{
			word: d.word, rowsA: ph.rowsA[:images*ph.perImage], rowsC: ph.rowsC, depth: ph.depth, inRuns: ph.inRuns,
			strideB: 4 * d.stride, columns: d.Channels / groups, scales: scales,
		}
		for group := range groups {
			p.a, p.c = framed[group*d.frame.pixel/groups:], parallel.View[byte](dx[group*p.columns:])
			if len(p.depth) > 0 {
				p.b = parallel.View[byte](weights[group*p.columns:])
			}
			p.run(s)
		}
		weights = weights[len(ph.depth)*d.stride:]
	}
}
