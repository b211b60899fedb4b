package csource

import (
	"slices"

	"github.com/go-qat/qat/integer"
)

// A band is a smaller layer that computes a few rows of the real one's output. Running it count times,
// with the usual kernels, computes the whole output.
type band struct {
	*integer.Layer
	count int
	// Run i reads the codes of each whole input from start + i×step on. Those that
	// lie outside it are fill.
	start, step int
	fill        int32
}

const (
	// A band of several rows has at most bandPixels pixels, and that of an element-wise layer at most
	// bandCodes codes.
	bandPixels, bandCodes = 8, 128
	// Cutting a layer into fewer than leastBands bands saves no memory.
	leastBands = 4
)

// bandOf cuts a layer, or returns nil if it must run whole.
func bandOf(l *integer.Layer) *band {
	wide := func(t *integer.Tensor) bool { return t.Type != integer.Int8 }
	if slices.ContainsFunc(append(slices.Clip(l.Inputs), l.Output), wide) {
		return nil
	}
	if pointwise(l) {
		return pointwiseBand(l, divisor(l.Output.Size(), bandCodes))
	}
	in, out := l.Inputs[0].Shape, l.Output.Shape
	switch op := l.Op.(type) {
	case *integer.MaxPool:
		cut := *op
		return windowBand(l, &cut, &cut.Window, in, out, -128)
	case *integer.AveragePool:
		cut := *op
		if op.Pad == [2][2]int{} {
			return windowBand(l, &cut, &cut.Window, in, out, 0)
		}
	}
	if w, ok := weightedOf(l); ok {
		cut := *w.Conv
		return windowBand(l, &cut, &cut.Window, w.in, w.out, l.Inputs[0].Zero)
	}
	return nil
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

func pointwiseBand(l *integer.Layer, codes int) *band {
	return newBand(l, l.Op, []int{codes}, []int{codes}, band{step: codes})
}

// windowBand cuts along the rows, or along the columns of a single row. It changes
// w, which is the window of op.
func windowBand(l *integer.Layer, op integer.Op, w *integer.Window, in, out []int, fill int32) *band {
	axis := 0
	if in[0] == 1 && out[0] == 1 {
		axis = 1
	}
	in, out = slices.Clone(in), slices.Clone(out)
	rows := divisor(out[axis], max(bandPixels/(out[0]*out[1]/out[axis]), 1))
	row := l.Inputs[0].Size() / in[axis]
	b := band{start: -w.Pad[axis][0] * row, step: rows * w.Stride[axis] * row, fill: fill}
	in[axis], out[axis], w.Pad[axis] = (rows-1)*w.Stride[axis]+(w.Size[axis]-1)*w.Dilation[axis]+1, rows, [2]int{}
	return newBand(l, op, in, out, b)
}

func newBand(l *integer.Layer, op integer.Op, in, out []int, b band) *band {
	cut := func(t *integer.Tensor, shape []int) *integer.Tensor {
		return &integer.Tensor{Name: t.Name, Shape: shape, Type: t.Type, Format: t.Format}
	}
	b.Layer = &integer.Layer{Name: l.Name, Op: op, Output: cut(l.Output, out)}
	for _, t := range l.Inputs {
		b.Inputs = append(b.Inputs, cut(t, in))
	}
	b.count = l.Output.Size() / b.Output.Size()
	if b.count < leastBands {
		return nil
	}
	return &b
}

// divisor returns the largest divisor of n that is at most limit.
func divisor(n, limit int) int {
	for n%limit != 0 {
		limit--
	}
	return limit
}
