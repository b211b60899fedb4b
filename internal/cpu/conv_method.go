package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// These are the three products of a convolution, as the kernels or [winograd] make them.
type (
	forwardProduct interface {
		packer
		Pack(packed []uint32, weights []float32, zero int32, s *parallel.Scratch)
		Forward(z, x []float32, step float32, s *parallel.Scratch)
	}
	inputProduct interface {
		packer
		Pack(packed []uint32, weights []float32, s *parallel.Scratch)
		Run(dx, dz []float32, s *parallel.Scratch)
	}
	weightProduct interface {
		Run(dw, x, dz []float32, accumulate bool, s *parallel.Scratch)
	}
)

// A packer is a product that packs its kernel, and a componentPacker one that can do that in parts.
type (
	packer          interface{ PackedWords() int }
	componentPacker interface {
		packComponent(k int, packed []uint32, weights []float32, s *parallel.Scratch)
	}
)

// A method is a way to compute a convolution's product. Which is fastest depends on how many
// multiplications there are for each element that must be converted.
type method struct {
	word kernel.Word
	axes int // on which it takes Winograd's method: none, the rows, or both
}

// methods are those of a convolution's result, and of the gradients of its input and its weights.
type methods struct{ forward, input, weight method }

// mostScaledScores is how many of a loss's gradients may share one scale. A cross-entropy has one large
// gradient, and the others together are as large. Each that rounds to zero loses up to 2⁻¹⁵ of that.
const mostScaledScores = 256

// chooseMethods returns the fastest methods that are exact enough.
func (o *convOperator) chooseMethods(g kernel.Geometry, offGrid bool) methods {
	plain := method{word: kernel.Float32}
	all := func(m method) methods { return methods{m, m, m} }
	switch {
	case o.Float && o.Coarse:
		return all(o.coarseMethod(g))
	case o.Float && o.Train:
		return all(o.floatMethod(g))
	case o.Float: // inference keeps all its digits
		return all(plain)
	}
	m := all(o.gradientMethod(g))
	if m.input.word == kernel.ScaledInt16 && g.Filters > mostScaledScores && feedsLoss(o.plan, o.block.Out) {
		m.input = o.coarseMethod(g)
	}
	switch {
	case o.source.Output.Bits > 8: // one scale for all its channels would lose the small ones
		m.forward, m.weight = plain, o.coarseMethod(g)
	case g.Depthwise(): // floats hold its sums exactly, and multiply as fast
		m = all(plain)
	case offGrid:
		m.forward = method{word: kernel.GradientWord()}
	case !hasDotProducts() && m.weight.axes > 0 && m.weight.word == kernel.ScaledInt16 && o.mayShorten(offGrid):
		// Winograd's sums are as good as exact for a result that is kept in 16 bits.
		o.integer, m.forward = true, m.weight
	default:
		o.integer, m.forward = true, method{word: kernel.IntegerWord()}
	}
	return m
}

// feedsLoss reports whether v reaches an output with no weighted block on the way.
func feedsLoss(plan *graph.Plan, v *graph.Value) bool {
	reached := map[*graph.Value]bool{v: true}
	isReached := func(v *graph.Value) bool { return reached[v] }
	for _, b := range plan.Blocks {
		if b.Op.Role() != graph.Weighted && slices.ContainsFunc(b.In, isReached) {
			reached[b.Out] = true
		}
	}
	return slices.ContainsFunc(plan.Outputs, isReached)
}

// These are the least multiplications for each element of the input and the result that repay a method.
const (
	leastForScaled   = 20  // as measured on a Zen 5
	leastForWinograd = 72  // on a Zen 5 and a Zen 3
	leastForBothAxes = 250 // on a Zen 3
	// leastForWinogradWithDots is for int16 on a Zen 5, whose dot products leave less to be saved.
	leastForWinogradWithDots = 140
)

// hasDotProducts reports whether the processor has instructions for the dot products of codes.
func hasDotProducts() bool { return kernel.IntegerWord() != kernel.Int16 }

// intensity returns a convolution's multiplications for each element of its input and its result.
func intensity(g kernel.Geometry) int {
	results := g.Pixels() * g.Filters
	return results * g.Taps() * g.Channels / g.Groups / (results + g.Height*g.Width*g.Channels)
}

// winogradAxes returns on how many axes Winograd's method pays in float32, or in int16 without dot products.
func (o *convOperator) winogradAxes(g kernel.Geometry) int {
	const leastRow = 128 // elements, to repay the call of a sweep
	if !suitsWinograd(g) || g.Width*g.Channels < leastRow || intensity(g) < leastForWinograd {
		return 0
	}
	// The second axis sweeps single pixels, and doubles the work on the kernel.
	inVectors := g.Channels%kernel.SweepWidth == 0 && g.Filters%kernel.SweepWidth == 0
	pixels := o.Batch * o.block.Out.Size() / o.block.Out.Channels()
	if o.Train && inVectors && pixels >= winogradPixels && suitsWinograd(alongColumns(g)) && intensity(g) >= leastForBothAxes {
		return 2
	}
	return 1
}

// floatMethod keeps all the digits of float32 but a few.
func (o *convOperator) floatMethod(g kernel.Geometry) method {
	return method{kernel.Float32, o.winogradAxes(g)}
}

// coarseMethod keeps 8 significant bits or more.
func (o *convOperator) coarseMethod(g kernel.Geometry) method {
	if kernel.BFloat16.HasTiles() {
		return method{word: kernel.BFloat16}
	}
	return o.floatMethod(g)
}

// gradientMethod is coarseMethod for a layer whose weights are codes.
func (o *convOperator) gradientMethod(g kernel.Geometry) method {
	axes := o.winogradAxes(g)
	switch {
	case !kernel.ScaledInt16.HasTiles():
	case axes > 0 && !hasDotProducts():
		return method{kernel.ScaledInt16, axes}
	case axes > 0 && intensity(g) >= leastForWinogradWithDots:
		return method{kernel.ScaledInt16, 1}
	case kernel.CodeGradientWord() == kernel.ScaledInt16 && intensity(g) >= leastForScaled:
		return method{word: kernel.ScaledInt16}
	}
	return o.coarseMethod(g)
}

// pairsUnits reports whether the weights' gradient takes two units in each word.
func (m method) pairsUnits(g kernel.Geometry) bool {
	return m.word != kernel.Float32 && (g.Groups == 1 || g.Groups < g.Filters)
}

func (m method) newForward(g kernel.Geometry, images int) forwardProduct {
	if m.axes > 0 {
		return newWinogradForward(g, m, images)
	}
	return kernel.NewConv(g, m.word, images)
}

func (m method) newInput(g kernel.Geometry, images int) inputProduct {
	if m.axes > 0 {
		return newWinogradInput(g, m, images)
	}
	return kernel.NewInputGradient(g, m.word, images)
}

func (m method) newWeight(g kernel.Geometry, images int) weightProduct {
	if m.axes > 0 {
		return newWinogradWeight(g, m, images)
	}
	return kernel.NewWeightGradient(g, m.word, images)
}
