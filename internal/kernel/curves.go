package kernel

import (
	"math"
	"sync"
)

// coefficients has a row for each constant of the curves' sweeps.
var coefficients = func() Table[float32] {
	const l = math.Ln2
	values := []float32{
		// The limits of x in 2^x, and a number whose addition rounds x and biases it as an exponent.
		-maxPower, maxPower, 3<<22 + 127,
		// Taylor's series for 2^x around 0, the highest power first.
		l * l * l * l * l * l / 720, l * l * l * l * l / 120, l * l * l * l / 24, l * l * l / 6, l * l / 2, l, 1,
		// Abramowitz and Stegun's formula 7.1.26 for the error function: p/√2, and then a₅/2 to a₁/2.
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

// sweepAll runs a sweep over all of x, the last elements through a padded copy.
// The library's functions would be far slower there, and round differently.
func sweepAll(dst, x []float32, sweep func(dst, x []float32)) {
	n := swept(len(x))
	if n > 0 {
		sweep(first(dst, n), x[:n])
	}
	if n < len(x) {
		tail := tails.Get().(*[SweepWidth]float32)
		copy(tail[:], x[n:])
		sweep(tail[:], tail[:])
		copy(dst[n:len(x)], tail[:])
		tails.Put(tail)
	}
}

var tails = sync.Pool{New: func() any { return new([SweepWidth]float32) }}

// Exp sets dst to exp(a×x), kept between 2^−60 and 2^60. Like the other curves
// it is good to about 1e-6.
func Exp(dst []float32, a float32, x []float32) {
	a *= math.Log2E
	if active.lanes > 0 {
		sweepAll(dst, x, func(dst, x []float32) { active.exp(dst, x, coefficients.data, a) })
		return
	}
	for i, v := range x {
		dst[i] = power(a * v)
	}
}

// Sigmoid sets dst to 1 / (1 + exp(−x)).
func Sigmoid(dst, x []float32) { logistic(dst, x, -math.Log2E, 1, 0) }

// Tanh sets dst to the hyperbolic tangent of x.
func Tanh(dst, x []float32) { logistic(dst, x, -2*math.Log2E, 2, -1) }

func logistic(dst, x []float32, rate, height, floor float32) {
	if active.lanes > 0 {
		sweepAll(dst, x, func(dst, x []float32) { active.logistic(dst, x, coefficients.data, rate, height, floor) })
		return
	}
	for i, v := range x {
		dst[i] = height/(1+power(rate*v)) + floor
	}
}

// Normal sets dst to the distribution function of the standard normal at x.
func Normal(dst, x []float32) {
	if active.lanes > 0 {
		sweepAll(dst, x, func(dst, x []float32) { active.normal(dst, x, coefficients.data) })
		return
	}
	for i, v := range x {
		dst[i] = float32(math.Erfc(-float64(v)/math.Sqrt2) / 2)
	}
}

// Quadratic sets dst to x × (a + b×y + c×y²), which covers the gradients of the
// logistic curves. It flushes results far below 2^−60 to zero.
func Quadratic(dst, x, y []float32, a, b, c float32) {
	const tiny = 0x1p-60
	n := swept(len(dst))
	if n > 0 {
		active.quadratic(first(dst, n), first(x, n), first(y, n), a, b, c, tiny)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = float32(x[i]*(a+y[i]*(b+y[i]*c))+tiny) - tiny
	}
}

// Ramp sets dst to a×x + b, clamped to the range from lo to hi.
func Ramp(dst, x []float32, a, b, lo, hi float32) {
	n := swept(len(dst))
	if n > 0 {
		active.ramp(first(dst, n), first(x, n), a, b, lo, hi)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = min(max(a*x[i]+b, lo), hi)
	}
}

// RampGradient sets dx to a×dy where y, a result of [Ramp], is not clamped, and
// to zero elsewhere.
func RampGradient(dx, dy, y []float32, a, lo, hi float32) {
	n := swept(len(dx))
	if n > 0 {
		active.rampGradient(first(dx, n), first(dy, n), first(y, n), a, lo, hi)
	}
	for i := n; i < len(dx); i++ {
		if y[i] <= lo || y[i] >= hi {
			dx[i] = 0
		} else {
			dx[i] = a * dy[i]
		}
	}
}
