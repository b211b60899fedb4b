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
	inner      inner
}

// An inner is the convolution that is made of each component.
type inner struct {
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

// innerOf returns the inner convolution of so many images, which has a row for each of their tiles.
func innerOf(g kernel.Geometry, m method, images, tiles int) inner {
	g.Height, g.Size[0], g.Pad[0] = tiles, 1, [2]int{}
	m.axes--
	if m.axes > 0 {
		return inner{m, alongColumns(g), images * tiles}
	}
	return inner{m, g, images}
}

// newWinograd returns the tilings of the forward product and of the weights' gradient.
func newWinograd(g kernel.Geometry, m method, images int) winograd {
	out := g.OutputSize()
	tiles := countTiles(out[0])
	return winograd{
		in:    kernel.NewTiling(kernel.InputTransform, g.Height, g.Width*g.Channels, tiles, g.Pad[0][0]),
		w:     kernel.NewKernelTiling(g.Size[1]*g.Channels*g.Filters, false),
		out:   kernel.NewTiling(kernel.ResultTransform, out[0], out[1]*g.Filters, tiles, 0),
		inner: innerOf(g, m, images, tiles),
	}
}

// newReversedWinograd returns the tilings of the input's gradient. That is a convolution of the
// result's gradient with the kernel upside down.
func newReversedWinograd(g kernel.Geometry, m method, images int) winograd {
	out, tiles := g.OutputSize(), countTiles(g.Height)
	return winograd{
		in:    kernel.NewTiling(kernel.InputTransform, out[0], out[1]*g.Filters, tiles, 2-g.Pad[0][0]),
		w:     kernel.NewKernelTiling(g.Size[1]*g.Channels*g.Filters, true),
		out:   kernel.NewTiling(kernel.ResultTransform, g.Height, g.Width*g.Channels, tiles, 0),
		inner: innerOf(g, m, images, tiles),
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
	tiling    *kernel.Tiling
	words     int // of each
	packInner func(k int, packed []uint32, weights []float32, s *parallel.Scratch)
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
	w.packInner(k, packed[k*w.words:], w.tiling.KernelComponent(k, weights, s), s)
}

type winogradForward struct {
	winograd
	winogradKernel
	products [kernel.Components]forwardProduct
}

func newWinogradForward(g kernel.Geometry, m method, images int) *winogradForward {
	p := &winogradForward{winograd: newWinograd(g, m, images)}
	for k := range p.products {
		p.products[k] = p.inner.newForward(p.inner.Geometry, p.inner.images)
	}
	pack := func(k int, packed []uint32, weights []float32, s *parallel.Scratch) {
		p.products[k].Pack(packed, weights, 0, s)
	}
	p.winogradKernel = winogradKernel{&p.w, p.products[0].PackedWords(), pack}
	return p
}

// Pack needs no code for zero, since the method takes the inputs' values.
func (p *winogradForward) Pack(packed []uint32, weights []float32, _ int32, s *parallel.Scratch) {
	p.winogradKernel.Pack(packed, weights, s)
}

func (p *winogradForward) Forward(z, x []float32, step float32, s *parallel.Scratch) {
	p.convolve(z, x, s, func(k int, z, x []float32) { p.products[k].Forward(z, x, step, s) })
}

type winogradInput struct {
	winograd
	winogradKernel
	products [kernel.Components]inputProduct
}

func newWinogradInput(g kernel.Geometry, m method, images int) *winogradInput {
	p := &winogradInput{winograd: newReversedWinograd(g, m, images)}
	for k := range p.products {
		p.products[k] = p.inner.newInput(p.inner.Geometry, p.inner.images)
	}
	pack := func(k int, packed []uint32, weights []float32, s *parallel.Scratch) {
		p.products[k].Pack(packed, weights, s)
	}
	p.winogradKernel = winogradKernel{&p.w, p.products[0].PackedWords(), pack}
	return p
}

func (p *winogradInput) Run(dx, dz []float32, s *parallel.Scratch) {
	p.convolve(dx, dz, s, func(k int, dx, dz []float32) { p.products[k].Run(dx, dz, s) })
}

type winogradWeight struct {
	winograd
	product weightProduct
}

func newWinogradWeight(g kernel.Geometry, m method, images int) *winogradWeight {
	w := newWinograd(g, m, images)
	return &winogradWeight{w, w.inner.newWeight(w.inner.Geometry, w.inner.images)}
}

// mostJoined is the most weights whose components are all kept, to be joined in one pass.
var mostJoined = 1 << 20

// winogradScratch returns about how many elements the gradient of so many weights borrows, for
// operands of so many elements.
func winogradScratch(operands, weights int, m method) int {
	sums := 2 * weights
	if weights > mostJoined {
		sums = weights / 3
	}
	if m.axes == 2 {
		sums += 2 * weights / 3
	}
	return 2*operands + sums
}

func (p *winogradWeight) Run(dw, x, dz []float32, accumulate bool, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	inputs, gradients := p.in.Split(x, s), p.out.Split(dz, s)
	multiply := func(k int, sum []float32) { p.product.Run(sum, inputs.At(k), gradients.At(k), false, s) }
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
