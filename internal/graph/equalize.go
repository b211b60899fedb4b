package graph

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/quantizers"
)

// A Pair is a block whose channels can each be scaled up, and the weighted blocks
// that read them and can scale them down again. The float model stays the same. A
// depthwise reader has a step for each channel, so it loses nothing.
type Pair struct {
	Producer *Block
	readers  []*Block
}

// Pairs finds the blocks that [Pair.Equalize] may change: those before a depthwise
// convolution, and those that c wants per axis. It leaves out blocks with frozen or
// shared weights, and those that clamp anywhere but at zero. A block that is per axis
// may have an upper limit, which then becomes the end of each channel's range.
func (p *Plan) Pairs(c quantizers.Config) (pairs []Pair) {
	readers, uses := p.readers(), p.uses()
	owned := func(w *Param) bool { return w == nil || uses[w] == 1 && !w.Frozen }
	// weighted returns the blocks in which v ends, or nil unless all can scale its channels.
	var weighted func(v *Value) []*Block
	weighted = func(v *Value) (ends []*Block) {
		for _, b := range readers[v] {
			found := []*Block{b}
			weights, _ := b.Kernel()
			if b.keepsGains() {
				found = weighted(b.Out)
			} else if b.Op.Role() != Weighted || !owned(weights) {
				return nil
			}
			if found == nil || slices.Contains(p.Outputs, v) {
				return nil
			}
			ends = append(ends, found...)
		}
		return ends
	}
	for _, b := range p.Blocks {
		gain, offset := b.gainAndOffset()
		if gain == nil || !owned(gain) || !owned(offset) || b.Clamp.Min != 0 && b.Clamp.Min != Unbounded.Min {
			continue
		}
		ends := weighted(b.Out)
		if ends == nil {
			continue
		}
		conv, _ := readers[b.Out][0].Op.(Conv)
		free := len(readers[b.Out]) == 1 && conv.Groups == b.Out.Channels() && b.Clamp.Max == Unbounded.Max
		perAxis := slices.ContainsFunc(b.Layers, func(name string) bool { return c.Layer(name).PerAxis })
		if free || perAxis && b.Op.Role() != Wide {
			pairs = append(pairs, Pair{b, ends})
		}
	}
	return pairs
}

// keepsGains reports whether scaling the channels of the block's input scales
// those of its result, which may repeat them, alike.
func (b *Block) keepsGains() bool {
	switch op := b.Op.(type) {
	case Dropout:
		return op.Noise == nil
	case MaxPool, AveragePool, Reshape:
		return b.Norm == nil && b.Clamp == Unbounded && b.Out.Channels()%b.In[0].Channels() == 0
	}
	return false
}

// Stepped reports whether a step of one of the blocks is set, which equalizing would spoil.
func (p Pair) Stepped() bool {
	return slices.ContainsFunc(append([]*Block{p.Producer}, p.readers...), func(b *Block) bool {
		return b.Output.Step != 0 || b.Weights != nil && b.Weights.Steps != nil
	})
}

// gainAndOffset returns the weights that scale and shift the block's result, or nil.
func (b *Block) gainAndOffset() (gain, offset *Param) {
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
		factors[c] = 1
		for peak > 0 && 2*factors[c] <= min(top/peak, maxEqualization) {
			factors[c] *= 2
		}
	}
	gain, offset := p.Producer.gainAndOffset()
	for _, w := range []*Param{gain, offset} {
		for at := 0; w != nil && at < len(w.Data); at += len(factors) {
			kernel.Multiply(w.Data[at:][:len(factors)], w.Data[at:], factors)
		}
	}
	for _, reader := range p.readers {
		weights, _ := reader.Kernel()
		g := reader.Geometry()
		depth, filters := g.Channels/g.Groups, g.Filters/g.Groups
		for i := range weights.Data {
			group := i % g.Filters / filters
			channel := group*depth + i/g.Filters%depth
			weights.Data[i] /= factors[channel%len(factors)]
		}
	}
}

// Imitate scales the producer's channels as those of its twin were, in a copy of
// the model that has been equalized, so that their results can be compared.
func (p Pair) Imitate(twin Pair) {
	peaks := func(b *Block) []float32 {
		gain, _ := b.gainAndOffset()
		all := make([]float32, b.Out.Channels())
		kernel.MaxAbs(all, gain.Data)
		return all
	}
	inverses, scaled := peaks(p.Producer), peaks(twin.Producer)
	for c, own := range inverses {
		inverses[c] = 1
		if own > 0 && scaled[c] > own {
			inverses[c] = float32(math.Exp2(-math.Round(math.Log2(float64(scaled[c] / own)))))
		}
	}
	p.Equalize(inverses)
}
