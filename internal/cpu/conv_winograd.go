package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// These are the three products of a convolution, as the kernels or [winograd] make them.
type (
	forwardProduct interface {
		Pack(weights []float32, zero int32, s *parallel.Scratch)
		Forward(z, x []float32, step float32, s *parallel.Scratch)
	}
	inputProduct interface {
		Pack(weights []float32, s *parallel.Scratch)
		Run(dx, dz []float32, s *parallel.Scratch)
	}
	weightProduct interface {
		Run(dw, x, dz []float32, accumulate bool, s *parallel.Scratch)
	}
)

// Winograd's F(4, 3) gives a tile of four rows of the result from six products, and
// not twelve. Each product has its own mix of six rows of the input and of the
// kernel's three rows, and goes into the tile's rows by its own shares.
const tileRows, components = 4, 6

var (
	inputMixes = [components][]float32{
		{4, 0, -5, 0, 1, 0},
		{0, -4, -4, 1, 1, 0},
		{0, 4, -4, -1, 1, 0},
		{0, -2, -1, 2, 1, 0},
		{0, 2, -1, -2, 1, 0},
		{0, 4, 0, -5, 0, 1},
	}
	kernelMixes = [components][]float32{
		{1. / 4, 0, 0},
		{-1. / 6, -1. / 6, -1. / 6},
		{-1. / 6, 1. / 6, -1. / 6},
		{1. / 24, 1. / 12, 1. / 6},
		{1. / 24, -1. / 12, 1. / 6},
		{0, 0, 1},
	}
	resultMixes = [components][]float32{
		{1, 0, 0, 0},
		{1, 1, 1, 1},
		{1, -1, 1, -1},
		{1, 2, 4, 8},
		{1, -2, 4, -8},
		{0, 0, 0, 1},
	}
)

// A winograd computes a convolution of three rows as six of one row, for half the
// multiplications. It loses a few bits, which float32 can spare and bfloat16 cannot.
type winograd struct {
	kernel.Geometry // of a component, which has a row for each tile
	x, w, z         mixer
}

// newWinograd returns nil where mixing rows would cost what it saves.
func newWinograd(g kernel.Geometry) *winograd {
	out, _ := g.Output(g.Height, g.Width)
	tiles := (out[0] + tileRows - 1) / tileRows
	applies := g.Size[0] == 3 && g.Stride[0] == 1 && g.Dilation[0] == 1 && g.Groups == 1
	fillsTiles := 2*tiles*components <= 5*out[0]
	wide := g.Size[1]*min(g.Channels, g.Filters) >= 48 && g.Width*g.Channels >= 128
	if !applies || !fillsTiles || !wide {
		return nil
	}
	w := &winograd{
		Geometry: g,
		x:        mixer{&inputMixes, g.Height, tiles, g.Width * g.Channels, g.Pad[0][0]},
		w:        mixer{&kernelMixes, 3, 1, g.Size[1] * g.Channels * g.Filters, 0},
		z:        mixer{&resultMixes, out[0], tiles, out[1] * g.Filters, 0},
	}
	w.Height, w.Size[0], w.Pad[0] = tiles, 1, [2]int{}
	return w
}

// A mixer goes between images and their components.
type mixer struct {
	mixes             *[components][]float32
	rows, tiles, size int // size is that of a row
	padding           int
}

// borrow returns room for one component of so many images.
func (m mixer) borrow(images int, s *parallel.Scratch) []float32 {
	return parallel.Borrow[float32](s, images*m.tiles*m.size)
}

func (m mixer) count(images []float32) int { return len(images) / (m.rows * m.size) }

// each calls f for each row of the images that has a share in a tile of component k.
func (m mixer) each(k int, component, images []float32, f func(tile, row []float32, share float32)) {
	for t := range len(component) / m.size {
		for i, share := range m.mixes[k] {
			row := t%m.tiles*tileRows + i - m.padding
			if share != 0 && row >= 0 && row < m.rows {
				f(component[t*m.size:][:m.size], images[(t/m.tiles*m.rows+row)*m.size:][:m.size], share)
			}
		}
	}
}

// mix returns component k of the images.
func (m mixer) mix(k int, images []float32, s *parallel.Scratch) []float32 {
	component := m.borrow(m.count(images), s)
	clear(component)
	m.each(k, component, images, func(tile, row []float32, share float32) {
		kernel.Combine(tile, 1, tile, share, row)
	})
	return component
}

// spread is the transpose of mix, and adds to the images.
func (m mixer) spread(k int, images, component []float32) {
	m.each(k, component, images, func(tile, row []float32, share float32) {
		kernel.Combine(row, 1, row, share, tile)
	})
}

// eachComponent gives each call of f the same scratch memory.
func eachComponent(s *parallel.Scratch, f func(k int)) {
	for k := range components {
		mark := s.Mark()
		f(k)
		s.Release(mark)
	}
}

type winogradForward struct {
	*winograd
	parts [components]*kernel.Conv
}

func (w *winograd) forward(word kernel.Word, g kernel.Geometry, images int) forwardProduct {
	if w == nil || word != kernel.Float32 {
		return kernel.NewConv(g, word, images)
	}
	p := &winogradForward{winograd: w}
	for k := range p.parts {
		p.parts[k] = kernel.NewConv(w.Geometry, word, images)
	}
	return p
}

func (p *winogradForward) Pack(weights []float32, _ int32, s *parallel.Scratch) {
	eachComponent(s, func(k int) { p.parts[k].Pack(p.w.mix(k, weights, s), 0, s) })
}

func (p *winogradForward) Forward(z, x []float32, step float32, s *parallel.Scratch) {
	clear(z)
	eachComponent(s, func(k int) {
		part := p.z.borrow(p.z.count(z), s)
		p.parts[k].Forward(part, p.x.mix(k, x, s), step, s)
		p.z.spread(k, z, part)
	})
}

type winogradInput struct {
	*winograd
	parts [components]*kernel.InputGradient
}

func (w *winograd) input(word kernel.Word, g kernel.Geometry, images int) inputProduct {
	if w == nil || word != kernel.Float32 {
		return kernel.NewInputGradient(g, word, images)
	}
	p := &winogradInput{winograd: w}
	for k := range p.parts {
		p.parts[k] = kernel.NewInputGradient(w.Geometry, word, images)
	}
	return p
}

func (p *winogradInput) Pack(weights []float32, s *parallel.Scratch) {
	eachComponent(s, func(k int) { p.parts[k].Pack(p.w.mix(k, weights, s), s) })
}

func (p *winogradInput) Run(dx, dz []float32, s *parallel.Scratch) {
	clear(dx)
	eachComponent(s, func(k int) {
		part := p.x.borrow(p.x.count(dx), s)
		p.parts[k].Run(part, p.z.mix(k, dz, s), s)
		p.x.spread(k, dx, part)
	})
}

type winogradWeight struct {
	*winograd
	part *kernel.WeightGradient
}

func (w *winograd) weight(word kernel.Word, g kernel.Geometry, images int) weightProduct {
	if w == nil || word != kernel.Float32 {
		return kernel.NewWeightGradient(g, word, images)
	}
	return &winogradWeight{w, kernel.NewWeightGradient(w.Geometry, word, images)}
}

func (p *winogradWeight) Run(dw, x, dz []float32, accumulate bool, s *parallel.Scratch) {
	if !accumulate {
		clear(dw)
	}
	eachComponent(s, func(k int) {
		part := p.w.borrow(1, s)
		p.part.Run(part, p.x.mix(k, x, s), p.z.mix(k, dz, s), false, s)
		p.w.spread(k, dw, part)
	})
}
