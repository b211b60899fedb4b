package kernel

import "github.com/go-qat/qat/internal/parallel"

// A Real is what a Fourier transform computes in.
type Real interface{ int32 | float32 }

// isFloat is a constant in each instance.
func isFloat[T Real]() bool { return T(1)/2 != 0 }

// Times returns x×w, and for integers x×w / 2^16, rounded down. The kernels take such a w of 16 bits.
func Times[T Real](x, w T) T {
	if isFloat[T]() {
		return x * w
	}
	return T(int64(x) * int64(w) >> 16)
}

// realWords returns the memory of the first n elements, which the sweeps take for either type.
func realWords[T Real](x []T, n int) []uint32 { return parallel.View[uint32](first(x, n)) }

// SumAndDifference sets a to a + b and b to a − b, which are complex numbers.
func SumAndDifference[T Real](aRe, aIm, bRe, bIm []T) {
	n, sweep := swept(len(aRe)), active.sumAndDifferenceInt
	if isFloat[T]() {
		sweep = active.sumAndDifferenceFloat
	}
	if n > 0 {
		sweep(realWords(aRe, n), realWords(aIm, n), realWords(bRe, n), realWords(bIm, n))
	}
	for i := n; i < len(aRe); i++ {
		aRe[i], bRe[i] = aRe[i]+bRe[i], aRe[i]-bRe[i]
		aIm[i], bIm[i] = aIm[i]+bIm[i], aIm[i]-bIm[i]
	}
}

// Butterfly multiplies a by w[0] − i×w[1] and b by w[2] − i×w[3], and is then [SumAndDifference].
func Butterfly[T Real](aRe, aIm, bRe, bIm []T, w *[4]T) {
	n, sweep := swept(len(aRe)), active.butterflyInt
	if isFloat[T]() {
		sweep = active.butterflyFloat
	}
	if n > 0 {
		bits := realWords(w[:], 4)
		sweep(realWords(aRe, n), realWords(aIm, n), realWords(bRe, n), realWords(bIm, n),
			bits[0], bits[1], bits[2], bits[3])
	}
	for i := n; i < len(aRe); i++ {
		re0, im0 := Times(aRe[i], w[0])+Times(aIm[i], w[1]), Times(aIm[i], w[0])-Times(aRe[i], w[1])
		re1, im1 := Times(bRe[i], w[2])+Times(bIm[i], w[3]), Times(bIm[i], w[2])-Times(bRe[i], w[3])
		aRe[i], aIm[i], bRe[i], bIm[i] = re0+re1, im0+im1, re0-re1, im0-im1
	}
}

// AddRotated adds b × (w[0] − i×w[1]) to a. Each part gains a difference, in which
// the errors of rounding down cancel, so that they do not add up over many terms.
func AddRotated[T Real](aRe, aIm, bRe, bIm []T, w *[4]T) {
	n, sweep := swept(len(aRe)), active.addRotatedInt
	if isFloat[T]() {
		sweep = active.addRotatedFloat
	}
	if n > 0 {
		bits := realWords(w[:], 2)
		sweep(realWords(aRe, n), realWords(aIm, n), realWords(bRe, n), realWords(bIm, n), bits[0], bits[1])
	}
	for i := n; i < len(aRe); i++ {
		aRe[i] += Times(bRe[i], w[0]) - Times(-bIm[i], w[1])
		aIm[i] += Times(bIm[i], w[0]) - Times(bRe[i], w[1])
	}
}
