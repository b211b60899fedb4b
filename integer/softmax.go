package integer

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// Softmax normalizes the last axis as TFLite's reference kernel does. Its
// output is in [Probability] format.
type Softmax struct {
	// Exp[i] is exp(−i × the input's scale), with 31 fractional bits.
	Exp [256]int32
}

// Probability is the int8 format of a softmax's output.
var Probability = quantizers.Format{Scale: 1.0 / 256, Zero: -128, Min: -128, Max: 127}

// NewSoftmax returns the softmax of int8 codes with the given scale.
func NewSoftmax(scale float64) *Softmax {
	// Differences get 5 integer and 26 fractional bits.
	r := quantizers.NewRescale(min(scale*(1<<26), math.MaxInt32), 31, quantizers.Double)
	radius := int64(math.Ldexp(31, 26-(31-r.Shift)))
	s := new(Softmax)
	for i := range min(radius+1, 256) {
		s.Exp[i] = int32(expNegative(r.Apply(-i) << 1))
	}
	return s
}

func (s *Softmax) shape(l *Layer) ([]int, error) {
	if err := l.expect(1); err != nil {
		return nil, err
	}
	out := l.Output
	if out.Type != Int8 || out.Format != Probability {
		return nil, fmt.Errorf("want int8 output in format %v, got %v in %v", Probability, out.Type, out.Format)
	}
	least := slices.Min(s.Exp[:])
	if s.Exp[0] != math.MaxInt32 || least < 0 {
		return nil, fmt.Errorf("want exponentials from %d down to 0, got %d to %d", math.MaxInt32, s.Exp[0], least)
	}
	return l.Inputs[0].Shape, nil
}

func (s *Softmax) compile(l *Layer) routine {
	n := l.Output.Channels()
	return widened(l, func(y []int32, x [][]int32, _ *parallel.Scratch) {
		for at := 0; at < len(y); at += n {
			row := x[0][at:][:n]
			top, sum := slices.Max(row), int64(0)
			for _, code := range row {
				sum += shiftAway(int64(s.Exp[top-code]), 12)
			}
			// The sum, with 19 fractional bits, is 2^whole × (1 + fraction).
			whole := bits.Len64(uint64(sum)) - 20
			scale := reciprocal(sum<<12>>whole - 1<<31)
			for i, code := range row {
				y[at+i] = Probability.Saturate(shiftAway(mulHigh(scale, int64(s.Exp[top-code])), whole+23))
			}
		}
	})
}
