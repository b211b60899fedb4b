package kmodel

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// flatWindow reports whether a convolution weighs all pixels of a channel alike.
func flatWindow(op *integer.Conv, in *integer.Tensor) bool {
	n := len(op.Channels)
	return op.Groups == n && n == in.Channels() && op.Pad == [2][2]int{} && op.Dilation == [2]int{1, 1} &&
		slices.Equal(op.Codes[n:], op.Codes[:len(op.Codes)-n])
}

// uniform reports whether it weighs all channels alike too.
func uniform(op *integer.Conv, in *integer.Tensor) bool {
	return flatWindow(op, in) && slices.Min(op.Codes) == slices.Max(op.Codes) &&
		slices.Min(op.Bias) == slices.Max(op.Bias) &&
		slices.Equal(op.Channels[1:], op.Channels[:len(op.Channels)-1])
}

// mean returns, as floats, the mean in each window of the codes less their zero.
func (c *compiler) mean(op *integer.Conv, x *buffer) *buffer {
	in := c.layer.Inputs[0]
	x = c.dequantize(x, in.Size(), Affine{1, -float32(zeroOf(in.Format))})
	if op.Taps()*in.Channels() == in.Size() {
		return c.emit(&GlobalAveragePool{mainOutput, uint32(op.Taps()), uint32(in.Channels())}, x)
	}
	return c.emit(&AveragePool{QuantizedMaxPool: c.pooling(op.Window)}, x)
}

// average pools whole numbers in float32, and checks for every sum that
// quantizing their mean gives the engine's code.
func (c *compiler) average(op *integer.Conv, x *buffer) (*buffer, error) {
	in, out, taps := c.layer.Inputs[0], c.layer.Output, op.Taps()
	r, weight := op.Channels[0].Rescale, int64(op.Codes[0])*int64(op.Channels[0].Factor)
	unit := 1 / (r.Real() * float64(weight) * float64(taps))
	rounding := Affine{float32(unit), float32(-float64(zeroOf(out.Format)) * unit)}
	exact := op.Bias[0] == 0 && taps*math.MaxUint8 < 1<<24
	for sum := int64(in.Min-in.Zero) * int64(taps); exact && sum <= int64(in.Max-in.Zero)*int64(taps); sum++ {
		code := int32(rounding.code(float32(sum)/float32(taps))) - 128
		exact = min(max(code, out.Min), out.Max) == out.Saturate(r.Apply(sum*weight))
	}
	if !exact {
		return nil, fmt.Errorf("the K210 cannot average %d pixels exactly: pool in two steps", taps)
	}
	return c.clamp(c.quantize(c.mean(op, x), rounding), math.MinInt8, math.MaxInt8), nil
}

// normalizedAverage is an average with a gain and a bias for each channel, which
// only the KPU applies exactly. The processor hands it each sum in two codes: the
// nearest mean, and what is left over. The mean comes twice, to halve its weight.
func (c *compiler) normalizedAverage(op *integer.Conv, x *buffer) (*buffer, error) {
	const middle = 128 // the code for nothing left over
	l, taps, n := c.layer, op.Taps(), len(op.Channels)
	zero, pixels := zeroOf(l.Inputs[0].Format), l.Output.Size()/n
	w := integer.Weights{Codes: make([]int8, 3*n), Channels: op.Channels}
	for channel, code := range op.Codes[:n] {
		size := max(int(code), -int(code)) * int(op.Channels[channel].Factor)
		if size*(taps+1)/2 > math.MaxInt8 {
			return nil, fmt.Errorf("the K210 cannot average %d pixels and normalize in one step: "+
				"normalize before the pool", taps)
		}
		for row, weight := range []int{taps / 2, (taps + 1) / 2, 1} {
			w.Codes[row*n+channel] = code * int8(weight)
		}
		w.Bias = append(w.Bias, op.Bias[channel]+int64(code)*int64(zero-middle))
	}
	mean := c.mean(op, x)
	nearest := c.quantize(mean, Affine{1, -float32(zero)})
	negated := c.dequantize(nearest, l.Output.Size(), Affine{-1, float32(zero)})
	difference := c.emit(&Add{Flags: toMain, Count: uint32(l.Output.Size())}, mean, negated)
	rest := c.quantize(difference, Affine{1 / float32(taps), -middle / float32(taps)})
	var rows gather
	for channel := range n {
		for _, b := range []*buffer{nearest, nearest, rest} {
			rows.add(b, channel*pixels, pixels)
		}
	}

	window, codes := shapes.Point, quantizers.Format{Zero: zero - 128, Min: math.MinInt8, Max: math.MaxInt8}
	window.Size[0] = 3
	in := &integer.Tensor{Shape: []int{3, pixels, n}, Format: codes}
	out := &integer.Tensor{Shape: []int{1, pixels, n}, Format: l.Output.Format}
	return c.slide(&integer.Conv{Window: window, Groups: n, Weights: w}, in, out, c.gathered(&rows))
}
