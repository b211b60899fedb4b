package layers

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/internal/spectrum"
)

// spectrogram applies s to x, as samples of the given shape. It takes over a constant factor
// that they were multiplied by, which would cost a device a pass and a rounding.
func (b *Builder) spectrogram(s *spectrum.Spec, x *Value, shape ...int) *Value {
	s.Scale = 1
	for n := b.producer(x); n != nil; n = b.producer(n.In[0]) {
		if _, ok := n.Op.(graph.Reshape); ok {
			continue
		}
		norm, _ := n.Op.(graph.Norm)
		scale := b.uniform(norm.Gamma)
		if norm.Mean != nil || !(scale > 0) || b.uniform(norm.Beta) != 0 {
			break
		}
		s.Scale, x = s.Scale*scale, n.In[0]
	}
	return b.apply(graph.Spectrogram{Spec: s}, b.reshape(x, shape...))
}

// producer returns the node that computes v, or nil.
func (b *Builder) producer(v *Value) *graph.Node {
	for _, n := range slices.Backward(b.graph.Nodes) {
		if n.Out == v {
			return n
		}
	}
	return nil
}

// logarithm applies f, which is factor × ln(x + offset). If x is the energies of a spectrogram, the
// spectrogram takes the logarithm itself, since no tensor of 16 bits holds both quiet and loud ones.
func (b *Builder) logarithm(f graph.Function, factor, offset float64, x *Value) *Value {
	var moves []graph.Op
	gain, least := 1.0, 0.0 // the argument of the logarithm is max(gain×v + offset, least)
	for n := b.producer(x); n != nil; n = b.producer(n.In[0]) {
		folds := false
		switch op := n.Op.(type) {
		case graph.Reshape:
			moves, folds = append(moves, op), true
		case graph.Move:
			_, pads := op.Layout.(shapes.Pad)
			moves, folds = append(moves, op), !pads
		case graph.Clamp:
			least, folds = max(least, gain*float64(op.Min)+offset), op.Max == infinity
		case graph.Norm:
			scale, shift := b.uniform(op.Gamma), b.uniform(op.Beta)
			gain, offset, folds = gain*scale, offset+gain*shift, op.Mean == nil && scale > 0 && shift >= 0
		case graph.Spectrogram:
			if op.Form == spectrum.Energy || op.Form == spectrum.Root {
				y := b.apply(graph.Spectrogram{Spec: op.Logarithm(factor, gain, offset, least)}, n.In[0])
				for _, move := range slices.Backward(moves) {
					y = b.apply(move, y)
				}
				return y
			}
		}
		if !folds {
			break
		}
	}
	return b.apply(f, x)
}

// uniform returns the one value that a constant has throughout, or NaN if p is anything else.
func (b *Builder) uniform(p *graph.Param) float64 {
	if p == nil || len(p.Data) == 0 || slices.Min(p.Data) != slices.Max(p.Data) {
		return math.NaN()
	}
	for v := range b.used {
		if slices.Contains(v.params(), p) {
			return math.NaN()
		}
	}
	return float64(p.Data[0])
}
