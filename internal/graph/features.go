package graph

import (
	"cmp"
	"math"
)

// maxSpread is how far the deviations of an input's channels may differ before the
// weakest would be left with under 16 of a byte's levels.
const maxSpread = 16

// placeWideInputs gives 16 bits to each input that holds raw features in
// unlike units, as the norm that alone reads it shows. One 8-bit scale for a
// weight in kilograms and a flag would erase the flag.
func (p *Plan) placeWideInputs(groups map[*Value]*group) {
	if !p.Target.Rules().WideInputs {
		return
	}
	readers := map[*Value][]*Block{}
	for _, b := range p.Blocks {
		for _, v := range b.In {
			readers[v] = append(readers[v], b)
		}
	}
	for _, v := range p.Outputs {
		readers[v] = nil
	}
	for _, b := range p.Blocks {
		if !b.IsInput() || len(readers[b.Out]) != 1 {
			continue
		}
		norm := readers[b.Out][0]
		if _, lone := norm.Op.(identity); lone && norm.Norm != nil && norm.Norm.Mean != nil {
			g := groups[b.Out]
			if g.bits == 0 && norm.spread() > maxSpread {
				g.bits = 16
			}
			g.otherBits = 8 + 16 - cmp.Or(g.bits, 8) // the weights may have changed since
		}
	}
}

// spread returns the ratio of the largest deviation of a norm's input channels
// to the smallest.
func (b *Block) spread() float64 {
	least, most := math.Inf(1), 0.0
	for c, variance := range b.Norm.Variance.Data {
		if b.Varies(c) {
			least, most = min(least, float64(variance)), max(most, float64(variance))
		}
	}
	return math.Sqrt(most / least)
}

// Varies reports whether a channel has ever differed from its mean, as far as
// the block's norm has seen. The gain of one that has not is meaningless.
func (b *Block) Varies(c int) bool { return b.Norm.Variance.Data[c] > 1e-12 }
