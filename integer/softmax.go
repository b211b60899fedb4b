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
	var terms [256]int32 // of the sum, which has 19 fractional bits
	for i, power := range s.Exp {
		terms[i] = int32(shiftAway(int64(power), 12))
	}
	n := l.Output.Channels()
	if n == 2 {
		return s.compilePairs(&terms)
	}
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		results, logits := parallel.View[int8](y), parallel.View[int8](x[0])
		for at := 0; at < len(results); at += n {
			s.normalize(results[at:][:n], logits[at:][:n], &terms)
		}
	}
}

// compilePairs is for two classes, whose results follow from the difference of their codes.
func (s *Softmax) compilePairs(terms *[256]int32) routine {
	var results [512][2]int8
	for d := range 256 {
		other := int8(math.MaxInt8 - d)
		s.normalize(results[256+d][:], []int8{math.MaxInt8, other}, terms)
		s.normalize(results[256-d][:], []int8{other, math.MaxInt8}, terms)
	}
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		pairs, logits := parallel.View[int8](y), parallel.View[int8](x[0])
		for i := 0; i+1 < len(logits); i += 2 {
			*(*[2]int8)(pairs[i:]) = results[256+int(logits[i])-int(logits[i+1])]
		}
	}
}

// normalize sets y to the softmax of one row.
func (s *Softmax) normalize(y, row []int8, terms *[256]int32) {
	top, sum := int32(math.MinInt8), int64(0)
	for _, code := range row {
		top = max(top, int32(code))
	}
	for _, code := range row {
		sum += int64(terms[uint8(int8(top)-code)])
	}
	// The sum is 2^whole × (1 + fraction).
	whole := bits.Len64(uint64(sum)) - 20
	scale, shift := reciprocal(sum<<12>>whole-1<<31), (whole+23)&63
	half := int64(1) << shift >> 1
	y = y[:len(row)]
	for i, code := range row {
		share := (mulHigh(scale, int64(s.Exp[uint8(int8(top)-code)])) + half) >> shift
		y[i] = int8(min(share, math.MaxUint8) + math.MinInt8)
	}
}
