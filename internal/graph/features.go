package graph

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

const (
	// deviations is how far from its mean a channel is taken to reach.
	deviations = 4
	// leastLevels is how many of a byte's levels the narrowest channel of an input
	// must span. Its rounding is then 29 dB below it.
	leastLevels = 64
)

// placeWideInputs gives 16 bits to each input that holds raw features, in unlike
// units or far from zero, as the norm that alone reads it shows. One 8-bit scale
// would erase a flag beside a weight in kilograms, or a pressure of 1013 ± 2.
// A configuration that asks for 8 bits gets them.
func (p *Plan) placeWideInputs(c quantizers.Config, groups map[*Value]*group) {
	if !p.Target.Rules().WideTensors {
		return
	}
	for input, norm := range p.inputNorms() {
		g := groups[input.Out]
		if g.bits == 0 && c.ActivationBits != 8 && 256*norm.narrowestShare() < leastLevels {
			g.bits = WideBits
		}
		g.otherBits = 8 + WideBits - cmp.Or(g.bits, 8) // the weights may have changed since
	}
}

// BlurredFeatures returns a line for each input of a calibrated plan that has a
// channel whose deviation, as its norm knows it, is under two of the input's steps.
func (p *Plan) BlurredFeatures() (lines []string) {
	if !p.Calibrated() {
		return nil
	}
	norms := p.inputNorms()
	for _, input := range p.Blocks {
		norm := norms[input]
		if norm == nil {
			continue
		}
		step := input.Output.Format(p.Target).Scale
		var blurred []int
		for c := range norm.Norm.Variance.Data {
			if norm.Varies(c) && norm.deviation(c) < 2*float64(step) {
				blurred = append(blurred, c)
			}
		}
		if blurred != nil {
			const format = "input %q has %d bits with a step of %.3g, too coarse for its features %v: " +
				"scale them before the model"
			lines = append(lines, fmt.Sprintf(format, input.Name(), input.Output.Bits, step, blurred))
		}
	}
	return lines
}

// InputNorms returns the norms that alone read an input, as it is or with its axes rearranged.
func (p *Plan) InputNorms() []*Block { return slices.Collect(maps.Values(p.inputNorms())) }

// inputNorms returns, by an input's block, the norm that alone reads it, as it is
// or with its axes rearranged.
func (p *Plan) inputNorms() map[*Block]*Block {
	readers := p.readers()
	for _, v := range p.Outputs {
		readers[v] = nil
	}
	norms := map[*Block]*Block{}
	for _, input := range p.Blocks {
		for b := input; input.isOwnInput() && len(readers[b.Out]) == 1; {
			b = readers[b.Out][0]
			if _, ok := b.Op.(Identity); ok && b.Normalization().Mean != nil {
				norms[input] = b
			}
			if !b.rearranges() {
				break
			}
		}
	}
	return norms
}

func (b *Block) rearranges() bool {
	_, reshapes := b.Op.(Reshape)
	move, _ := b.Op.(Move)
	_, transposes := move.Layout.(shapes.Transpose)
	return reshapes || transposes
}

// narrowestShare returns the range of the narrowest channel of a norm's input, as a
// share of the range that holds all channels and zero.
func (b *Block) narrowestShare() float64 {
	lo, hi, narrowest := 0.0, 0.0, math.Inf(1)
	for c := range b.Norm.Variance.Data {
		mean, reach := float64(b.Norm.Mean.Data[c]), deviations*b.deviation(c)
		lo, hi = min(lo, mean-reach), max(hi, mean+reach)
		if b.Varies(c) {
			narrowest = min(narrowest, 2*reach)
		}
	}
	return narrowest / (hi - lo)
}

func (b *Block) deviation(c int) float64 { return math.Sqrt(float64(b.Norm.Variance.Data[c])) }

// Varies reports whether a channel has ever differed from its mean, as far as
// the block's norm has seen. The gain of one that has not is meaningless.
func (b *Block) Varies(c int) bool { return b.Norm.Variance.Data[c] > 1e-12 }
