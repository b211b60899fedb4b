package graph

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/kernel"
)

// At returns the weight's entry for a channel, or otherwise if p is nil.
func (p *Param) At(c int, otherwise float64) float64 {
	if p == nil {
		return otherwise
	}
	return float64(p.Data[c])
}

// Stored returns the mean and the inverse deviation that inference uses.
func (n *Norm) Stored(c int) (mean, inverse float64) {
	if n.Mean == nil {
		return 0, 1
	}
	return float64(n.Mean.Data[c]), 1 / math.Sqrt(float64(n.Variance.Data[c])+float64(n.Epsilon))
}

// Normalization returns the block's normalization; the zero Norm changes nothing.
func (b *Block) Normalization() *Norm {
	if b.Norm == nil {
		return &noNorm
	}
	return b.Norm
}

var noNorm Norm

// Affine returns what the block's bias and normalization do to a channel of
// its op's result at inference: gain × result + offset.
func (b *Block) Affine(c int) (gain, offset float64) {
	n := b.Normalization()
	_, bias := b.Kernel()
	mean, inverse := n.Stored(c)
	gain = n.Gamma.At(c, 1) * inverse
	return gain, n.Beta.At(c, 0) + float64(gain*(bias.At(c, 0)-mean))
}

// CheckFinite reports a weight of the block that is NaN or infinite.
func (b *Block) CheckFinite() error {
	weights, bias := b.Kernel()
	n := b.Normalization()
	switch op := b.Op.(type) {
	case Gather:
		weights = op.Table
	case Recurrent:
		bias = op.Bias
	}
	for _, p := range []*Param{weights, bias, n.Gamma, n.Beta, n.Mean, n.Variance} {
		if p != nil && !kernel.Finite(p.Data) {
			return fmt.Errorf("weight %q holds a value that is not finite", p.Name)
		}
	}
	for c := range b.Out.Channels() {
		gain, _ := b.Affine(c)
		if math.IsNaN(gain * 0) {
			return fmt.Errorf("want a positive variance in channel %d, got %v", c, n.Variance.Data[c])
		}
	}
	return nil
}
