package layers

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/spectrum"
)

// logarithm applies f, which is ln(x + offset). If x is the energies of a spectrogram, the
// spectrogram takes the logarithm itself, since no tensor of 16 bits holds both quiet and loud ones.
func (b *Builder) logarithm(f graph.Function, offset float64, x *Value) *Value {
	var moves []graph.Op
	gain, least := 1.0, 0.0 // the argument of the logarithm is max(gain×v + offset, least)
	for v := x; ; {
		at := slices.IndexFunc(b.graph.Nodes, func(n *graph.Node) bool { return n.Out == v })
		if at < 0 {
			return b.apply(f, x)
		}
		n, folds := b.graph.Nodes[at], false
		switch op := n.Op.(type) {
		case graph.Reshape:
			moves, folds = append(moves, op), true
		case graph.Move:
			moves, folds = append(moves, op), !slices.Contains(op.Moves(n.In[0].Shape).From, -1) // it pads nothing
		case graph.Clamp:
			least, folds = max(least, gain*float64(op.Min)+offset), op.Max == infinity
		case graph.Norm:
			scale, shift := b.uniform(op.Gamma), b.uniform(op.Beta)
			gain, offset, folds = gain*scale, offset+gain*shift, op.Mean == nil && scale > 0 && shift >= 0
		case graph.Spectrogram:
			if op.Form == spectrum.Energy || op.Form == spectrum.Root {
				y := b.apply(graph.Spectrogram{Spec: op.Logarithm(gain, offset, least)}, n.In[0])
				for _, move := range slices.Backward(moves) {
					y = b.apply(move, y)
				}
				return y
			}
		}
		if !folds {
			return b.apply(f, x)
		}
		v = n.In[0]
	}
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
