package spectrum

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// lanes is how many frames are transformed at a time.
const lanes = 16

// A block is rows of numbers, with a lane in each for each frame.
type block[T kernel.Real] []T

// A place is the rows of a complex number's two parts.
type place struct{ re, im int }

func (p place) after(rows int) place { return place{p.re + rows, p.im + rows} }

func (x block[T]) rows(first, n int) []T { return x[first*lanes:][:n*lanes] }

// operands returns the parts of n numbers at each of two places.
func (x block[T]) operands(a, b place, n int) (aRe, aIm, bRe, bIm []T) {
	return x.rows(a.re, n), x.rows(a.im, n), x.rows(b.re, n), x.rows(b.im, n)
}

// A transform takes the frames of a signal of type S to their bins, a block at a time.
type transform[S int16 | float32, T kernel.Real] struct {
	Framing
	channels, count int // of the frames of all channels
	rows            int // of a block
	bins            []place
	conjugated      int // the first bin whose imaginary part is negated
	run             func(x block[T], frames [lanes][]S, s *parallel.Scratch)
}

func newTransform[S int16 | float32, T kernel.Real](f Framing, in []int) *transform[S, T] {
	return &transform[S, T]{Framing: f, channels: in[1], count: in[1] * f.Frames(in[0])}
}

// byFourier has each frame multiplied by a window, as [kernel.Times] does, and transformed.
func (t *transform[S, T]) byFourier(window, twiddles []T) {
	f := newFourier(twiddles)
	n := len(f.bins) - 1
	t.rows, t.bins, t.conjugated = f.rows(), f.bins, (n+1)/2
	t.run = func(x block[T], frames [lanes][]S, _ *parallel.Scratch) {
		clear(x[len(window)/2*lanes : n*lanes])
		clear(x[(n+len(window)/2)*lanes : 2*n*lanes])
		for lane := 0; lane < lanes; lane += 4 {
			applyWindow(x[lane:], n*lanes, window, (*[4][]S)(frames[lane:]))
		}
		f.transform(x)
	}
}

// applyWindow fills four lanes of x. The odd samples go so many elements after the even ones.
func applyWindow[S int16 | float32, T kernel.Real](x []T, odd int, window []T, frames *[4][]S) {
	n := len(window)
	a, b, c, d := frames[0][:n], frames[1][:n], frames[2][:n], frames[3][:n]
	for i, w := range window {
		y := (*[4]T)(x[i&1*odd+i>>1*lanes:])
		y[0], y[1] = kernel.Times(T(a[i]), w), kernel.Times(T(b[i]), w)
		y[2], y[3] = kernel.Times(T(c[i]), w), kernel.Times(T(d[i]), w)
	}
}

// inOrder is for a run that leaves the two parts of each bin in turn.
func (t *transform[S, T]) inOrder(bins int) {
	t.rows, t.conjugated = 2*bins, bins
	for k := range bins {
		t.bins = append(t.bins, place{2 * k, 2*k + 1})
	}
}

// block transforms the frames from the first on, and returns how many there are in x.
func (t *transform[S, T]) block(x block[T], signal []S, first int, s *parallel.Scratch) int {
	defer s.Release(s.Mark())
	var frames [lanes][]S
	buffers := parallel.Borrow[S](s, lanes*t.Length)
	for lane := range frames {
		i := min(first+lane, t.count-1)
		frames[lane] = cut(t.Framing, buffers[lane*t.Length:][:t.Length], signal, i/t.channels, i%t.channels, t.channels)
	}
	t.run(x, frames, s)
	return min(lanes, t.count-first)
}

// parts sets a row of y for each of n frames: the real parts, and then the imaginary ones.
func (t *transform[S, T]) parts(y []T, x block[T], n int) {
	for k := range t.bins {
		for lane := range n {
			row := y[2*lane*len(t.bins):]
			row[k], row[len(t.bins)+k] = t.bin(x, k, lane)
		}
	}
}

// angles sets a row of y for each of n frames.
func (t *transform[S, T]) angles(y []T, x block[T], n int, angle func(re, im T) T) {
	for k := range t.bins {
		for lane := range n {
			y[lane*len(t.bins)+k] = angle(t.bin(x, k, lane))
		}
	}
}

// bin returns bin k of one frame.
func (t *transform[S, T]) bin(x block[T], k, lane int) (re, im T) {
	re, im = x[t.bins[k].re*lanes+lane], x[t.bins[k].im*lanes+lane]
	if k >= t.conjugated {
		return re, -im
	}
	return re, im
}

// square sets a row of powers for each frame.
func square[T kernel.Real, P int64 | float32](powers []P, x block[T], bins []place) {
	n := len(bins)
	for lane := 0; lane < lanes; lane += 4 {
		row := func(i int) []P { return powers[(lane+i)*n:][:n] }
		a, b, c, d := row(0), row(1), row(2), row(3)
		for k, p := range bins {
			re, im := (*[4]T)(x[p.re*lanes+lane:]), (*[4]T)(x[p.im*lanes+lane:])
			a[k], b[k] = P(re[0])*P(re[0])+P(im[0])*P(im[0]), P(re[1])*P(re[1])+P(im[1])*P(im[1])
			c[k], d[k] = P(re[2])*P(re[2])+P(im[2])*P(im[2]), P(re[3])*P(re[3])+P(im[3])*P(im[3])
		}
	}
}
