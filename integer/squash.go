package integer

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/sigmoid16"
	"github.com/go-qat/qat/quantizers"
)

// A Squash is an activation from int16 to int16 inside a [Recurrent] layer.
type Squash struct {
	// Function is "sigmoid" or "tanh" for TFLite's own, and empty for a Curve.
	Function string
	// Bits is the number of fractional bits of the result: 15 with a Function.
	Bits int
	// Curve has the result at every 128th code from −32768 to 32768. Between
	// them it is interpolated, halves up, and then saturated.
	Curve []int32
}

const curveKnots = 513

// NewSquash returns the function f, which Keras calls name, for codes with that
// many fractional bits. The result's format holds f's values, and any up to ±reach.
func NewSquash(name string, f func(float32) float32, bits int, reach float64) Squash {
	var values [curveKnots]float64
	for i := range values {
		values[i] = float64(f(float32(math.Ldexp(float64(i-256), 7-bits))))
		reach = max(reach, math.Abs(values[i]))
	}
	s := Squash{Bits: max(quantizers.WideBits(min(max(reach, 1), math.MaxFloat32)), bits)}
	if s.Bits == 15 && (name == "sigmoid" || name == "tanh") {
		s.Function = name
		return s
	}
	for _, v := range values {
		s.Curve = append(s.Curve, int32(min(max(math.Round(math.Ldexp(v, s.Bits)), -1<<15), 1<<15)))
	}
	return s
}

func (s *Squash) check() error {
	if (s.Function == "sigmoid" || s.Function == "tanh") && s.Bits == 15 && len(s.Curve) == 0 {
		return nil
	}
	if s.Function != "" || len(s.Curve) != curveKnots || s.Bits < minSumBits || s.Bits > 15 {
		return fmt.Errorf("want a sigmoid, tanh or a curve of %d knots, got %q with %d knots and %d bits",
			curveKnots, s.Function, len(s.Curve), s.Bits)
	}
	for _, knot := range s.Curve {
		if knot < -1<<15 || knot > 1<<15 {
			return fmt.Errorf("want knots within ±32768, got %d", knot)
		}
	}
	return nil
}

// Table returns the result for each int16 from the least up, given their
// fractional bits.
func (s *Squash) Table(bits int) []int32 {
	f := func(x int64) int64 {
		base, next := int64(s.Curve[256+x>>7]), int64(s.Curve[257+x>>7])
		return min(base+((next-base)*(x&127)+64)>>7, math.MaxInt16)
	}
	stretch := sigmoid16.Binary(bits)
	switch s.Function {
	case "sigmoid":
		f = sigmoid16.Logistic(stretch)
	case "tanh":
		f = sigmoid16.Tanh(stretch)
	}
	table := make([]int32, 1<<16)
	for i := range table {
		table[i] = int32(f(int64(i) + math.MinInt16))
	}
	return table
}
