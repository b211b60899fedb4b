package graph

import (
	"slices"

	"github.com/go-qat/qat/quantizers"
)

// WideBits is the width of a tensor that a byte cannot hold.
const WideBits = 16

// Widenable returns the quantizers that have 8 bits, no step, and a configuration that leaves them
// free to take [WideBits].
func (p *Plan) Widenable() (free []*quantizers.OutputQuantizer) {
	seen := map[*quantizers.OutputQuantizer]bool{}
	for _, b := range p.Blocks {
		q := b.Output
		if !seen[q] && b.MayWiden && q.Bits == 8 && (q.Step == 0 || fixedRange(b.Op) != nil) {
			free = append(free, q)
		}
		seen[q] = true
	}
	return free
}

// SetWidths gives some of the plan's quantizers 8 or [WideBits] bits. Each must then be calibrated,
// unless its range is prescribed.
func (p *Plan) SetWidths(widths map[*quantizers.OutputQuantizer]int) {
	done := map[*quantizers.OutputQuantizer]bool{}
	for _, b := range p.Blocks {
		q := b.Output
		if widths[q] == 0 || done[q] {
			continue
		}
		*q, done[q] = quantizers.OutputQuantizer{Bits: widths[q], Fixed: b.isOwnInput() || b.hears()}, true
		prescribed := fixedRange(b.Op)
		if prescribed != nil {
			q.Prescribe(prescribed.Min < 0)
		}
	}
}

// Widened returns the blocks whose results calibration has given [WideBits].
func (p *Plan) Widened() []*Block {
	return slices.DeleteFunc(slices.Clone(p.Blocks), func(b *Block) bool {
		return !b.MayWiden || b.Output.Bits != WideBits
	})
}

// Admits reports whether a saved model may give the block's output a width.
func (b *Block) Admits(bits int) bool {
	return bits == b.Output.Bits || bits == b.OtherBits && bits != 0 || b.MayWiden && (bits == 8 || bits == WideBits)
}
