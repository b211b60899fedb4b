package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A winograd computes a convolution of three rows as six of one row, for half the multiplications.
// Those can in turn be halved along their columns. Each axis loses about two bits, which float32
// and int16 can spare and bfloat16 cannot.
type winograd struct {
	in, w, out kernel.Tiling
	component  component
}

// A component is one of the six convolutions.
type component struct {
	method
	kernel.Geometry
	images int
}

// suitsWinograd reports whether the method applies to a convolution's rows, and its tiles are mostly full.
func suitsWinograd(g kernel.Geometry) bool {
	rows := g.OutputSize()[0]
	applies := g.Size[0] == 3 && g.Stride[0] == 1 && g.Dilation[0] == 1 && g.Groups == 1
	return applies && 2*countTiles(rows)*kernel.Components <= 5*rows
}

func countTiles(rows int) int { return (rows + kernel.TileRows - 1) / kernel.TileRows }

// alongColumns returns the convolution of one row, as an image that has a row for each pixel.
func alongColumns(g kernel.Geometry) kernel.Geometry {
	g.Height, g.Width = g.Width, 1
	g.Size, g.Pad = [2]int{g.Size[1], 1}, [2][2]int{g.Pad[1]}
	g.Stride, g.Dilation = [2]int{g.Stride[1], 1}, [2]int{g.Dilation[1], 1}
	return g
}

// componentOf returns the component of so many images, which has a row for each of their tiles.
func componentOf(g kernel.Geometry, m method, images, tiles int) component {
	g.Height, g.Size[0], g.Pad[0] = tiles, 1, [2]int{}
	m.winogradAxes--
	if m.winogradAxes > 0 {
		return component{m, alongColumns(g), images * tiles}
	}
	return component{m, g, images}
}

// newWinograd returns the tilings of the forward product and of the weights' gradient.
func newWinograd(g kernel.Geometry, m method, images int) winograd {
	out := g.OutputSize()
	tiles := countTiles(out[0])
	return winograd{
		in:        kernel.NewTiling(kernel.InputTransform, g.Height, g.Width*g.Channels, tiles, g.Pad[0][0]),
		w:         kernel.NewKernelTiling(g.Size[1]*g.Channels*g.Filters, false),
		out:       kernel.NewTiling(kernel.ResultTransform, out[0], out[1]*g.Filters, tiles, 0),
		component: componentOf(g, m, images, tiles),
	}
}

// newReversedWinograd returns the tilings of the input's gradient. That is a convolution of the
// result's gradient with the kernel upside down.
func newReversedWinograd(g kernel.Geometry, m method, images int) winograd {
	out, tiles := g.OutputSize(), countTiles(g.Height)
	return winograd{
		in:        kernel.NewTiling(kernel.InputTransform, out[0], out[1]*g.Filters, tiles, 2-g.Pad[0][0]),
		w:         kernel.NewKernelTiling(g.Size[1]*g.Channels*g.Filters, true),
		out:       kernel.NewTiling(kernel.ResultTransform, g.Height, g.Width*g.Channels, tiles, 0),
		component: componentOf(g, m, images, tiles),
	}
}

// convolve sets out to what multiply makes of each component of in.
func (w *winograd) convolve(out, in []float32, s *parallel.Scratch, multiply func(k int, out, in []float32)) {
	defer s.Release(s.Mark())
	inputs, results := w.in.Split(in, s), w.out.Room(out, s)
	for k := range kernel.Components {
		multiply(k, results.At(k), inputs.At(k))
	}
	w.out.Join(out, results, s)
}

// A winogradKernel is the packed components of a kernel, one after another.
type winogradKernel struct {
	tiling   *kernel.Tiling
	words    int // of each
	packPart func(k int, packed []uint32, weights []float32, s *parallel.Scratch)
}

func (w *winogradKernel) PackedWords() int { return kernel.Components * w.words }

func (w *winogradKernel) Pack(packed []uint32, weights []float32, s *parallel.Scratch) {
	for k := range kernel.Components {
		w.packComponent(k, packed, weights, s)
	}
}

// packComponent does the part of Pack that one thread can do alone.
func (w *winogradKernel) packComponent(k int, packed []uint32, weights []float32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	w.packPart(k, packed[k*w.words:], w.tiling.KernelComponent(k, weights, s), s)
}

type winogradForward struct {
	winograd
	winogradKernel
	parts [kernel.Components]forwardProduct
}

func newWinogradForward(g kernel.Geometry, m method, images int) *winogradForward {
	p := &winogradForward{winograd: newWinograd(g, m, images)}
	for k := range p.parts {
		p.parts[k] = p.component.newForward(p.component.Geometry, p.component.images)
	}
	pack := func(k int, packed []uint32, weights []float32, s *parallel.Scratch) {
		p.parts[k].Pack(packed, weights, 0, s)
	}
	p.winogradKernel = winogradKernel{&p.w, p.parts[0].PackedWords(), pack}
	return p
}

// Pack needs no code for zero, since the method takes the inputs' values.
func (p *winogradForward) Pack(packed []uint32, weights []float32, _ int32, s *parallel.Scratch) {
	p.winogradKernel.Pack(packed, weights, s)
}

func (p *winogradForward) Forward(z, x []float32, step float32, s *parallel.Scratch) {
	p.convolve(z, x, s, func(k int, z, x []float32) { p.parts[k].Forward(z, x, step, s) })
}

type winogradInput struct {
	winograd
	winogradKernel
	parts [kernel.Components]inputProduct
}

func newWinogradInput(g kernel.Geometry, m method, images int) *winogradInput {
	p := &winogradInput{winograd: newReversedWinograd(g, m, images)}
	for k := range p.parts {
		p.parts[k] = p.component.newInput(p.component.Geometry, p.component.images)
	}
	pack := func(k int, packed []uint32, weights []float32, s *parallel.Scratch) {
		p.parts[k].Pack(packed, weights, s)
	}
	p.winogradKernel = winogradKernel{&p.w, p.parts[0].PackedWords(), pack}
	return p
}

func (p *winogradInput) Run(dx, dz []float32, s *parallel.Scratch) {
	p.convolve(dx, dz, s, func(k int, dx, dz []float32) { p.parts[k].Run(dx, dz, s) })
}

type winogradWeight struct {
	winograd
	part weightProduct
}

func newWinogradWeight(g kernel.Geometry, m method, images int) *winogradWeight {
	w := newWinograd(g, m, images)
	return &winogradWeight{w, w.component.newWeight(w.component.Geometry, w.component.images)}
}

// mostJoined is the most weights whose components are all kept, to be joined in one pass.
var mostJoined = 1 << 20

func (p *winogradWeight) Run(dw, x, dz []float32, accumulate bool, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	inputs, gradients := p.in.Split(x, s), p.out.Split(dz, s)
	multiply := func(k int, sum []float32) { p.part.Run(sum, inputs.At(k), gradients.At(k), false, s) }
	if len(dw) > mostJoined {
		if !accumulate {
			clear(dw)
		}
		sum := parallel.Borrow[float32](s, len(dw)/3)
		for k := range kernel.Components {
			multiply(k, sum)
			p.w.AddKernelComponent(dw, k, sum)
		}
		return
	}
	sums := p.w.Room(dw, s)
	for k := range kernel.Components {
		multiply(k, sums.At(k))
	}
	if accumulate {
		p.w.AddKernel(dw, sums)
	} else {
		p.w.Join(dw, sums, s)
	}
}
