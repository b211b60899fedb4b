package quantizeml

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

// maxPool adds a pool, with the given padding if that is equivalent to its own.
func (w *writer) maxPool(l *integer.Layer, input, preferred string) (*savedLayer, error) {
	op, in := l.Op.(*integer.MaxPool), l.Inputs[0]
	pads := map[string][2][2]int{"valid": {}, "same": op.Same(in.Shape[0], in.Shape[1]).Pad}
	for _, padding := range []string{preferred, "valid", "same"} {
		if pads[padding] == op.Pad && op.Dilation == shapes.Point.Dilation {
			if op.Size[0] != op.Size[1] || op.Stride[0] != op.Stride[1] {
				w.notef("Akida takes square pools and strides, not %v and %v", op.Size, op.Stride)
			}
			c := object{"pool_size": op.Size, "strides": op.Stride, "padding": padding}
			return w.add("QuantizedMaxPool2D", l.Name, c, input), nil
		}
	}
	return nil, fmt.Errorf("QuantizeML cannot pad a pool by %v", op.Pad)
}

// isGlobalPool reports whether op takes the mean of each channel, and nothing else.
func (w *writer) isGlobalPool(op *integer.Conv) bool {
	in, out := w.Inputs[0], w.Output
	mean := float64(op.Taps()) * float64(op.Codes[0]) * float64(w.step(op.Channels[0].Rescale))
	depthwise := op.Groups == in.Channels() && op.Groups == out.Channels()
	wholeImage := op.Taps() > 1 && op.Size == [2]int(in.Shape) && op.Pad == [2][2]int{}
	averages := uniform(op.Codes) && op.Codes[0] == 1<<(op.Bits-1)-1 && uniform(op.Channels) && math.Abs(mean-1) < 0.01
	unbiased := uniform(op.Bias) && op.Bias[0] == 0
	unclamped := (out.Min < out.Zero || in.Min == in.Zero) && bits.OnesCount32(uint32(out.Max-out.Zero+1)) == 1
	return depthwise && wholeImage && averages && unbiased && unclamped
}

func (w *writer) globalPool(op *integer.Conv) error {
	in, out := w.Inputs[0], w.Output
	l := w.identity("QuantizedConv2D", w.names[in], in.Channels(), op.Bits)
	if in.Min == in.Zero {
		l = w.add("QuantizedReLU", w.Name+"_relu", object{"max_value": nil}, l.Name)
	}
	l = w.add("QuantizedGlobalAveragePooling2D", w.Name, object{"keepdims": true}, l.Name)
	valueBits := bits.Len32(uint32(out.Max - out.Zero))
	signed := out.Min < out.Zero || valueBits == 7
	if signed {
		quantize(l, out, valueBits+1, true)
	} else {
		quantize(l, out, valueBits, false)
	}
	l.weight("rescaling_rate").Values[0] = w.step(op.Channels[0].Rescale) * float32(op.Taps()*int(op.Codes[0]))
	w.names[out] = l.Name
	return nil
}
