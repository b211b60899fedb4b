package integer

import (
	"math"

	"github.com/go-qat/qat/quantizers"
)

// FixedLogistic returns TFLite Micro's logistic function for int8 codes of the
// given scale. It takes a code less its zero point, and gives 256ths.
func FixedLogistic(scale float32) func(v int64) int64 {
	return sigmoidal(scale, 0, 256, func(magnitude int64) int64 {
		return reciprocal(expNegative(-magnitude))
	}, func(positive int64) int64 { return math.MaxInt32 - positive })
}

// FixedTanh is like [FixedLogistic], and gives 128ths.
func FixedTanh(scale float32) func(v int64) int64 {
	return sigmoidal(scale, -128, 128, func(magnitude int64) int64 {
		return reciprocal(expNegative(-2*magnitude))<<1 - 1<<31
	}, func(positive int64) int64 { return -positive })
}

// sigmoidal returns a function that rises from lo to hi. Its upper half takes
// 27 fractional bits and gives 31, and mirror turns that into the lower half.
func sigmoidal(scale float32, lo, hi int64, upper, mirror func(int64) int64) func(v int64) int64 {
	r := quantizers.NewRescale(float64(scale)*(1<<27), 31, quantizers.Double)
	radius := int64(math.Ldexp(15, 27-(31-r.Shift)))
	return func(v int64) int64 {
		x := r.Apply(v)
		switch {
		case v <= -radius:
			return lo
		case v >= radius:
			return hi
		case x > 0:
			return shiftAway(upper(x)*hi, 31)
		case x < 0:
			return shiftAway(mirror(upper(-x))*hi, 31)
		}
		return (lo + hi) / 2
	}
}
