package kernel

import (
	"math"

	"github.com/x448/float16"

	"github.com/go-qat/qat/internal/parallel"
)

// Training stores large tensors in 16 bits, and computes in 32.
type (
	// A Half is a float16. It has 11 significant bits, and reaches to ±MaxHalf.
	Half uint16
	// A BHalf is a bfloat16. It has 8 significant bits, and the range of a float32.
	BHalf uint16
)

// MaxHalf is the largest finite [Half].
const MaxHalf = 65504

func toHalf(x float32) Half    { return Half(float16.Fromfloat32(min(max(x, -MaxHalf), MaxHalf))) }
func (h Half) float() float32  { return float16.Float16(h).Float32() }
func (h BHalf) float() float32 { return fromBFloat16(uint32(h)) }

// bfloat16 returns the upper half of x's bits, rounded.
func bfloat16(x float32) uint16 { return uint16((math.Float32bits(x) + 1<<15) >> 16) }

func fromBFloat16(x uint32) float32 { return math.Float32frombits(x << 16) }

// bitsOf returns the first n elements of s, as the sweeps take them.
func bitsOf[T Half | BHalf](s []T, n int) []uint16 { return parallel.View[uint16](first(s, n)) }

// ToHalves sets dst to z × scale, saturated.
func ToHalves(dst []Half, z []float32, scale float32) {
	n := swept(len(z))
	if n > 0 {
		active.toHalves(bitsOf(dst, n), z, scale)
	}
	for i := n; i < len(z); i++ {
		dst[i] = toHalf(z[i] * scale)
	}
}

// ToHalvesWithMoments is [ToHalves] and [Moments] in one pass.
func ToHalvesWithMoments(dst []Half, z []float32, scale float32, t Table[float32]) {
	n := swept(len(z))
	if n > 0 {
		active.toHalvesMoments(bitsOf(dst, n), z, t.rows(3), t.period, scale)
	}
	ToHalves(dst[n:], z[n:], scale)
	momentsFrom(n, t, z)
}

// FromHalves sets dst to z × scale.
func FromHalves(dst []float32, z []Half, scale float32) {
	n := swept(len(dst))
	if n > 0 {
		active.fromHalves(dst[:n], bitsOf(z, n), scale)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = z[i].float() * scale
	}
}

// ApplyHalves is [Activation.Apply] for as many elements of z as dst has.
func (a *Activation) ApplyHalves(dst []float32, z []Half) {
	n := swept(len(dst))
	if n > 0 {
		active.activateHalves(dst[:n], bitsOf(z, n), a.rows(2), a.period, a.Min, a.Max, a.magic(), a.Scale)
	}
	FromHalves(dst[n:], z[n:], 1)
	a.applyFrom(n, dst, dst)
}

// GradientHalves is [Activation.Gradient], but puts the masked gradient in dst.
func (a *Activation) GradientHalves(dst []BHalf, grad []float32, z []Half, sums Table[float32]) {
	n := swept(len(grad))
	if n > 0 {
		active.activateHalvesGradient(
			bitsOf(dst, n), bitsOf(z, n), grad, a.rows(2), sums.rows(3), a.period, a.Min, a.Max, a.magic())
	}
	for i, j := n, n%a.period; i < len(grad); i, j = i+1, a.next(j) {
		dst[i] = BHalf(bfloat16(a.mask(grad[i], z[i].float(), j, sums)))
	}
}

// MixHalves is [Mix] for operands of 16 bits.
func MixHalves(dst []float32, x []BHalf, y []Half, t Table[float32]) {
	n := swept(len(dst))
	if n > 0 {
		active.mixHalves(dst[:n], bitsOf(x, n), bitsOf(y, n), t.rows(3), t.period)
	}
	a, b, c := t.repeated(0), t.repeated(1), t.repeated(2)
	for i, j := n, n%t.period; i < len(dst); i, j = i+1, t.next(j) {
		dst[i] = a[j]*x[i].float() + (b[j]*y[i].float() + c[j])
	}
}

// ToBFloat16 sets dst to x.
func ToBFloat16(dst []BHalf, x []float32) {
	n := swept(len(x))
	if n > 0 {
		active.toBFloat16(bitsOf(dst, n), x)
	}
	for i := n; i < len(x); i++ {
		dst[i] = BHalf(bfloat16(x[i]))
	}
}

// FromBFloat16 sets dst to x.
func FromBFloat16(dst []float32, x []BHalf) {
	n := swept(len(dst))
	if n > 0 {
		active.fromBFloat16(dst[:n], bitsOf(x, n))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = x[i].float()
	}
}

// AddBFloat16 adds x to dst.
func AddBFloat16(dst []float32, x []BHalf) {
	n := swept(len(dst))
	if n > 0 {
		active.addBFloat16(dst[:n], bitsOf(x, n))
	}
	for i := n; i < len(dst); i++ {
		dst[i] += x[i].float()
	}
}
