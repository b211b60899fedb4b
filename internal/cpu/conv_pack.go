package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// Usually a kernel is rounded and packed once the weights have changed, into memory of its own.
// Winograd's method packs up to four times as many numbers as there are weights. So training packs a
// large kernel of that method late: just before each pass, on several threads, into the arena.

// leastPackedLate is the number of words from which a kernel is packed late.
var leastPackedLate = 1 << 19

// placeKernel finds memory for a product's packed kernel. If that is packed late, the pass gets the prelude that does it.
func (o *convOperator) placeKernel(packed *[]uint32, product packer, pass *prelude) {
	size := product.PackedWords()
	w, inComponents := product.(componentPacker)
	if !o.Train || !inComponents || size < leastPackedLate || o.recast.weights != nil {
		reserve(o.Program, packed, size)
		return
	}
	weights, codes := o.weights.Data, 0
	if o.fold != nil {
		codes = len(weights)
	}
	pass.lease = &lease{bytes: 4 * (size + codes), bind: func(memory []byte) {
		*packed = parallel.View[uint32](memory)[:size]
		if codes > 0 {
			weights = parallel.View[float32](memory)[size:]
		}
	}}
	task := func(k int, s *parallel.Scratch) { w.packComponent(k, *packed, weights, s) }
	pass.run = func() {
		if codes > 0 {
			o.fold.Round(weights)
		}
		parallel.For(kernel.Components, task)
	}
}

func (o *convOperator) prepare(s *parallel.Scratch) {
	zero := int32(0)
	if o.fold != nil {
		zero = o.chooseSteps()
	}
	packsForward, packsInput := o.preludes.forward.run == nil, o.input != nil && o.preludes.backward.run == nil
	if !packsForward && !packsInput {
		return
	}
	weights := o.weights.Data
	if o.fold != nil {
		weights = parallel.Borrow[float32](s, len(weights))
		o.fold.Round(weights)
	}
	weights = o.recast.weights.moved(weights, 1, s)
	if packsForward {
		o.conv.Pack(o.packedForward, weights, zero, s)
	}
	if packsInput {
		o.input.Pack(o.packedInput, weights, s)
	}
}

// chooseSteps settles the steps of the weights and the units of the result. It returns the
// unsigned code that stands for 0, if the product takes the inputs' codes.
func (o *convOperator) chooseSteps() (zero int32) {
	in, inputUnit := o.inputFormat(), float32(1)
	if o.Deployed {
		o.fold.Deploy(o.plan.Target, in, o.format)
	} else {
		o.fold.Free()
		o.fold.Bound(in)
	}
	if o.integer {
		inputUnit, zero = in.Scale, in.Zero-in.Min
	}
	copy(o.toOperator, o.fold.Steps)
	kernel.Scale(o.unit, inputUnit, o.fold.Steps)
	return zero
}
