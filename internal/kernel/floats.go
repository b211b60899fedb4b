package kernel

import (
	"math"

	"github.com/go-qat/qat/internal/parallel"
)

// An Activation maps z to Scale × clamp(z×a + b), where a and b are the two rows
// of its table. With Round, the clamped value is first rounded, halves to even.
type Activation struct {
	Table[float32]
	Min, Max, Scale float32
	Round           bool
}

// magic returns a number that, added and taken off again, rounds a float32 below
// 2^22 to an integer. Without Round it returns 0.
func (a *Activation) magic() float32 {
	if a.Round {
		return 3 << 22
	}
	return 0
}

// Apply sets dst to the activation of z.
func (a *Activation) Apply(dst, z []float32) {
	n, magic := swept(len(z)), a.magic()
	if n > 0 {
		active.activate(first(dst, n), first(z, n), a.rows(2), a.period, a.Min, a.Max, magic, a.Scale)
	}
	a.applyFrom(n, dst, z)
}

// applyFrom is Apply in plain Go, from element n on.
func (a *Activation) applyFrom(n int, dst, z []float32) {
	gain, offset, magic := a.repeated(0), a.repeated(1), a.magic()
	for i, j := n, n%a.period; i < len(z); i, j = i+1, a.next(j) {
		clamped := min(max(z[i]*gain[j]+offset[j], a.Min), a.Max)
		dst[i] = (float32(clamped+magic) - magic) * a.Scale
	}
}

// Gradient clears the elements of grad at which z is clamped. With v = z×a + b,
// and q the activation over Scale, it adds to each channel's three sums:
//
//	row 0: grad, where v is not clamped        (the gradient of b)
//	row 1: grad × z, where v is not clamped    (the gradient of a)
//	row 2: grad × (q − v) there, else grad × q (that of the logarithm of the quantizer's step)
//
// All leave out the factor Scale.
func (a *Activation) Gradient(grad, z []float32, sums Table[float32]) {
	n, magic := swept(len(z)), a.magic()
	if n > 0 {
		active.activateGradient(first(grad, n), first(z, n), a.rows(2), sums.rows(3), a.period, a.Min, a.Max, magic)
	}
	for i, j := n, n%a.period; i < len(z); i, j = i+1, a.next(j) {
		grad[i] = a.mask(grad[i], z[i], j, sums)
	}
}

// mask is Gradient for one element, which has place j in the rows.
func (a *Activation) mask(grad, z float32, j int, sums Table[float32]) float32 {
	v, magic := z*a.data[j]+a.data[a.period+j], a.magic()
	q := float32(min(max(v, a.Min), a.Max)+magic) - magic
	plain, weighted, step := &sums.data[j], &sums.data[a.period+j], &sums.data[2*a.period+j]
	if v > a.Min && v < a.Max {
		*plain += grad
		*weighted += grad * z
		*step += grad * (q - v)
		return grad
	}
	*step += grad * q
	return 0
}

// Moments adds z − pivot to row 1 of t and its square to row 2, where the pivot
// is row 0.
func Moments(t Table[float32], z []float32) {
	n := swept(len(z))
	if n > 0 {
		active.moments(first(z, n), t.rows(3), t.period)
	}
	momentsFrom(n, t, z)
}

// momentsFrom is Moments in plain Go, from element n on.
func momentsFrom(n int, t Table[float32], z []float32) {
	pivot, sum, squares := t.repeated(0), t.repeated(1), t.repeated(2)
	for i, j := n, n%t.period; i < len(z); i, j = i+1, t.next(j) {
		d := z[i] - pivot[j]
		sum[j] += d
		squares[j] += d * d
	}
}

