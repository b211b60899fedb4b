package cpu

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A convHead computes a convolution or a dense layer. When quantized it
// multiplies codes: the weights' always, and the inputs' if they are bytes.
type convHead struct {
	*step
	weights *graph.Param
	integer bool
	inSize  int // of a unit

	recast     recast
	conv       forwardProduct
	input      inputProduct
	weight     weightProduct
	dw, dSteps []float32
	strips     *strips // nil if the units are whole images

	addLanes, addShared func(n, parts int)
}

// maxPartials bounds the elements of the lanes' copies of a gradient.
const maxPartials = 1 << 23

func newConvHead(s *step, offGrid bool) *convHead {
	b := s.block
	h := &convHead{step: s}
	h.weights, _ = b.Kernel()
	h.addLanes = inParts(h.addPartials)
	g := b.Geometry()
	units := b.In[0].Size() / (g.Height * g.Width * g.Channels)
	if conv, _ := b.Op.(graph.Conv); conv.Spread[0]*conv.Spread[1] <= 1 {
		h.strips = newStrips(g, s.Batch)
	}
	if cut := h.strips; cut != nil {
		g, units = cut.Geometry, cut.count
		if s.dx[0] != nil {
			cut.shared = parallel.Make[float32](s.Batch * units * (cut.size - cut.step))
			h.addShared = inParts(func(lo, hi int) { cut.addShared(s.dx[0].data, lo, hi) })
		}
	}
	h.inSize = g.Height * g.Width * g.Channels

	// A chunk needs enough pixels to repay a pass over the weights.
	pixels, size := g.Pixels(), len(h.weights.Data)
	chunkUnits := max(2*chunkElements/(h.inSize+pixels*g.Filters), (min(size/64, 256)+pixels-1)/pixels, 1)
	// A lane needs twelve times the cycles that its own sums and copy of their gradient cost.
	work, overhead := s.Batch*units*(pixels*size/24+2*(h.inSize+pixels*g.Filters)), size/2+16*g.Filters+4000
	lanes := max(min(work/overhead/12, maxPartials/size, maxLanes), 2)
	if s.Batch*units*pixels*size >= 1<<18 {
		chunkUnits = min(chunkUnits, (s.Batch*units+lanes-1)/lanes)
	}
	forward, backward := kernel.Float32, kernel.Float32
	if !s.Float || s.Coarse {
		forward, backward = kernel.GradientWord(), kernel.GradientWord()
	}
	if s.Train && backward == kernel.BFloat16 && (g.Groups == 1 || g.Groups < g.Filters) {
		chunkUnits = max(chunkUnits, 2) // whose gradients share words
	}
	s.divide(units, chunkUnits, lanes)

	if !s.Float {
		s.fold = graph.NewFold(b)
		// Floats hold a depthwise sum exactly, and multiply as fast.
		switch wide := s.source.Output.Bits > 8; {
		case wide:
			forward = kernel.Float32
		case !offGrid && len(h.weights.Data) > g.Taps()*g.Filters || !offGrid && g.Groups == 1:
			forward, h.integer = kernel.IntegerWord(), true
		}
	}
	h.recast = newRecast(b, g)
	g = h.recast.Geometry
	fewer := newWinograd(g)
	// Inference keeps all its digits, and sums of codes must be exact.
	if s.Float && (s.Train || s.Coarse) {
		h.conv = fewer.forward(forward, g, s.chunkUnits)
	} else {
		h.conv = kernel.NewConv(g, forward, s.chunkUnits)
	}
	if s.dx[0] != nil {
		h.input = fewer.input(backward, g, s.chunkUnits)
	}
	if h.dw = s.learn(b.Name(), h.weights); h.dw != nil {
		s.learns, h.weight = true, fewer.weight(backward, g, s.chunkUnits)
		if need := (s.lanes - 1) * h.partialSize(); need > len(s.partials) {
			s.partials = parallel.Make[float32](need)
		}
		if s.fold != nil && !b.Weights.PerTensor {
			h.dSteps = s.variable(b.Name()+"/steps", b.Weights.Steps, nil)
		}
	}
	return h
}

func (h *convHead) prepare(s *parallel.Scratch) {
	weights, zero := h.weights.Data, int32(0)
	if h.fold != nil {
		in, inputUnit := h.inputFormat(), float32(1)
		if h.Deployed {
			h.fold.Deploy(h.plan.Target, in, h.format)
		} else {
			h.fold.Free()
			h.fold.Bound(in)
		}
		weights = parallel.Borrow[float32](s, len(weights))
		h.fold.Round(weights)
		if h.integer {
			inputUnit, zero = in.Scale, in.Zero-in.Min
		}
		copy(h.toHead, h.fold.Steps)
		kernel.Scale(h.unit, inputUnit, h.fold.Steps)
	}
	weights = h.recast.weights.moved(weights, 1, s)
	h.conv.Pack(weights, zero, s)
	if h.input != nil {
		h.input.Pack(weights, s)
	}
}

func (h *convHead) forward(z []float32, c chunk, s *parallel.Scratch) {
	step := float32(1)
	if h.integer {
		step = h.inputFormat().Scale
	}
	h.recast.forward(h.conv, z, h.read(c, s), step, s)
}

// read returns the inputs of a chunk's units.
func (h *convHead) read(c chunk, s *parallel.Scratch) []float32 {
	if h.strips != nil {
		return h.strips.read(h.in[0], c, s)
	}
	return h.in[0].read(c.lo*h.inSize, c.hi*h.inSize, s)
}

func (h *convHead) backward(dz []float32, c chunk, s *parallel.Scratch) {
	lo, hi := c.lo*h.inSize, c.hi*h.inSize
	dz = h.recast.resultGradient(dz, s)
	if h.input != nil && h.strips == nil {
		h.recast.inputGradient(h.input, h.dx[0].data[lo:hi], dz, s)
	} else if h.input != nil {
		mark, grads := s.Mark(), parallel.Borrow[float32](s, hi-lo)
		h.recast.inputGradient(h.input, grads, dz, s)
		h.strips.write(h.dx[0].data, grads, c)
		s.Release(mark)
	}
	if h.weight != nil {
		h.recast.weightGradient(h.weight, h.partial(c.lane), h.read(c, s), dz, !c.first, s)
	}
}

// partialSize keeps the lanes' gradients off each other's cache lines.
func (h *convHead) partialSize() int { return (len(h.dw) + 31) &^ 15 }

func (h *convHead) partial(lane int) []float32 {
	if lane == 0 {
		return h.dw
	}
	return h.partials[(lane-1)*h.partialSize():][:len(h.dw)]
}

func (h *convHead) reduce() {
	if h.addShared != nil {
		h.addShared(h.rows*h.units, h.busyLanes())
	}
	if lanes := h.busyLanes(); h.weight != nil && lanes > 1 {
		h.addLanes(len(h.dw), min(len(h.dw)*lanes/chunkElements, len(h.dw)/256)+1)
	}
}

func (h *convHead) addPartials(lo, hi int) {
	for lane := 1; lane < h.busyLanes(); lane++ {
		kernel.Add(h.dw[lo:hi], h.dw[lo:hi], h.partial(lane)[lo:hi])
	}
}

func (h *convHead) finish(s *parallel.Scratch) {
	if h.fold != nil && h.dw != nil {
		h.fold.Gradient(h.dw, h.dSteps, s)
	}
}
