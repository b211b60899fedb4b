package kmodel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// enter copies the input to main memory, since the runtime hands it to the KPU.
// An input that is no image for the KPU comes as one channel, in its own order.
func (c *compiler) enter(in *integer.Tensor) error {
	if in.Type != integer.Int8 {
		return fmt.Errorf("the K210 has 8-bit inputs, got %v", in.Type)
	}
	shape, source := shapeOf(in), in
	if len(in.Shape) != 3 || min(shape.Width, shape.Height) < minSide {
		shape, source = plane(in), &integer.Tensor{Shape: []int{in.Size(), 1}}
	}
	c.input = new(buffer)
	var err error
	c.codes[source], err = c.shift(&Conv{From: shape, Depthwise: true}, c.input, in.Format, [2]int{})
	if err == nil && source != in {
		c.codes[in] = c.reshape(source, in)
	}
	return err
}

// shift makes conv a pass that only copies, from so many pixels down and across.
func (c *compiler) shift(conv *Conv, x *buffer, f quantizers.Format, by [2]int) (*buffer, error) {
	n := int(conv.From.Channels)
	same := quantizers.Channel{
		Factor: 1, Rescale: quantizers.Rescale{Multiplier: 1 << quantizers.K210Shift, Shift: quantizers.K210Shift},
	}
	ones := &integer.Weights{Bias: make([]int64, n), Channels: slices.Repeat([]quantizers.Channel{same}, n)}
	conv.Side = 3
	return c.convolve(conv, x, ones, f, f, func(filter, channel, row, column int) int8 {
		if (conv.Depthwise || channel == filter) && by == [2]int{row - 1, column - 1} {
			return 1
		}
		return 0
	})
}

// plane returns an image of one channel with room for a tensor: its own axes if
// they will do, or else those that waste least.
func plane(t *integer.Tensor) Shape {
	n := uint32(t.Size())
	best := Shape{maxWidth, max((n-1)/maxWidth+1, minSide), 1}
	for width := uint32(maxWidth); width >= minSide; width-- {
		s := Shape{width, max((n-1)/width+1, minSide), 1}
		own := int(width) == t.Channels()
		if s.Height <= maxHeight && (s.size() < best.size() || own && s.size() == best.size()) {
			best = s
		}
	}
	return best
}

func (c *compiler) conv(op *integer.Conv, x *buffer) (*buffer, error) {
	in, out, first := c.layer.Inputs[0], c.layer.Output, op.Channels[0]
	switch same := uniform(op, in); {
	case same && op.Taps() == 1 && in.Size() == out.Size():
		return c.table(x, func(code int32) int32 {
			sum := op.Bias[0] + int64(code-in.Zero)*int64(op.Codes[0])
			return out.Saturate(first.Rescale.Apply(int64(first.Factor) * sum))
		}), nil
	case same && first.Rescale.Shift > quantizers.K210Shift:
		return c.average(op, x)
	case flatWindow(op, in) && max(op.Size[0], op.Size[1]) > 3:
		return c.normalizedAverage(op, x)
	}
	return c.slide(op, in, out, x)
}

