package tflite

import (
	"errors"
	"fmt"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// point is the window of one pixel.
var point = integer.Window{Size: [2]int{1, 1}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}

// reached returns w with just the padding that it reaches, and with no stride or
// dilation that has no effect.
func reached(w integer.Window, y, x *integer.Tensor) integer.Window {
	for axis := range 2 {
		if w.Size[axis] == 1 {
			w.Dilation[axis] = 1
		}
		w.Pad[axis][1] = max(overhang(w, axis, y, x), 0)
	}
	for axis := range 2 {
		if y.Shape[axis] == 1 && w.Pad == [2][2]int{} {
			w.Stride[axis] = 1 - overhang(w, axis, y, x)
		}
	}
	return w
}

// overhang returns how far the last window reaches past the end of x, which may be negative.
func overhang(w integer.Window, axis int, y, x *integer.Tensor) int {
	return (y.Shape[axis]-1)*w.Stride[axis] + w.Span(axis) - w.Pad[axis][0] - x.Shape[axis]
}

// named returns the options that slide w over x, and whether TFLite has a name for its padding.
func named(w integer.Window, x *integer.Tensor) (o schema.Options, ok bool) {
	for axis := range 2 {
		o.Size[axis] = int32(w.Size[axis])
		o.Stride[axis] = int32(w.Stride[axis])
		o.Dilation[axis] = int32(w.Dilation[axis])
	}
	o.Valid = w.Pad == [2][2]int{}
	return o, o.Valid || w.Same(x.Shape[0], x.Shape[1]) == w
}

// An objection reports a window that some kernel gets wrong on an image of this shape.
type objection func(w integer.Window, image []int) bool

// windowed returns the options that slide w over x, and x itself. If TFLite has no
// name for the padding, or the window is unfit, it returns a copy of x that is padded
// with fill, and then cropped if need be.
func (b *builder) windowed(
	y, x *integer.Tensor, w integer.Window, fill int32, unfit objection,
) (*integer.Tensor, schema.Options) {
	w = reached(w, y, x)
	long := max(w.Stride[0], w.Stride[1]) > npuStride
	l := b.made[x]
	if l != nil && long && fill == x.Zero {
		if pad, ok := l.Op.(*integer.Pad); ok && pad.Amounts[2] == [2]int{} {
			x, w.Pad[0][0], w.Pad[1][0] = l.Inputs[0], w.Pad[0][0]+pad.Amounts[0][0], w.Pad[1][0]+pad.Amounts[1][0]
			w = reached(w, y, x)
		}
	}
	if o, ok := named(w, x); !o.Valid && (!ok || long || unfit(w, x.Shape)) {
		x, w.Pad = b.margined(x, w.Pad, fill, long), [2][2]int{}
		w = reached(w, y, x)
	}
	if unfit(w, x.Shape) {
		for axis := range 2 {
			x = b.part(x, axis, dataflow.Ramp(0, x.Shape[axis]+overhang(w, axis, y, x)))
		}
	}
	o, _ := named(reached(w, y, x), x)
	return x, o
}

// margined returns an image with more rows and columns. Vela joins a PAD to the
// convolution after it, and then fails if the stride is long. So asRows pads the
// image as a matrix of its rows.
func (b *builder) margined(x *integer.Tensor, amounts [2][2]int, fill int32, asRows bool) *integer.Tensor {
	rows, columns, n := x.Shape[0]+amounts[0][0]+amounts[0][1], x.Shape[1]+amounts[1][0]+amounts[1][1], x.Channels()
	if !asRows {
		y := x.Like([]int{rows, columns, n})
		b.pad(y, x, [][2]int{amounts[0], amounts[1], {}}, fill)
		return y
	}
	y := x.Like([]int{rows, columns * n})
	b.pad(y, b.view(x, x.Shape[0], x.Shape[1]*n), [][2]int{amounts[0], {amounts[1][0] * n, amounts[1][1] * n}}, fill)
	return b.view(y, rows, columns, n)
}

func (b *builder) pool(y, x *integer.Tensor, op schema.Builtin, w integer.Window) error {
	if w.Span(0)*w.Span(1) != w.Taps() {
		return fmt.Errorf("want a pool without dilation, got %v", w.Dilation)
	}
	padded := x
	o, ok := named(reached(w, y, x), x)
	if op == schema.MaxPool2D {
		padded, o = b.windowed(y, x, w, x.Min, func(integer.Window, []int) bool { return false })
	} else if !ok {
		return errors.New(`an average pool needs "same" or "valid" padding`)
	}
	o.Kind = schema.PoolOptions
	b.clamped(y, x.Min, x.Max, func(y *integer.Tensor) { b.emit(op, version(x, 2, 3), o, b.tensor(y), b.tensor(padded)) })
	return nil
}
