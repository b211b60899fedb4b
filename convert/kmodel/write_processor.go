package kmodel

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

func (c *compiler) dequantize(x *buffer, n int, a Affine) *buffer {
	return c.emit(&Dequantize{elementwise(uint32(n)), a}, x)
}

func (c *compiler) quantize(x *buffer, a Affine) *buffer {
	return c.emit(&Quantize{elementwise(uint32(c.layer.Output.Size())), a}, x)
}

// table maps the engine's codes through f.
func (c *compiler) table(x *buffer, f func(code int32) int32) *buffer {
	l := &Requantize{Elementwise: elementwise(uint32(c.layer.Output.Size()))}
	for i := range l.Table {
		l.Table[i] = uint8(f(int32(i)-128) + 128)
	}
	return c.emit(l, x)
}

// clamp limits codes from lo to hi to those of the layer's output.
func (c *compiler) clamp(x *buffer, lo, hi int32) *buffer {
	out := c.layer.Output
	if out.Min <= lo && out.Max >= hi {
		return x
	}
	return c.table(x, func(code int32) int32 { return min(max(code, out.Min), out.Max) })
}

// add emits a float addition, which [quantizeAdd] later makes a quantized one.
func (c *compiler) add(a, b *buffer) (*buffer, error) {
	p, q, n := c.layer.Inputs[0], c.layer.Inputs[1], c.layer.Output.Size()
	if !slices.Equal(p.Shape, q.Shape) {
		return nil, fmt.Errorf("the K210 cannot broadcast %v with %v: add tensors of one shape", p.Shape, q.Shape)
	}
	first, second := c.dequantize(a, n, affineOf(p.Format)), c.dequantize(b, n, affineOf(q.Format))
	sum := c.emit(&Add{Flags: toMain, Count: uint32(n)}, first, second)
	return c.clamp(c.quantize(sum, affineOf(c.layer.Output.Format)), math.MinInt8, math.MaxInt8), nil
}

func (c *compiler) softmax(x *buffer) (*buffer, error) {
	in := c.layer.Inputs[0]
	if in.Size() != in.Channels() {
		return nil, fmt.Errorf("the K210's softmax takes one vector, got shape %v: end the model at the logits", in.Shape)
	}
	// The runtime takes off the largest input only if that is positive, and
	// divides by zero if all exponentials underflow.
	logits := affineOf(in.Format)
	if logits.Bias < -80 {
		logits.Bias = 0
	}
	y := c.emit(&Softmax{elementwise(uint32(in.Size()))}, c.dequantize(x, in.Size(), logits))
	return c.quantize(y, affineOf(c.layer.Output.Format)), nil
}

func (c *compiler) pooling(w integer.Window) QuantizedMaxPool {
	across := func(v [2]int) [2]uint32 { return [2]uint32{uint32(v[1]), uint32(v[0])} }
	return QuantizedMaxPool{
		mainOutput, shapeOf(c.layer.Inputs[0]), shapeOf(c.layer.Output), across(w.Size), across(w.Stride),
		across([2]int{w.Pad[0][0], w.Pad[1][0]}),
	}
}

func (c *compiler) maxPool(op *integer.MaxPool, x *buffer) (*buffer, error) {
	if op.Dilation != [2]int{1, 1} {
		return nil, errors.New("the K210 cannot dilate a pool")
	}
	pool, in := c.pooling(op.Window), c.layer.Inputs[0]
	return c.clamp(c.emit(&pool, x), in.Min, in.Max), nil
}

// A gather collects ranges of buffers into one.
type gather struct {
	parts []Range
	from  []*buffer
}

func (g *gather) add(b *buffer, at, n int) {
	switch last := len(g.parts) - 1; {
	case n == 0:
	case last >= 0 && g.from[last] == b && int(g.parts[last].Address+g.parts[last].Size) == at:
		g.parts[last].Size += uint32(n)
	default:
		g.parts, g.from = append(g.parts, Range{uint32(at), uint32(n)}), append(g.from, b)
	}
}

func (c *compiler) gathered(g *gather) *buffer {
	return c.emit(&QuantizedConcat{Flags: toMain, Parts: g.parts}, g.from...)
}

func (c *compiler) concat(op *integer.Concat, x []*buffer) *buffer {
	out, rows := c.layer.Output, 1
	if op.Axis < len(out.Shape)-1 {
		rows = out.Channels() * shapes.Size(out.Shape[:op.Axis])
	}
	var g gather
	for row := range rows {
		for i, t := range c.layer.Inputs {
			g.add(x[i], row*(t.Size()/rows), t.Size()/rows)
		}
	}
	return c.gathered(&g)
}

