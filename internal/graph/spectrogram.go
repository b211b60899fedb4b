package graph

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/spectrum"
	"github.com/go-qat/qat/quantizers"
)

// Spectrogram turns samples into features. It is one op because neither 8 bits nor 16 can hold
// the powers between its transform and its logarithm. No gradient passes through it.
type Spectrogram struct{ *spectrum.Spec }

// Role implements [Op].
func (Spectrogram) Role() Role { return Wide }

func (op Spectrogram) shape(in [][]int) ([]int, error) {
	x, err := single(in)
	if err != nil {
		return nil, err
	}
	return op.Shape(x)
}

// hears reports whether the block is a spectrogram.
func (b *Block) hears() bool {
	_, ok := b.Op.(Spectrogram)
	return ok
}

// SampleRate returns the rate in hertz that the plan's first spectrogram with one is meant for, or 0.
func (p *Plan) SampleRate() int {
	for _, b := range p.Blocks {
		if op, ok := b.Op.(Spectrogram); ok && op.SampleRate != 0 {
			return op.SampleRate
		}
	}
	return 0
}

// placeSamples gives all that comes before a spectrogram 16 bits, and steps that do not train.
func (p *Plan) placeSamples(groups map[*Value]*group) error {
	listeners := map[*Value]*Block{} // a spectrogram that each value leads to
	for _, b := range slices.Backward(p.Blocks) {
		listener := listeners[b.Out]
		if listener != nil {
			wide := p.Target.Rules().WideTensors || b.IsInput() || b.Op.Role() == Preserving && len(b.In) == 1
			if !wide {
				return fmt.Errorf("layer %q takes 16-bit samples, which the %s target cannot compute in layer %q",
					listener.Name(), p.Target.Name(), b.Name())
			}
			g := groups[b.Out].root()
			if g.quantizer == nil {
				g.quantizer = &quantizers.OutputQuantizer{Bits: WideBits, Fixed: true}
			}
			g.quantizer.Samples = g.quantizer.Samples || b.IsInput()
		}
		if op, ok := b.Op.(Spectrogram); ok {
			if err := op.Quantizable(); err != nil {
				return fmt.Errorf("layer %q: %w", b.Name(), err)
			}
			listener = b
		}
		for _, v := range b.In {
			if listener != nil {
				listeners[v] = listener
			}
		}
	}
	return nil
}

// placeWideSpectra gives 16 bits to features that are neither logarithms nor angles, unless the
// configuration has chosen. A byte that holds a loud recording would leave nothing of a quiet one.
func (p *Plan) placeWideSpectra(groups map[*Value]*group) {
	for _, b := range p.Blocks {
		g := groups[b.Out].root()
		op, ok := b.Op.(Spectrogram)
		if ok && op.Form != spectrum.Logarithm && op.Form != spectrum.Angle && g.mayWiden {
			g.bits, g.mayWiden = WideBits, false
		}
	}
}
