package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// An InputGradient carries gradients back through a convolution, for up to a
// fixed number of images at a time. Once packed, it is safe for concurrent use.
type InputGradient struct {
	Geometry
	word     Word
	frame    frame
	phases   []phase
	perTap   int // rows of packed
	stride   int
	packed   []uint32
	headroom headroom // for ScaledInt16
	slider   *slider  // nil if tiles are used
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

// PackedWords returns how much memory [InputGradient.Pack] needs.
func (d *InputGradient) PackedWords() int { return d.Taps() * d.perTap * d.stride }

// Pack is as [Conv.Pack].
func (d *InputGradient) Pack(packed []uint32, weights []float32, s *parallel.Scratch) {
	d.packed = packed[:d.PackedWords()]
	defer s.Release(s.Mark())
	channels, filters := d.Channels/d.Groups, d.Filters/d.Groups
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
	if d.word == ScaledInt16 {
		d.measure(s)
	}
}

// measure sets the headroom, which the phases share.
func (d *InputGradient) measure(s *parallel.Scratch) {
	rest, magnitudes, depth := d.packed, float32(0), 0
	for _, p := range d.phases {
		words := len(p.depth) * d.stride
		magnitudes, depth = max(magnitudes, largestMagnitudes(rest[:words], d.stride, s)), max(depth, len(p.depth))
		rest = rest[words:]
	}
	d.headroom = newHeadroom(magnitudes, depth)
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
		inputs, scales = encodeScaled(dz, 1, d.headroom.limit, d.Channels, s)
	} else {
		inputs = d.word.encode(dz, 1, 0, s)
	}
	framed := d.frame.surround(inputs, 0, s)
	images, groups, weights := len(dx)/(d.Height*d.Width*d.Channels), d.products(), d.packed
	for _, ph := range d.phases {
		p := product{
			word: d.word, rowsA: ph.rowsA[:images*ph.perImage], rowsC: ph.rowsC, depth: ph.depth, inRuns: ph.inRuns,
			strideB: 4 * d.stride, columns: d.Channels / groups, scales: scales, block: d.headroom.block,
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
