package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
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
		{1, 0, 0},
		{1, 1, 1},
		{1, -1, 1},
		{1, 2, 4},
		{1, -2, 4},
		{0, 0, 1},
	}
	// The fractions are all here, so that mixes of codes are whole numbers.
	resultMixes = [components][]float32{
		{1. / 4, 0, 0, 0},
		{-1. / 6, -1. / 6, -1. / 6, -1. / 6},
		{-1. / 6, 1. / 6, -1. / 6, 1. / 6},
		{1. / 24, 1. / 12, 1. / 6, 1. / 3},
		{1. / 24, -1. / 12, 1. / 6, -1. / 3},
		{0, 0, 0, 1},
	}
)

// A winograd computes a convolution of three rows as six of one row, for half the
// multiplications. It loses a few bits, which float32 and int16 can spare and bfloat16 cannot.
type winograd struct {
	kernel.Geometry // of a component, which has a row for each tile
	in, w, out      mixer
}

// suitsWinograd reports whether the method applies to a convolution, and its tiles are mostly full.
func suitsWinograd(g kernel.Geometry) bool {
	rows := g.OutputSize()[0]
	applies := g.Size[0] == 3 && g.Stride[0] == 1 && g.Dilation[0] == 1 && g.Groups == 1
	return applies && 2*countTiles(rows)*components <= 5*rows && g.Width*g.Channels >= 128
}

func countTiles(rows int) int { return (rows + tileRows - 1) / tileRows }

// newWinograd returns the mixers of the forward product and of the weights' gradient.
func newWinograd(g kernel.Geometry) winograd {
	out := g.OutputSize()
	tiles := countTiles(out[0])
	w := winograd{
		Geometry: g,
		in:       mixer{mixes: &inputMixes, rows: g.Height, tiles: tiles, size: g.Width * g.Channels, padding: g.Pad[0][0]},
		w:        mixer{mixes: &kernelMixes, rows: 3, tiles: 1, size: g.Size[1] * g.Channels * g.Filters},
		out:      mixer{mixes: &resultMixes, rows: out[0], tiles: tiles, size: out[1] * g.Filters},
	}
	w.Height, w.Size[0], w.Pad[0] = tiles, 1, [2]int{}
	return w
}

// reversed returns the mixers of the input's gradient. That is a convolution of the
// result's gradient with the kernel upside down.
func (w winograd) reversed() winograd {
	x, z, tiles := w.in, w.out, countTiles(w.in.rows)
	w.in = mixer{mixes: &inputMixes, rows: z.rows, tiles: tiles, size: z.size, padding: 2 - x.padding}
	w.out = mixer{mixes: &resultMixes, rows: x.rows, tiles: tiles, size: x.size}
	w.Height, w.w.upsideDown = tiles, true
	return w
}

// A mixer goes between images and their components.
type mixer struct {
	mixes             *[components][]float32
	rows, tiles, size int // size is that of a row
	padding           int
	upsideDown        bool
}

// mix returns component k of the images.
func (m *mixer) mix(k int, images []float32, s *parallel.Scratch) []float32 {
	count := len(images) / (m.rows * m.size)
	component := parallel.Borrow[float32](s, count*m.tiles*m.size)
	for t := range count * m.tiles {
		var sum kernel.Sum
		for i, share := range m.mixes[k] {
			row := t%m.tiles*tileRows + i - m.padding
			if m.upsideDown {
				row = m.rows - 1 - row
			}
			if row >= 0 && row < m.rows {
				sum.Add(share, images[(t/m.tiles*m.rows+row)*m.size:])
			}
		}
		sum.Store(component[t*m.size:][:m.size])
	}
	return component
}

// gather has compute fill each component of the images, and then sets the images to the transpose
// of mix, or adds that. The tiles must not overlap.
func (m *mixer) gather(images []float32, accumulate bool, s *parallel.Scratch, compute func(k int, part []float32)) {
	defer s.Release(s.Mark())
	var parts [components][]float32
	for k := range parts {
		parts[k] = parallel.Borrow[float32](s, len(images)/m.rows*m.tiles)
		mark := s.Mark()
		compute(k, parts[k])
		s.Release(mark)
	}
	for i := range len(images) / m.size {
		var sum kernel.Sum
		dst, row := images[i*m.size:][:m.size], i%m.rows
		if accumulate {
			sum.Add(1, dst)
		}
		for k, part := range parts {
			sum.Add(m.mixes[k][row%tileRows], part[(i/m.rows*m.tiles+row/tileRows)*m.size:])
		}
		sum.Store(dst)
	}
}

// pack gives f each component of the weights.
func (w *winograd) pack(weights []float32, s *parallel.Scratch, f func(k int, part []float32)) {
	for k := range components {
		mark := s.Mark()
		f(k, w.w.mix(k, weights, s))
		s.Release(mark)
	}
}

type winogradForward struct {
	winograd
	parts [components]*kernel.Conv
}

func newWinogradForward(g kernel.Geometry, word kernel.Word, images int) *winogradForward {
	p := &winogradForward{winograd: newWinograd(g)}
	for k := range p.parts {
		p.parts[k] = kernel.NewConv(p.Geometry, word, images)
	}
	return p
}

func (p *winogradForward) Pack(weights []float32, _ int32, s *parallel.Scratch) {
	p.pack(weights, s, func(k int, part []float32) { p.parts[k].Pack(part, 0, s) })
}

func (p *winogradForward) Forward(z, x []float32, step float32, s *parallel.Scratch) {
	p.out.gather(z, false, s, func(k int, part []float32) { p.parts[k].Forward(part, p.in.mix(k, x, s), step, s) })
}

type winogradInput struct {
	winograd
	parts [components]*kernel.InputGradient
}

func newWinogradInput(g kernel.Geometry, word kernel.Word, images int) *winogradInput {
	p := &winogradInput{winograd: newWinograd(g).reversed()}
	for k := range p.parts {
		p.parts[k] = kernel.NewInputGradient(p.Geometry, word, images)
	}
	return p
}

func (p *winogradInput) Pack(weights []float32, s *parallel.Scratch) {
	p.pack(weights, s, func(k int, part []float32) { p.parts[k].Pack(part, s) })
}

func (p *winogradInput) Run(dx, dz []float32, s *parallel.Scratch) {
	p.out.gather(dx, false, s, func(k int, part []float32) { p.parts[k].Run(part, p.in.mix(k, dz, s), s) })
}

type winogradWeight struct {
	winograd
	part *kernel.WeightGradient
}

func newWinogradWeight(g kernel.Geometry, word kernel.Word, images int) *winogradWeight {
	w := newWinograd(g)
	return &winogradWeight{w, kernel.NewWeightGradient(w.Geometry, word, images)}
}

func (p *winogradWeight) Run(dw, x, dz []float32, accumulate bool, s *parallel.Scratch) {
	p.w.gather(dw, accumulate, s, func(k int, part []float32) {
		p.part.Run(part, p.in.mix(k, x, s), p.out.mix(k, dz, s), false, s)
	})
}
