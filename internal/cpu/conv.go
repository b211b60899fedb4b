package cpu

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A convOperator computes a convolution or a dense layer. When quantized it
// multiplies codes: the weights' always, and the inputs' if they are bytes.
type convOperator struct {
	*stage
	weights *graph.Param
	integer bool // it multiplies the inputs' codes
	inSize  int  // of a unit

	recast     recast
	backRecast recast // for the input's gradient, whose strips differ
	conv       forwardProduct
	input      inputProduct
	weight     weightProduct
	dw, dSteps []float32
	// If the weights' gradient is deferred, these keep its operands for the whole batch.
	keptX, keptDz []float32
	strips        *strips // nil if the units are whole images

	packedForward, packedInput []uint32

	addWorkers   func(n, parts int)
	deferredTask func(int, *parallel.Scratch)
}

const (
	// winogradPixels is how many pixels repay the passes of Winograd's method over a large kernel and its gradient.
	winogradPixels = 1024
	// workerGain is how many times its own cost a worker must compute.
	workerGain = 32
	// maxPartials bounds the elements of the workers' copies of a gradient.
	maxPartials = 1 << 23
)

func newConvOperator(s *stage, offGrid bool) *convOperator {
	b := s.block
	o := &convOperator{stage: s}
	o.weights, _ = b.Kernel()
	o.addWorkers = inParts(o.addPartials)
	g, units := o.cutUnits(b.Geometry())
	o.inSize = g.Height * g.Width * g.Channels

	o.recast = newRecast(b, g)
	o.backRecast = o.recast
	if o.strips != nil {
		o.backRecast = newRecast(b, o.strips.back)
	}
	if !s.Float {
		s.fold = graph.NewFold(b)
	}
	chosen := o.chooseMethods(o.recast.Geometry, offGrid)
	o.divideUnits(g, units, chosen.weight)
	o.makeProducts(o.recast.Geometry, chosen)
	return o
}

// cutUnits cuts large images into strips. It returns the geometry of a unit, and
// the number of units in a sample.
func (o *convOperator) cutUnits(g kernel.Geometry) (kernel.Geometry, int) {
	conv, _ := o.block.Op.(graph.Conv)
	o.strips = newStrips(g, max(conv.Spread[0], 1), o.Batch)
	cut := o.strips
	if cut == nil {
		return g, o.block.In[0].Size() / (g.Height * g.Width * g.Channels)
	}
	return cut.Geometry, cut.count
}

// divideUnits chooses the size of a chunk and the number of workers, given the method of the weights' gradient.
func (o *convOperator) divideUnits(g kernel.Geometry, units int, weight method) {
	pixels, size, total := g.Pixels(), len(o.weights.Data), o.Batch*units
	elements := o.inSize + pixels*g.Filters
	// A chunk needs enough pixels to repay a pass over the weights.
	chunkUnits := max(chunkElements/elements, (min(size/64, 256)+pixels-1)/pixels, 1)
	if weight.axes > 0 {
		chunkUnits = max(chunkUnits, (min(size/32, winogradPixels)+pixels-1)/pixels)
	}
	// Each worker clears and adds up its own sums and its own copy of the weights'
	// gradient.
	cycles, overhead := total*(pixels*size/24+2*elements), size/2+16*g.Filters+4000
	workers := max(min(cycles/overhead/workerGain, maxPartials/size, maxWorkers), 2)
	if total*pixels*size >= 1<<18 {
		chunkUnits = min(chunkUnits, (total+workers-1)/workers)
	}
	if o.Train && weight.pairsUnits(g) {
		chunkUnits = max(chunkUnits, 2) // the gradients of two units share each word
	}
	o.divide(units, chunkUnits, workers)
}

// makeProducts makes the forward product, and that of each gradient that is wanted.
func (o *convOperator) makeProducts(g kernel.Geometry, m methods) {
	o.conv = m.forward.newForward(g, o.chunkUnits)
	o.placeKernel(&o.packedForward, o.conv, &o.preludes.forward)
	if o.dx[0] != nil {
		o.input = m.input.newInput(o.backRecast.Geometry, o.chunkUnits)
		o.placeKernel(&o.packedInput, o.input, &o.preludes.backward)
	}
	o.dw = o.learn(o.block.Name(), o.weights)
	if o.dw != nil {
		o.makeWeightGradient(g, m.weight)
	}
}

func (o *convOperator) forward(z []float32, c chunk, s *parallel.Scratch) {
	step := float32(1)
	if o.integer {
		step = o.inputFormat().Scale
	}
	o.recast.forward(o.conv, z, o.read(c, s), step, s)
}

// read returns the inputs of a chunk's units.
func (o *convOperator) read(c chunk, s *parallel.Scratch) []float32 {
	if o.strips != nil {
		return o.strips.read(o.in[0], c, s)
	}
	return o.in[0].read(c.lo*o.inSize, c.hi*o.inSize, s)
}

func (o *convOperator) backward(dz []float32, c chunk, s *parallel.Scratch) {
	lo, hi := c.lo*o.inSize, c.hi*o.inSize
	dz = o.recast.resultGradient(dz, s)
	if o.weight != nil {
		o.weightGradient(dz, c, s)
	}
	switch {
	case o.input == nil:
	case o.strips == nil:
		dx := o.dx[0].room(lo, hi, s)
		o.recast.inputGradient(o.input, dx, dz, s)
		o.dx[0].write(dx, lo, c.worker)
	default:
		for strip := c.lo; strip < c.hi; strip++ {
			o.stripGradient(strip, c.worker, s)
		}
	}
}

// largestSum bounds the raw results of a quantized operator.
func (o *convOperator) largestSum() float64 {
	in := o.inputFormat()
	sum := float64(len(o.weights.Data)/len(o.unit)) * 128 * float64(in.Reach())
	if o.integer {
		return sum
	}
	return sum * float64(in.Scale)
}
