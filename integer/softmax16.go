package integer

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// Softmax16 normalizes the last axis of int16 codes as TFLite Micro does. Its
// output is in [Probability16] format.
type Softmax16 struct {
	// Rescale takes a difference of codes to the steps of Exp.
	Rescale quantizers.Rescale
	// Exp covers exp(x) from −10 or −12 to 0, and Reciprocal 1/(1+x) from 0 to 1.
	Exp, Reciprocal Curve
}

// Probability16 is the int16 format of a softmax's output.
var Probability16 = quantizers.Format{Scale: 1.0 / 32768, Min: 0, Max: math.MaxInt16}

// A Curve samples a function of an int16 at every 128th code, with 15
// fractional bits.
type Curve [513]int16

// At interpolates the curve at x, which it first saturates to an int16.
func (c *Curve) At(x int64) int64 {
	x = min(max(x, math.MinInt16), math.MaxInt16)
	base, next := int64(c[256+x>>7]), int64(c[257+x>>7])
	return base + ((next-base)*(x&127)+64)>>7
}

// newCurve samples f from lo to hi, and moves each sample by half the error
// of interpolating to the next. The conversions keep every operation in float32.
func newCurve(f func(float32) float32, lo, hi float32) (c Curve) {
	round := func(v float32) float32 { return float32(math.Round(float64(v))) }
	const top = 2.0 / 65535
	unit, step := 65536/(float32(top)*math.MaxInt16-float32(top)*math.MinInt16), (hi-lo)/512
	sample := func(i int, offset float32) float32 { return float32(f(lo+float32(float32(i)*step)+offset) * unit) }
	for i := range 512 {
		here := round(sample(i, 0))
		excess := round((sample(i+1, 0)+here)/2) - round(sample(i, step/2))
		c[i] = int16(min(here-round(excess/2), math.MaxInt16))
	}
	c[512] = int16(min(round(f(hi)*unit), math.MaxInt16))
	return c
}

// NewSoftmax16 returns the softmax of int16 codes with the given scale.
func NewSoftmax16(scale float64) *Softmax16 { return newSoftmax16(scale, 10) }

// NewDeepSoftmax16 is [NewSoftmax16] with exponentials that go down to zero. Those of TFLite's SOFTMAX
// stop at exp(−10), so that thousands of unlikely classes take the mass of the likely ones.
func NewDeepSoftmax16(scale float64) *Softmax16 { return newSoftmax16(scale, 12) }

func newSoftmax16(scale, depth float64) *Softmax16 {
	return &Softmax16{
		Rescale:    quantizers.NewRescale(scale/(depth/65535), 31, quantizers.Double),
		Exp:        newCurve(func(x float32) float32 { return float32(math.Exp(float64(x))) }, -float32(depth), 0),
		Reciprocal: newCurve(func(x float32) float32 { return 1 / (1 + x) }, 0, 1),
	}
}

func (s *Softmax16) shape(l *Layer) ([]int, error) {
	if err := cmp.Or(l.expect(1), checkRescales(s.Rescale)); err != nil {
		return nil, err
	}
	out := l.Output
	if out.Type != Int16 || out.Format != Probability16 {
		return nil, fmt.Errorf("want int16 output in format %v, got %v in %v", Probability16, out.Type, out.Format)
	}
	if out.Channels() > 1<<15 {
		return nil, fmt.Errorf("want at most %d classes, got %d", 1<<15, out.Channels())
	}
	return l.Inputs[0].Shape, nil
}

func (s *Softmax16) compile(l *Layer) routine {
	n, powers := l.Output.Channels(), new([1 << 16]int16) // by a code's distance below the largest
	for d := range powers {
		powers[d] = int16(s.Exp.At(s.Rescale.Apply(int64(-d)) + math.MaxInt16))
	}
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		results, logits := parallel.View[int16](y), parallel.View[int16](x[0])
		for at := 0; at < len(results); at += n {
			s.normalize(results[at:][:n], logits[at:][:n], powers)
		}
	}
}

// normalize sets y to the softmax of one row.
func (s *Softmax16) normalize(y, row []int16, powers *[1 << 16]int16) {
	top, sum := int32(math.MinInt16), int64(0)
	for _, code := range row {
		top = max(top, int32(code))
	}
	y = y[:len(row)]
	for i, code := range row {
		y[i] = powers[uint16(int16(top)-code)]
		sum += int64(y[i])
	}
	// The sum is 2^shift × (1 + fraction), and the fraction spans an int16.
	shift := max(bits.Len64(uint64(sum))-1, 1) & 63
	scale, half := s.Reciprocal.At((sum<<30>>shift+1<<13)>>14-3<<15), int64(1)<<shift>>1
	for i, power := range y {
		y[i] = int16(min(max((int64(power)*scale+half)>>shift, 0), math.MaxInt16))
	}
}
