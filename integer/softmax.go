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
	if out := l.Output; out.Type != Int8 || out.Format != Probability {
		return nil, fmt.Errorf("want int8 output in format %v, got %v in %v", Probability, out.Type, out.Format)
	}
	if least := slices.Min(s.Exp[:]); s.Exp[0] != math.MaxInt32 || least < 0 {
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

// mulHigh multiplies by a number with 31 fractional bits, halves up.
func mulHigh(a, b int64) int64 { return (a*b + 1<<30) >> 31 }

// shiftAway divides by 2^n, halves away from zero.
func shiftAway(x int64, n int) int64 { return (x + 1<<(n-1) + x>>63) >> n }

// fixed31 returns x with 31 fractional bits.
func fixed31(x float64) int64 { return int64(math.Round(x * (1 << 31))) }

// expNegative returns exp(a), with 31 fractional bits, for a ≤ 0 with 27.
func expNegative(a int64) int64 {
	if a == 0 {
		return math.MaxInt32
	}
	// A Taylor series around −1/8 covers a's part in [−1/4, 0).
	part := a&(1<<25-1) - 1<<25
	x := part<<4 + 1<<28
	x2 := mulHigh(x, x)
	higher := shiftAway(mulHigh(shiftAway(mulHigh(x2, x2), 2)+mulHigh(x2, x), fixed31(1.0/3))+x2, 1)
	centre := fixed31(math.Exp(-0.125))
	result := centre + mulHigh(centre, x+higher)
	for bit := 25; bit <= 31; bit++ {
		if (part-a)>>bit&1 == 1 {
			result = mulHigh(result, fixed31(math.Exp(-math.Ldexp(1, bit-27))))
		}
	}
	return result
}

// reciprocal returns 1/(1+a) for a in [0, 1), both with 31 fractional bits, by
// three Newton steps.
func reciprocal(a int64) int64 {
	half := (a + 1<<31) / 2
	x := fixed31(12.0/17) + mulHigh(half, fixed31(-8.0/17))
	for range 3 {
		x += mulHigh(x, 1<<29-mulHigh(half, x)) << 2
	}
	return min(x<<1, math.MaxInt32)
}

// Activation returns "softmax" or "sigmoid" and its input, if one of them
// computes t, and otherwise "" and t.
func (m *Model) Activation(t *Tensor) (name string, logits *Tensor) {
	for _, l := range m.Layers {
		if l.Output != t {
			continue
		}
		switch op := l.Op.(type) {
		case *Softmax, *Softmax16:
			return "softmax", m.widest(l.Inputs[0])
		case *Emulated:
			if op.Function != "" {
				return op.Function, l.Inputs[0]
			}
		case *Table:
			if op.Function == "sigmoid" {
				return op.Function, m.widest(l.Inputs[0])
			}
		}
	}
	return "", t
}

// widest returns the logits that were narrowed to t for an activation's sake, or else t.
func (m *Model) widest(t *Tensor) *Tensor {
	for _, l := range m.Layers {
		if l.Output == t && t.Scales != nil && t.Type == Int16 && slices.Equal(l.Inputs[0].Shape, t.Shape) {
			return l.Inputs[0]
		}
	}
	return t
}