// Mix sets dst to a×x + b×y + c, where a, b and c are the rows of t.
func Mix(dst, x, y []float32, t Table[float32]) {
	n := swept(len(dst))
	if n > 0 {
		active.mix(first(dst, n), first(x, n), first(y, n), t.rows(3), t.period)
	}
	a, b, c := t.repeated(0), t.repeated(1), t.repeated(2)
	for i, j := n, n%t.period; i < len(dst); i, j = i+1, t.next(j) {
		dst[i] = a[j]*x[i] + (b[j]*y[i] + c[j])
	}
}

// Combine sets dst to a×x + b×y.
func Combine(dst []float32, a float32, x []float32, b float32, y []float32) {
	n := swept(len(dst))
	if n > 0 {
		active.combine(first(dst, n), first(x, n), first(y, n), a, b)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = a*x[i] + b*y[i]
	}
}

// Add sets dst to x + y.
func Add(dst, x, y []float32) { Combine(dst, 1, x, 1, y) }

// Scale sets dst to a×x.
func Scale(dst []float32, a float32, x []float32) { Combine(dst, a, x, 0, x) }

// Multiply sets dst to x×y.
func Multiply(dst, x, y []float32) {
	n := swept(len(dst))
	if n > 0 {
		active.multiply(first(dst, n), first(x, n), first(y, n))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = x[i] * y[i]
	}
}

// MaxAbs sets dst to the largest magnitude in each column of the matrix x.
func MaxAbs(dst, x []float32) {
	clear(dst)
	for n := swept(len(dst)); len(x) > 0; x = x[len(dst):] {
		if n > 0 {
			active.maxAbs(first(dst, n), first(x, n))
		}
		for i := n; i < len(dst); i++ {
			dst[i] = max(dst[i], x[i], -x[i])
		}
	}
}

// Adam moves the moments m and v towards grad and its square, by 1 − beta, and
// takes rate × m / (√v + epsilon) from w.
func Adam(w, grad, m, v []float32, beta1, beta2 float64, rate, epsilon float32) {
	n, pace1, pace2 := swept(len(w)), float32(1-beta1), float32(1-beta2)
	if n > 0 {
		active.adam(first(w, n), first(grad, n), first(m, n), first(v, n), pace1, pace2, rate, epsilon)
	}
	const tiny = 0x1p-100 // keeps idle moments from decaying into slow denormals
	for i := n; i < len(w); i++ {
		g := grad[i] + tiny
		m[i] += (g - m[i]) * pace1
		v[i] += (g*g + tiny - v[i]) * pace2
		w[i] -= rate * m[i] / (float32(math.Sqrt(float64(v[i]))) + epsilon)
	}
}

// Max raises each element of dst to that of x.
func Max(dst, x []float32) {
	n := swept(len(dst))
	if n > 0 {
		active.max(first(dst, n), first(x, n))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = max(dst[i], x[i])
	}
}

// MaxGradient moves dy onto dx wherever x equals y, the result of [Max]. It clears
// dy there, so that the first input to reach the maximum takes all the gradient.
func MaxGradient(dx, dy, x, y []float32) {
	n := swept(len(dx))
	if n > 0 {
		active.maxGradient(first(dx, n), first(dy, n), first(x, n), first(y, n))
	}
	for i := n; i < len(dx); i++ {
		if x[i] == y[i] {
			dx[i], dy[i] = dx[i]+dy[i], 0
		}
	}
}

// Finite reports whether no element is NaN or infinite.
func Finite(x []float32) bool {
	const exponent = 0xff << 23
	for _, v := range parallel.View[uint32](x) {
		if v&exponent == exponent {
			return false
		}
	}
	return true
}

// SumSquares returns the sum of the squares of x.
func SumSquares(x []float32, s *parallel.Scratch) float64 {
	defer s.Release(s.Mark())
	return float64(sumSquares(x, 1, s).Row(0)[0])
}

// Dot returns the sum of the products of x and y.
func Dot(x, y []float32) (sum float32) {
	n := swept(len(x))
	if n > 0 {
		sum = active.dot(first(x, n), first(y, n))
	}
	for i := n; i < len(x); i++ {
		sum += x[i] * y[i]
	}
	return sum
}
