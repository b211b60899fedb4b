package graph

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
)

// A Pair is a block whose channels can each be scaled up, and the depthwise
// convolution that reads them and can scale them down again. The float model
// stays the same, and the reader has a step for each channel, so it loses nothing.
type Pair struct {
	Producer, reader *Block
}

// Pairs finds the blocks that [Pair.Equalize] may change. Frozen and shared
// weights stay out, and so does a clamp that is not at zero.
func (p *Plan) Pairs() (pairs []Pair) {
	readers, uses := map[*Value][]*Block{}, map[*Param]int{}
	for _, b := range p.Blocks {
		for _, v := range b.In {
			readers[v] = append(readers[v], b)
		}
		weights, bias := b.Kernel()
		for _, w := range []*Param{weights, bias, b.norm().Gamma, b.norm().Beta} {
			uses[w]++
		}
	}
	owned := func(w *Param) bool { return w == nil || uses[w] == 1 && !w.Frozen }
	for _, b := range p.Blocks {
		gain, offset := b.knobs()
		if gain == nil || !owned(gain) || !owned(offset) || b.Clamp.Max != unbounded.Max || b.Clamp.Min != 0 && b.Clamp.Min != unbounded.Min {
			continue
		}
		if len(readers[b.Out]) != 1 || slices.Contains(p.Outputs, b.Out) {
			continue
		}
		reader := readers[b.Out][0]
		if conv, ok := reader.Op.(Conv); ok && conv.Groups == b.Out.Channels() && owned(conv.Kernel) {
			pairs = append(pairs, Pair{b, reader})
		}
	}
	return pairs
}

// Stepped reports whether a step of either block is set, which equalizing would spoil.
func (p Pair) Stepped() bool {
	return slices.ContainsFunc([]*Block{p.Producer, p.reader}, func(b *Block) bool {
		return b.Output.Step != 0 || b.Weights != nil && b.Weights.Steps != nil
	})
}

// knobs returns the weights that scale and shift the block's result, or nil.
func (b *Block) knobs() (gain, offset *Param) {
	if b.Norm != nil {
		return b.Norm.Gamma, b.Norm.Beta
	}
	return b.Kernel()
}

// maxEqualization keeps a channel that was nearly idle on the calibration data
// from being magnified without bound.
const maxEqualization = 16

// Equalize raises the producer's weak channels towards the strongest, given the
// peak of each, since all share one step. The factors are powers of two, which
// leave every float result as it was.
func (p Pair) Equalize(peaks []float32) {
	factors, top := make([]float32, len(peaks)), slices.Max(peaks)
	for c, peak := range peaks {
		for factors[c] = 1; peak > 0 && 2*factors[c] <= min(top/peak, maxEqualization); {
			factors[c] *= 2
		}
	}
	gain, offset := p.Producer.knobs()
	for _, w := range []*Param{gain, offset} {
		for at := 0; w != nil && at < len(w.Data); at += len(factors) {
			kernel.Multiply(w.Data[at:][:len(factors)], w.Data[at:], factors)
		}
	}
	weights, _ := p.reader.Kernel()
	filters := p.reader.Out.Channels()
	for i := range weights.Data {
		weights.Data[i] /= factors[i%filters*len(factors)/filters]
	}
}

// Imitate scales the producer's channels as those of its twin were, in a copy of
// the model that has been equalized, so that their results can be compared.
func (p Pair) Imitate(twin Pair) {
	peaks := func(b *Block) []float32 {
		gain, _ := b.knobs()
		all := make([]float32, b.Out.Channels())
		kernel.Peaks(all, gain.Data)
		return all
	}
	inverses, scaled := peaks(p.Producer), peaks(twin.Producer)
	for c, own := range inverses {
		if inverses[c] = 1; own > 0 && scaled[c] > own {
			inverses[c] = float32(math.Exp2(-math.Round(math.Log2(float64(scaled[c] / own)))))
		}
	}
	p.Equalize(inverses)
}
