package kernel

import (
	"math"

	"github.com/go-qat/qat/internal/parallel"
)

var bits = math.Float32bits

// An Activation maps z to Scale × clamp(z×a + b), where a and b are the two rows
// of its table. With Round, the clamped value is first rounded, halves to even.
type Activation struct {
	Table[float32]
	Min, Max, Scale float32
	Round           bool
}

// magic, added and taken off again, rounds a float32 below 2^22 to an integer.
func (a *Activation) magic() float32 {
	if a.Round {
		return 3 << 22
	}
	return 0
}

// Apply sets dst to the activation of z.
func (a *Activation) Apply(dst, z []float32) {
	n, magic := vectors(len(z), 16), a.magic()
	if n > 0 {
		active.activate(at(dst, n), at(z, n), a.address(2), nil, n, a.period, bits(a.Min), bits(a.Max), bits(magic), bits(a.Scale))
	}
	gain, offset := a.repeated(0), a.repeated(1)
	for i, j := n, n%a.period; i < len(z); i, j = i+1, a.next(j) {
		dst[i] = (float32(min(max(z[i]*gain[j]+offset[j], a.Min), a.Max)+magic) - magic) * a.Scale
	}
}

// Gradient clears the elements of grad at which z is clamped. To the three rows
// of sums it adds what remains of grad, that times z, and the gradient with
// respect to the logarithm of the step, over Scale.
func (a *Activation) Gradient(grad, z []float32, sums Table[float32]) {
	n, magic := vectors(len(z), 16), a.magic()
	if n > 0 {
		active.activateGradient(at(grad, n), at(z, n), a.address(2), sums.address(3), n, a.period, bits(a.Min), bits(a.Max), bits(magic), 0)
	}
	gain, offset := a.repeated(0), a.repeated(1)
	plain, weighted, step := sums.repeated(0), sums.repeated(1), sums.repeated(2)
	for i, j := n, n%a.period; i < len(z); i, j = i+1, a.next(j) {
		v := z[i]*gain[j] + offset[j]
		q := float32(min(max(v, a.Min), a.Max)+magic) - magic
		if v > a.Min && v < a.Max {
			plain[j] += grad[i]
			weighted[j] += grad[i] * z[i]
			step[j] += grad[i] * (q - v)
		} else {
			step[j] += grad[i] * q
			grad[i] = 0
		}
	}
}

// Moments adds z − pivot to row 1 of t and its square to row 2, where the pivot
// is row 0.
func Moments(t Table[float32], z []float32) {
	n := vectors(len(z), 16)
	if n > 0 {
		active.moments(at(z, n), t.address(3), nil, nil, n, t.period, 0, 0, 0, 0)
	}
	pivot, sum, squares := t.repeated(0), t.repeated(1), t.repeated(2)
	for i, j := n, n%t.period; i < len(z); i, j = i+1, t.next(j) {
		d := z[i] - pivot[j]
		sum[j] += d
		squares[j] += d * d
	}
}

// Mix sets dst to a×x + b×y + c, where a, b and c are the rows of t.
func Mix(dst, x, y []float32, t Table[float32]) {
	n := vectors(len(dst), 16)
	if n > 0 {
		active.mix(at(dst, n), at(x, n), at(y, n), t.address(3), n, t.period, 0, 0, 0, 0)
	}
	a, b, c := t.repeated(0), t.repeated(1), t.repeated(2)
	for i, j := n, n%t.period; i < len(dst); i, j = i+1, t.next(j) {
		dst[i] = a[j]*x[i] + (b[j]*y[i] + c[j])
	}
}

// Combine sets dst to a×x + b×y.
func Combine(dst []float32, a float32, x []float32, b float32, y []float32) {
	n := vectors(len(dst), 16)
	if n > 0 {
		active.combine(at(dst, n), at(x, n), at(y, n), nil, n, 0, bits(a), bits(b), 0, 0)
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
	n := vectors(len(dst), 16)
	if n > 0 {
		active.multiply(at(dst, n), at(x, n), at(y, n), nil, n, 0, 0, 0, 0, 0)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = x[i] * y[i]
	}
}

// Peaks sets dst to the largest magnitude in each column of the matrix x.
func Peaks(dst, x []float32) {
	clear(dst)
	for n := vectors(len(dst), 16); len(x) > 0; x = x[len(dst):] {
		if n > 0 {
			active.peaks(at(dst, n), at(x, n), nil, nil, n, 0, 0, 0, 0, 0)
		}
		for i := n; i < len(dst); i++ {
			dst[i] = max(dst[i], x[i], -x[i])
		}
	}
}

// Adam moves the moments m and v towards grad and its square, by 1 − beta, and
// takes rate × m / (√v + epsilon) from w.
func Adam(w, grad, m, v []float32, beta1, beta2 float64, rate, epsilon float32) {
	n, pace1, pace2 := vectors(len(w), 16), float32(1-beta1), float32(1-beta2)
	if n > 0 {
		active.adam(at(w, n), at(grad, n), at(m, n), at(v, n), n, 0, bits(pace1), bits(pace2), bits(rate), bits(epsilon))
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
	n := vectors(len(dst), 16)
	if n > 0 {
		active.maxFloats(at(dst, n), at(x, n), nil, nil, n, 0, 0, 0, 0, 0)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = max(dst[i], x[i])
	}
}

// Claim moves dy onto dx wherever x equals y. It is the gradient of [Max], of
// which the first input to reach the maximum takes all.
func Claim(dx, dy, x, y []float32) {
	n := vectors(len(dx), 16)
	if n > 0 {
		active.claim(at(dx, n), at(dy, n), at(x, n), at(y, n), n, 0, 0, 0, 0, 0)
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
	t := BorrowTable(s, 3, 1)
	Moments(t, x)
	return float64(Fold(t, 2)[0])
}
