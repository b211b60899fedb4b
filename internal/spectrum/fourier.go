package spectrum

import (
	"math"
	"slices"
)

// A number is what a transform computes in.
type number interface{ int32 | float32 }

// One is 1 in a window, a twiddle factor or a weight of a [Fixed].
const One = math.MaxInt16

// times returns x×w, and for integers x×w / 2^16, rounded down.
func times[T number](x, w T) T {
	if T(1)/2 != 0 {
		return x * w
	}
	return T(int64(x) * int64(w) >> 16)
}

// rotate multiplies re + i×im by cos − i×sin.
func rotate[T number](re, im, cos, sin T) (T, T) {
	return times(re, cos) + times(im, sin), times(im, cos) - times(re, sin)
}

// Radices returns the stages of a transform of an even size. Their product is half of it.
func Radices(size int) (radices []int) {
	n := size / 2
	for ; n%4 == 0; n /= 4 {
		radices = append(radices, 4)
	}
	if n%2 == 0 {
		radices, n = slices.Insert(radices, 0, 2), n/2
	}
	for p := 3; n > 1; p += 2 {
		for ; n%p == 0; n /= p {
			radices = append(radices, p)
		}
	}
	return radices
}

// Twiddles returns the cosine and the sine of 2πk / size for each k below size, in units of 1 / [One].
func Twiddles(size int) []int16 {
	return twiddles(size, func(v float64) int16 { return int16(math.Round(One*v + 0x1p-20)) }) // cos π/3 is a tie
}

// unitTwiddles is [Twiddles] in float32.
func unitTwiddles(size int) []float32 {
	return twiddles(size, func(v float64) float32 { return float32(v) })
}

func twiddles[T int16 | float32](size int, round func(float64) T) (pairs []T) {
	for k := range size {
		sin, cos := math.Sincos(2 * math.Pi * float64(k) / float64(size))
		pairs = append(pairs, round(cos), round(sin))
	}
	return pairs
}

// A fourier transforms size real numbers, as half as many complex ones, by Stockham's algorithm.
// Complex numbers are pairs in a slice.
type fourier[T number] struct {
	size     int
	radices  []int
	twiddles []T
}

// transform returns the size/2 + 1 bins of x in one of x and spare, which both have size + 2 elements.
func (f *fourier[T]) transform(x, spare []T) []T {
	done := 1 // the length of the transforms so far
	for _, radix := range f.radices {
		run := f.size / done / radix
		switch {
		case done == 1 && radix == 2:
			first2(spare, x, run)
		case done == 1 && radix == 4:
			first4(spare, x, run)
		case radix == 4:
			f.stage4(spare, x, done, run)
		default:
			f.stage(spare, x, radix, done, run)
		}
		x, spare, done = spare, x, done*radix
	}
	f.split(x)
	return x
}

// first2 is a first stage of radix 2, which needs no twiddle factors.
func first2[T number](y, x []T, run int) {
	x0, x1, y0, y1 := x[:run], x[run:][:run], y[:run], y[run:][:run]
	for i := range x0 {
		y0[i], y1[i] = x0[i]+x1[i], x0[i]-x1[i]
	}
}

// first4 is a first stage of radix 4, which needs no twiddle factors.
func first4[T number](y, x []T, run int) {
	x0, x1, x2, x3 := x[:run], x[run:][:run], x[2*run:][:run], x[3*run:][:run]
	y0, y1, y2, y3 := y[:run], y[run:][:run], y[2*run:][:run], y[3*run:][:run]
	for im := 1; im < len(x0); im += 2 {
		re := im - 1
		y0[re], y2[re], y1[re], y3[re] = butterfly(x0[re], x2[re], x1[re]+x3[re], x1[im]-x3[im])
		y0[im], y2[im], y1[im], y3[im] = butterfly(x0[im], x2[im], x1[im]+x3[im], x3[re]-x1[re])
	}
}

// butterfly returns a + c ± sum and a − c ± difference, which are one part of a transform of four points.
func butterfly[T number](a, c, sum, difference T) (y0, y2, y1, y3 T) {
	return a + c + sum, a + c - sum, a - c + difference, a - c - difference
}

// stage4 is a later stage of radix 4.
func (f *fourier[T]) stage4(y, x []T, done, run int) {
	one, quarter := f.twiddles[0], done*run
	for k := range done {
		at := k * run
		w1, w2, w3 := f.twiddles[2*at:][:2], f.twiddles[4*at:][:2], f.twiddles[6*at:][:2]
		x0, x1, x2, x3 := x[4*at:][:run], x[4*at+run:][:run], x[4*at+2*run:][:run], x[4*at+3*run:][:run]
		y0, y1, y2, y3 := y[at:][:run], y[at+quarter:][:run], y[at+2*quarter:][:run], y[at+3*quarter:][:run]
		for im := 1; im < len(x0); im += 2 {
			re := im - 1
			re1, im1 := rotate(x1[re], x1[im], w1[0], w1[1])
			re2, im2 := rotate(x2[re], x2[im], w2[0], w2[1])
			re3, im3 := rotate(x3[re], x3[im], w3[0], w3[1])
			y0[re], y2[re], y1[re], y3[re] = butterfly(times(x0[re], one), re2, re1+re3, im1-im3)
			y0[im], y2[im], y1[im], y3[im] = butterfly(times(x0[im], one), im2, im1+im3, re3-re1)
		}
	}
}

// stage joins each radix transforms of the length done. A run is the elements that share twiddle factors:
//
//	y[k][i] = Σ_j x[k mod done][j][i] × exp(−2πi × j×k / (done×radix))
func (f *fourier[T]) stage(y, x []T, radix, done, run int) {
	for k := range done * radix {
		for i := 0; i < run; i += 2 {
			var re, im T
			for j, turn := 0, 0; j < radix; j, turn = j+1, (turn+k*run)%f.size {
				z, w := x[(k%done*radix+j)*run+i:][:2], f.twiddles[2*turn:][:2]
				// In a difference the errors of rounding down cancel, and do not add up over a large radix.
				re += times(z[0], w[0]) - times(-z[1], w[1])
				im += times(z[1], w[0]) - times(z[0], w[1])
			}
			y[k*run+i], y[k*run+i+1] = re, im
		}
	}
}

// split turns the transform of the pairs into twice that of the real numbers, in place.
func (f *fourier[T]) split(z []T) {
	one := f.twiddles[0]
	z[f.size], z[f.size+1] = z[0], z[1]
	for k := 0; k <= f.size/2; k += 2 {
		a, b, w := z[k:][:2], z[f.size-k:][:2], f.twiddles[k:][:2]
		evenRe, evenIm := times(a[0]+b[0], one), times(a[1]-b[1], one)
		oddRe, oddIm := rotate(a[1]+b[1], b[0]-a[0], w[0], w[1])
		a[0], a[1] = evenRe+oddRe, evenIm+oddIm
		b[0], b[1] = evenRe-oddRe, oddIm-evenIm
	}
}

// multiplications returns how many times a value is multiplied on its way through a transform.
func multiplications(radices []int) int {
	if len(radices) > 0 && radices[0]%2 == 0 {
		return len(radices)
	}
	return len(radices) + 1
}
