package csource

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

// A band is a smaller layer that computes a few rows of the real one's output, with the usual kernels.
// Running it count times computes all of that output, and the last run may go past its end.
type band struct {
	*integer.Layer
	count int
	// Run i reads the codes of each whole input from start + i×step on. Those that
	// lie outside it must be fill.
	start, step int
	fill        int32
	// accumulates marks the mean of a whole image, whose output is ready after the last run.
	accumulates bool
}

// span returns the number of codes that a run reads of each input.
func (b *band) span() int { return b.Inputs[0].Size() }

// overruns reports whether some run reads outside an input of so many codes.
func (b *band) overruns(size int) bool {
	return !b.accumulates && (b.start < 0 || b.start+(b.count-1)*b.step+b.span() > size)
}

// bandOf cuts a layer into bands of about so many pixels, or returns nil if it must run whole.
// A layer without a window takes the codes of given at a time, unless that is 0.
func bandOf(l *integer.Layer, pixels, given int) *band {
	unfit := func(t *integer.Tensor) bool { return t.Type != integer.Int8 || t.Constant != nil }
	if slices.ContainsFunc(l.Inputs, unfit) || unfit(l.Output) {
		return nil
	}
	x, y := l.Inputs[0], l.Output
	if given == 0 {
		given = min(pixels*x.Channels(), x.Size())
	}
	if pointwise(l) {
		return newBand(l, l.Op, []int{given}, []int{given}, band{step: given, fill: x.Zero})
	}
	switch op := l.Op.(type) {
	case *integer.MaxPool:
		cut := *op
		return windowBand(l, &cut, &cut.Window, x.Shape, y.Shape, pixels, math.MinInt8)
	case *integer.AveragePool:
		cut, n := *op, x.Channels()
		switch {
		case op.Pad != [2][2]int{}:
			return nil
		case op.Taps()*n == x.Size():
			b := newBand(l, op, []int{max(given/n, 1), n}, y.Shape, band{accumulates: true})
			b.step, b.count = b.span(), ceilDiv(x.Size(), b.span())
			return b
		}
		return windowBand(l, &cut, &cut.Window, x.Shape, y.Shape, pixels, x.Zero)
	}
	w, ok := weightedOf(l)
	if !ok {
		return nil
	}
	cut, in, out := *w.Conv, w.in, w.out
	if cut.Window == shapes.Point { // its pixels are one long row
		pixels = max(pixels, min(in[1], in[0]))
		in, out = []int{1, in[0] * in[1], in[2]}, []int{1, out[0] * out[1], out[2]}
	}
	return windowBand(l, &cut, &cut.Window, in, out, pixels, x.Zero)
}

// pointwise reports whether each code of the result follows from the one at its
// place in each input.
func pointwise(l *integer.Layer) bool {
	switch l.Op.(type) {
	case *integer.Add, *integer.Mul, *integer.Extremum, *integer.Requantize, *integer.Table:
		return !slices.ContainsFunc(l.Inputs, func(t *integer.Tensor) bool { return t.Size() != l.Output.Size() })
	}
	return false
}

// windowBand cuts along the rows, or along the columns of a single row. It changes
// w, which is the window of op.
func windowBand(l *integer.Layer, op integer.Op, w *integer.Window, in, out []int, pixels int, fill int32) *band {
	axis := 0
	if in[0] == 1 && out[0] == 1 {
		axis = 1
	}
	in, out = slices.Clone(in), slices.Clone(out)
	width := out[1-axis]
	// Of the heights near that which is asked for, take the one that computes the fewest pixels in vain.
	most := min(max(pixels/width, 1), out[axis])
	rows := most
	computed := func(rows int) int { return ceilDiv(out[axis], rows) * tiledPixels(op, rows*width) }
	for fewer := most - 1; 2*fewer >= most; fewer-- {
		if computed(fewer) < computed(rows) {
			rows = fewer
		}
	}
	row := l.Inputs[0].Size() / in[axis]
	b := band{start: -w.Pad[axis][0] * row, step: rows * w.Stride[axis] * row, fill: fill}
	in[axis], out[axis], w.Pad[axis] = (rows-1)*w.Stride[axis]+w.Span(axis), rows, [2]int{}
	return newBand(l, op, in, out, b)
}

// tiledPixels returns how many pixels' time so many take. A convolution's kernels take them in pairs.
func tiledPixels(op integer.Op, pixels int) int {
	conv, ok := op.(*integer.Conv)
	if ok && conv.Groups == 1 {
		return pixels + pixels%2
	}
	return pixels
}

func newBand(l *integer.Layer, op integer.Op, in, out []int, b band) *band {
	cut := func(t *integer.Tensor, shape []int) *integer.Tensor {
		return &integer.Tensor{Name: t.Name, Shape: shape, Type: t.Type, Format: t.Format}
	}
	b.Layer = &integer.Layer{Name: l.Name, Op: op, Output: cut(l.Output, out)}
	for _, t := range l.Inputs {
		b.Inputs = append(b.Inputs, cut(t, in))
	}
	b.count = ceilDiv(l.Output.Size(), b.Output.Size())
	return &b
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