// reshape goes through the order with channels last, unless the channels stay.
func (c *compiler) reshape(in, out *integer.Tensor) *buffer {
	in = cmp.Or(c.unshaped[in], in)
	c.unshaped[out] = in
	x := c.codes[in]
	if in.Channels() == out.Channels() {
		return x
	}
	whole := Affine{Scale: 1}
	x = c.dequantize(x, in.Size(), whole)
	for _, rows := range []int{in.Channels(), out.Size() / out.Channels()} {
		if rows > 1 && rows < in.Size() {
			x = c.emit(&Flatten{mainOutput, Shape{uint32(in.Size() / rows), 1, uint32(rows)}}, x)
		}
	}
	return c.emit(&Quantize{elementwise(uint32(in.Size())), whole}, x)
}

func (c *compiler) padTensor(op *integer.Pad, x *buffer) (*buffer, error) {
	in := c.layer.Inputs[0]
	if len(in.Shape) > 3 {
		return nil, errRank
	}
	var amounts [3][2]int
	copy(amounts[3-len(op.Amounts):], op.Amounts)
	y, _ := c.pad(x, shapeOf(in), amounts, zeroOf(in.Format))
	return y, nil
}

var errRank = errors.New("the K210 pads and slices tensors of up to three axes")

// pad surrounds the rows, columns and channels of an image with a code.
func (c *compiler) pad(x *buffer, from Shape, amounts [3][2]int, code int32) (*buffer, Shape) {
	if amounts == [3][2]int{} {
		return x, from
	}
	grow := func(n uint32, axis int) uint32 { return n + uint32(amounts[axis][0]+amounts[axis][1]) }
	to := Shape{grow(from.Width, 1), grow(from.Height, 0), grow(from.Channels, 2)}
	// A table whose entries are all that code turns any memory into the padding.
	filling := &Requantize{}
	for i := range filling.Table {
		filling.Table[i] = uint8(code)
	}
	fill := c.emit(filling, x)
	var g gather
	done, longest := 0, 1
	fillTo := func(at int) {
		g.add(fill, 0, at-done)
		longest = max(longest, at-done)
	}
	height, width := int(from.Height), int(from.Width)
	for row := range int(from.Channels) * height {
		at := (row/height+amounts[2][0])*to.pixels() + (row%height+amounts[0][0])*int(to.Width) + amounts[1][0]
		fillTo(at)
		g.add(x, row*width, width)
		done = at + width
	}
	fillTo(to.size())
	filling.Elementwise = elementwise(uint32(longest))
	return c.gathered(&g), to
}

// pick takes evenly spaced pixels, by a 1×1 max pool with an offset. first and stride give the rows,
// then the columns.
func (c *compiler) pick(x *buffer, from, to Shape, first, stride [2]int) *buffer {
	if from == to {
		return x
	}
	start := Unary{Flags: toMain, In: uint32(first[0])*from.Width + uint32(first[1])}
	return c.emit(&QuantizedMaxPool{
		Unary: start, From: from, To: to, Size: [2]uint32{1, 1}, Stride: [2]uint32{uint32(stride[1]), uint32(stride[0])},
	}, x)
}

func (c *compiler) take(op *integer.Take, x *buffer) (*buffer, error) {
	rank, from, to := len(c.layer.Output.Shape), shapeOf(c.layer.Inputs[0]), shapeOf(c.layer.Output)
	if rank > 3 {
		return nil, errRank
	}
	axis, n := op.Axis+3-rank, len(op.Indices)
	length, step := c.layer.Inputs[0].Shape[op.Axis], op.Indices[min(1, n-1)]-op.Indices[0]
	spaced, resized := axis < 2 && (step > 0 || n == 1), axis < 2
	for i, index := range op.Indices {
		spaced = spaced && index == op.Indices[0]+i*step
		resized = resized && index == nearest(i, uint32(length), uint32(n))
	}
	switch first, stride := [2]int{}, [2]int{1, 1}; {
	case spaced:
		first[axis], stride[axis] = op.Indices[0], max(step, 1)
		return c.pick(x, from, to, first, stride), nil
	case resized:
		return c.emit(&QuantizedResize{Unary: mainOutput, From: from, Width: to.Width, Height: to.Height}, x), nil
	}
	var g gather
	run := [...]int{int(from.Width), 1, from.pixels()}[axis]
	for at := 0; at < from.size(); at += length * run {
		for _, index := range op.Indices {
			g.add(x, at+index*run, run)
		}
	}
	return c.gathered(&g), nil
}
