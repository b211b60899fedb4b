package kernel

import (
	"math"
	"sync"
)

// The rows of coefficients: Taylor's for 2^x around 0, highest first, and those
// of Abramowitz and Stegun's formula 7.1.26 for the error function, halved.
var coefficients = func() Table[float32] {
	const l = math.Ln2
	values := []float32{
		-maxPower, maxPower, 3<<22 + 127,
		l * l * l * l * l * l / 720, l * l * l * l * l / 120, l * l * l * l / 24, l * l * l / 6, l * l / 2, l, 1,
		0.3275911 / math.Sqrt2, 1.061405429 / 2, -1.453152027 / 2, 1.421413741 / 2, -0.284496736 / 2, 0.254829592 / 2,
	}
	t := NewTable[float32](len(values), 1)
	for r, v := range values {
		t.Row(r)[0] = v
	}
	t.Spread()
	return t
}()

// maxPower limits each power of two, so that products with it stay clear of
// slow denormals.
const maxPower = 60

func power(x float32) float32 { return float32(math.Exp2(float64(min(max(x, -maxPower), maxPower)))) }

// curve runs a sweep of one operand over all of x, or returns false if there is none.
func curve(s sweep, dst, x []float32, s0, s1, s2 float32) bool {
	if s == nil {
		return false
	}
	n := vectors(len(x), 16)
	if n > 0 {
		s(at(dst, n), at(x, n), coefficients.address(1), nil, n, 0, bits(s0), bits(s1), bits(s2), 0)
	}
	if n < len(x) {
		tail := tails.Get().(*[16]float32)
		copy(tail[:], x[n:])
		s(at(tail[:], 16), at(tail[:], 16), coefficients.address(1), nil, 16, 0, bits(s0), bits(s1), bits(s2), 0)
		copy(dst[n:len(x)], tail[:])
		tails.Put(tail)
	}
	return true
}

var tails = sync.Pool{New: func() any { return new([16]float32) }}

// Exp sets dst to exp(a×x), kept between 2^−60 and 2^60. Like the other curves
// it is good to about 1e-6.
func Exp(dst []float32, a float32, x []float32) {
	if a *= math.Log2E; !curve(active.exp, dst, x, a, 0, 0) {
		for i, v := range x {
			dst[i] = power(a * v)
		}
	}
}

// Sigmoid sets dst to 1 / (1 + exp(−x)).
func Sigmoid(dst, x []float32) { logistic(dst, x, -math.Log2E, 1, 0) }

// Tanh sets dst to the hyperbolic tangent of x.
func Tanh(dst, x []float32) { logistic(dst, x, -2*math.Log2E, 2, -1) }

func logistic(dst, x []float32, rate, height, floor float32) {
	if !curve(active.logistic, dst, x, rate, height, floor) {
		for i, v := range x {
			dst[i] = height/(1+power(rate*v)) + floor
		}
	}
}

// Normal sets dst to the distribution function of the standard normal at x.
func Normal(dst, x []float32) {
	if !curve(active.normal, dst, x, -math.Log2E/2, 0.5, 0) {
		for i, v := range x {
			dst[i] = float32(math.Erfc(-float64(v)/math.Sqrt2) / 2)
		}
	}
}

// Quadratic sets dst to x × (a + b×y + c×y²), which covers the gradients of the
// logistic curves. It flushes results far below 2^−60 to zero.
func Quadratic(dst, x, y []float32, a, b, c float32) {
	const tiny = 0x1p-60
	n := vectors(len(dst), 16)
	if n > 0 {
		active.quadratic(at(dst, n), at(x, n), at(y, n), nil, n, 0, bits(a), bits(b), bits(c), bits(tiny))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = float32(x[i]*(a+y[i]*(b+y[i]*c))+tiny) - tiny
	}
}

// Ramp sets dst to a×x + b, clamped to the range from lo to hi.
func Ramp(dst, x []float32, a, b, lo, hi float32) {
	n := vectors(len(dst), 16)
	if n > 0 {
		active.ramp(at(dst, n), at(x, n), nil, nil, n, 0, bits(a), bits(b), bits(lo), bits(hi))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = min(max(a*x[i]+b, lo), hi)
	}
}

// RampGradient sets dx to a×dy where y, a result of [Ramp], is not clamped, and
// to zero elsewhere.
func RampGradient(dx, dy, y []float32, a, lo, hi float32) {
	n := vectors(len(dx), 16)
	if n > 0 {
		active.rampGradient(at(dx, n), at(dy, n), at(y, n), nil, n, 0, bits(a), 0, bits(lo), bits(hi))
	}
	for i := n; i < len(dx); i++ {
		if y[i] <= lo || y[i] >= hi {
			dx[i] = 0
		} else {
			dx[i] = a * dy[i]
		}
	}
}
