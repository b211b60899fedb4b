package spectrum

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
)

// One is 1 in a window, a twiddle factor or a weight of a [Fixed].
const One = math.MaxInt16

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

// multiplications returns how many times a value is multiplied on its way through a transform:
// in each stage but a first one of an even radix, and in the split.
func multiplications(size int) int {
	if size%4 == 0 {
		return len(Radices(size))
	}
	return len(Radices(size)) + 1
}

// Twiddles returns the cosine and the sine of 2πk / size for each k below size, in units of 1 / [One].
func Twiddles(size int) []int32 {
	return twiddles(size, func(v float64) int32 { return int32(math.Round(One*v + 0x1p-20)) }) // cos π/3 is a tie
}

// unitTwiddles is [Twiddles] in float32.
func unitTwiddles(size int) []float32 {
	return twiddles(size, func(v float64) float32 { return float32(v) })
}

func twiddles[T kernel.Real](size int, round func(float64) T) (pairs []T) {
	for k := range size {
		sin, cos := math.Sincos(2 * math.Pi * float64(k) / float64(size))
		pairs = append(pairs, round(cos), round(sin))
	}
	return pairs
}

// A fourier gives twice the transform of some real numbers. It takes them as half as many complex
// ones, which start with the real parts of all and then the imaginary ones. It works in place, and
// keeps track of where each result lies.
type fourier[T kernel.Real] struct {
	stages   []stage
	bins     []place // of the result, in which those from a quarter of the size on are conjugated
	twiddles []T
}

// A stage joins each radix transforms into one. It has a place for each of their frequencies,
// where the transforms lie one after the other.
type stage struct {
	radix, run int // run is the rows of one transform's part
	in, out    []place
}

func newFourier[T kernel.Real](twiddles []T) *fourier[T] {
	f, n := &fourier[T]{twiddles: twiddles}, len(twiddles)/4
	places, spare := []place{{0, n}}, 2*n // an odd radix writes to the other half
	for _, radix := range Radices(2 * n) {
		done := len(places)
		s := stage{radix: radix, run: n / done / radix, in: places, out: make([]place, done*radix)}
		for k, p := range places {
			for q := range radix {
				s.out[k+q*done] = p.after(q * s.run)
				if radix%2 == 1 {
					s.out[k+q*done] = place{spare, spare + n}.after((k + q*done) * s.run)
				}
			}
			if radix == 4 {
				x1, x2, x3 := p.after(s.run), p.after(2*s.run), p.after(3*s.run)
				s.out[k+done], s.out[k+2*done], s.out[k+3*done] = place{x2.re, x3.re}, x1, place{x3.im, x2.im}
			}
		}
		if radix%2 == 1 {
			spare = 2*n - spare
		}
		f.stages, places = append(f.stages, s), s.out
	}

	// The split takes the first frequency twice, and the middle one too. Their copies come last.
	f.bins = append(slices.Clone(places), place{4 * n, 4*n + 1})
	f.stages = append(f.stages, stage{in: slices.Clone(f.bins)})
	for k := range n/2 + 1 {
		a, b := f.pair(k)
		f.bins[k], f.bins[n-k] = b, place{a.im, a.re}
	}
	return f
}

// rows returns how many a block needs.
func (f *fourier[T]) rows() int { return len(f.twiddles) + 4 }

// pair returns the places of the two frequencies from which the split makes bin k and its mirror image.
func (f *fourier[T]) pair(k int) (a, b place) {
	in := f.stages[len(f.stages)-1].in
	n := len(in) - 1
	if 2*k == n {
		return in[k], place{4*n + 2, 4*n + 3}
	}
	return in[k], in[n-k]
}

// turns returns the twiddle factors j and k.
func (f *fourier[T]) turns(j, k int) [4]T {
	return [4]T{f.twiddles[2*j], f.twiddles[2*j+1], f.twiddles[2*k], f.twiddles[2*k+1]}
}

func (f *fourier[T]) transform(x block[T]) {
	for _, s := range f.stages[:len(f.stages)-1] {
		switch s.radix {
		case 2:
			kernel.SumAndDifference(x.operands(s.out[0], s.out[1], s.run))
		case 4:
			f.stage4(x, s)
		default:
			f.oddStage(x, s)
		}
	}
	f.split(x)
}

func (f *fourier[T]) stage4(x block[T], s stage) {
	// join sets a to their sum and b to their difference, after turning each by so many twiddle factors.
	join := func(a, b place, turnA, turnB int) {
		aRe, aIm, bRe, bIm := x.operands(a, b, s.run)
		if len(s.in) == 1 {
			kernel.SumAndDifference(aRe, aIm, bRe, bIm)
			return
		}
		w := f.turns(turnA, turnB)
		kernel.Butterfly(aRe, aIm, bRe, bIm, &w)
	}
	for k, x0 := range s.in {
		x1, x2, x3, turn := x0.after(s.run), x0.after(2*s.run), x0.after(3*s.run), 2*k*s.run
		join(x0, x2, 0, 2*turn)
		join(x1, x3, turn, 3*turn)
		kernel.SumAndDifference(x.operands(x0, x1, s.run))
		// This gives x2 − i×x3 and x2 + i×x3, with their parts scattered.
		kernel.SumAndDifference(x.operands(x2, place{x3.im, x3.re}, s.run))
	}
}

// oddStage computes out[k] = Σ_j in[k mod len(in)][j] × exp(−2πi × j×k / len(out)).
func (f *fourier[T]) oddStage(x block[T], s stage) {
	for k, y := range s.out {
		clear(x.rows(y.re, s.run))
		clear(x.rows(y.im, s.run))
		for j := range s.radix {
			yRe, yIm, xRe, xIm := x.operands(y, s.in[k%len(s.in)].after(j*s.run), s.run)
			w := f.turns(j*k%len(s.out)*2*s.run, 0)
			kernel.AddRotated(yRe, yIm, xRe, xIm, &w)
		}
	}
}

// split turns the transform of the pairs into that of the real numbers.
func (f *fourier[T]) split(x block[T]) {
	n := len(f.bins) - 1
	for k := range n/2 + 1 {
		a, b := f.pair(k)
		if k == 0 || 2*k == n {
			copy(x.rows(b.re, 1), x.rows(a.re, 1))
			copy(x.rows(b.im, 1), x.rows(a.im, 1))
		}
		// This leaves the transform of the even samples in b, and that of the odd ones in a, its parts swapped.
		kernel.SumAndDifference(x.operands(place{b.re, a.im}, place{a.re, b.im}, 1))
		evenRe, evenIm, oddRe, oddIm := x.operands(b, place{a.im, a.re}, 1)
		w := f.turns(0, k)
		kernel.Butterfly(evenRe, evenIm, oddRe, oddIm, &w)
	}
}