// slide runs a window as a part of the KPU's 3×3 or 1×1, at every pixel, and
// then picks those that its stride and padding keep.
func (c *compiler) slide(op *integer.Conv, in, out *integer.Tensor, x *buffer) (*buffer, error) {
	from, to := shapeOf(in), shapeOf(out)
	n, depth := out.Channels(), in.Channels()/op.Groups
	conv := &Conv{Side: 3, Depthwise: op.Groups == n && depth == 1 && n > 1}
	if op.Taps() == 1 && !conv.Depthwise {
		conv.Side = 1
	}

	var amounts [3][2]int
	var corner, first [2]int // where the window starts in the KPU's, and the first pixel kept
	lengths, kept := [2]int{int(from.Height), int(from.Width)}, [2]int{int(to.Height), int(to.Width)}
	for axis := range 2 {
		reach := (op.Size[axis]-1)*op.Dilation[axis] + 1
		if reach > 3 {
			return nil, fmt.Errorf("the KPU's kernels span at most 3×3 pixels, got %d×%d with dilation %d×%d: "+
				"use a stack of 3×3 kernels",
				op.Size[0], op.Size[1], op.Dilation[0], op.Dilation[1])
		}
		corner[axis] = (conv.Side - reach + 1) / 2
		first[axis] = conv.Side/2 - corner[axis] - op.Pad[axis][0]
		amounts[axis][0], first[axis] = max(-first[axis], 0), max(first[axis], 0)
		need := max(first[axis]+(kept[axis]-1)*op.Stride[axis]+1, minSide)
		amounts[axis][1] = max(need-amounts[axis][0]-lengths[axis], 0)
	}
	weight := func(filter, channel, row, column int) int8 {
		row, column = row-corner[0], column-corner[1]
		if !conv.Depthwise {
			channel -= filter / (n / op.Groups) * depth
		}
		i, j := row/op.Dilation[0], column/op.Dilation[1]
		if min(row, column, channel) < 0 || i >= op.Size[0] || j >= op.Size[1] || channel >= depth ||
			i*op.Dilation[0] != row || j*op.Dilation[1] != column {
			return 0
		}
		return op.Codes[((i*op.Size[1]+j)*depth+channel)*n+filter]
	}

	if op.Taps() == 1 && from.pixels() == 1 && to.pixels() == 1 && op.Pad == [2][2]int{} {
		conv.From = Shape{minSide, minSide, from.Channels}
		padded := c.emit(&AddPadding{Channels: from.Channels}, x)
		y, err := c.convolve(conv, padded, &op.Weights, in.Format, out.Format, weight)
		if err != nil {
			return nil, err
		}
		return c.emit(&RemovePadding{mainOutput, to.Channels}, y), nil
	}
	x, conv.From = c.pad(x, from, amounts, zeroOf(in.Format))
	y, err := c.convolve(conv, c.emit(&Upload{Shape: conv.From}, x), &op.Weights, in.Format, out.Format, weight)
	if err != nil {
		return nil, err
	}
	if op.Stride == [2]int{2, 2} && needsOwnPass(conv, to, first) {
		if y, err = c.shift(&Conv{From: conv.To}, c.emit(&Upload{Shape: conv.To}, y), out.Format, first); err != nil {
			return nil, err
		}
		first = [2]int{}
	}
	return c.pick(y, conv.To, to, first, op.Stride), nil
}

// needsOwnPass reports whether a stride of 2 from that first pixel should be a KPU pass of its own.
// The KPU can subsample only the even pixels of a plain convolution. An extra pass is chosen if its
// weights are smaller than the image that the processor would otherwise have to subsample.
func needsOwnPass(conv *Conv, to Shape, first [2]int) bool {
	from := conv.To
	return (conv.Depthwise || first != [2]int{}) && shrinks(from, to, 2) &&
		product(9, to.Channels, to.Channels) < from.size() && from.inKPU()+to.inKPU() <= kpuBytes
}

// dense is a 1×1 convolution. One with more inputs than the KPU has channels
// reads nine of them in each channel, through a 3×3 kernel.
func (c *compiler) dense(op *integer.Dense) (*buffer, error) {
	in, out := c.layer.Inputs[0], c.layer.Output
	inputs, n := in.Channels(), out.Channels()
	if in.Size() > inputs {
		return c.slide(&integer.Conv{Window: shapes.Point, Groups: 1, Weights: op.Weights}, in, out, c.codes[in])
	}
	// Flattening costs nothing if the weights take the board's order instead.
	image := cmp.Or(c.unshaped[in], in)
	x, w := c.codes[image], op.Weights
	w.Codes = make([]int8, 0, len(op.Codes))
	for channel := range image.Channels() {
		for i := channel; i < inputs; i += image.Channels() {
			w.Codes = append(w.Codes, op.Codes[i*n:][:n]...)
		}
	}
	if inputs <= maxChannels {
		return c.slide(&integer.Conv{Window: shapes.Point, Groups: 1, Weights: w}, in, out, x)
	}
	if inputs > 9*maxChannels {
		return nil, fmt.Errorf("a dense layer on the KPU has at most %d inputs, got %d: pool before it",
			9*maxChannels, inputs)
	}

	// The KPU's least height needs a fourth row, which the pixel that is kept does not see.
	channels := (inputs + 8) / 9
	var g gather
	for channel := range channels {
		g.add(x, 9*channel, 3*minSide)
	}
	x = c.emit(&Upload{Shape: Shape{3, minSide, uint32(channels)}}, c.gathered(&g))
	conv := &Conv{From: Shape{minSide, minSide, uint32(channels)}, Side: 3}
	y, err := c.convolve(conv, x, &w, in.Format, out.Format, func(filter, channel, row, column int) int8 {
		i := 9*channel + 3*row + column
		if i < inputs {
			return w.Codes[i*n+filter]
		}
		return 0
	})
	if err != nil {
		return nil, err
	}
	return c.emit(&RemovePadding{Unary{Flags: toMain, In: minSide + 1}, uint32(n)}, y), nil
}
