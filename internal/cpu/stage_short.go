package cpu

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// leastShort is the size of a sample from which 16 bits save more than their conversions cost.
var leastShort = 1 << 11

// mayShorten reports whether training can keep the stage's raw results in float16. Their 11 bits
// are exact for codes, and otherwise err by about a tenth of what rounding to a byte will.
func (s *stage) mayShorten(offGrid bool) bool {
	b := s.block
	if !s.Train || s.Float || s.Sensitivity || b.Out.Size() < leastShort || slices.Contains(s.plan.Outputs, b.Out) {
		return false
	}
	inBytes := func(b *graph.Block) bool { return b != nil && b.Output.Bits <= 8 && b.Output.Indices == 0 }
	if !inBytes(b) || !inBytes(s.source) {
		return false
	}
	f, function := b.Op.(graph.Function)
	switch {
	case function && newCurve(f).exactY:
		return false
	case s.fold != nil:
		return true
	case b.Norm != nil:
		return s.identity
	}
	return s.rounds || !offGrid && b.Op.Role() == graph.Preserving
}

// halfUnit returns what 1 stands for in the halves of a short result.
func (s *stage) halfUnit() float32 {
	switch o, weighted := s.operator.(*convOperator); {
	case weighted:
		// This leaves room for 16 times the largest sum, since dropout scales its inputs up.
		_, exponent := math.Frexp(o.largestSum())
		return float32(math.Ldexp(1, exponent-12))
	case s.block.Norm != nil:
		return s.inputFormat().Scale
	}
	return s.format.Scale
}
