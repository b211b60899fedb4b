package integer

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// A Window slides over the rows (axis 0) and columns (axis 1) of an image. It
// has Size, Stride and Dilation, each [2]int, and Pad, [2][2]int, before and
// after on each axis.
type Window = shapes.Window

// Weights are the constants of a convolution or a dense layer. With x the input
// less its zero point, output channel c is
//
//	Rescale(Factor × (Bias[c] + Σ x × Codes[…, c])) + zero point, saturated.
type Weights struct {
	// Codes are in Keras's order: height, width, input channel of the group,
	// output channel.
	Codes    []int8
	Bits     int // each code fits in so many, as two's complement; 1 means −1 or 1
	Bias     []int64
	Channels []quantizers.Channel
}

// Conv convolves an image. The channels are split into Groups, each convolved
// alone; with one input channel in each, it is a depthwise convolution.
// Padding holds the real value zero.
type Conv struct {
	Window
	Groups int
	Weights
}

// Dense multiplies the last axis by a matrix.
type Dense struct {
	Weights
}

// Weights returns the weights of a convolution or a dense layer, or else nil.
func (l *Layer) Weights() *Weights {
	switch op := l.Op.(type) {
	case *Conv:
		return &op.Weights
	case *Dense:
		return &op.Weights
	}
	return nil
}

// MACs returns the multiply-adds of the layer's weights, or of its product of two tensors, for one sample.
func (l *Layer) MACs() int {
	switch op := l.Op.(type) {
	case *Recurrent:
		return len(op.Codes) * l.Inputs[0].Shape[0]
	case *MatMul:
		return l.Output.Size() * l.Inputs[0].Channels()
	}
	w := l.Weights()
	if w == nil {
		return 0
	}
	return len(w.Codes) * (l.Output.Size() / l.Output.Channels())
}

func (c *Conv) shape(l *Layer) ([]int, error) {
	if err := l.expectWeighted(); err != nil {
		return nil, err
	}
	shape, err := l.slide(c.Window, len(c.Channels))
	if err != nil {
		return nil, err
	}
	in := l.Inputs[0]
	if c.Groups < 1 || in.Channels()%c.Groups != 0 || len(c.Channels)%c.Groups != 0 {
		return nil, fmt.Errorf("%d groups do not divide %d input and %d output channels",
			c.Groups, in.Channels(), len(c.Channels))
	}
	return shape, c.check(l, c.Taps()*in.Channels()/c.Groups)
}

func (d *Dense) shape(l *Layer) ([]int, error) {
	if err := l.expectWeighted(); err != nil {
		return nil, err
	}
	in := l.Inputs[0]
	last := len(in.Shape) - 1
	return append(in.Shape[:last:last], len(d.Channels)), d.check(l, in.Channels())
}

// expectWeighted is expect for a layer that may also change the type.
func (l *Layer) expectWeighted() error {
	if len(l.Inputs) == 1 && l.Output.Scales != nil {
		return nil
	}
	return l.expect(1)
}

func (w *Weights) check(l *Layer, depth int) error {
	in, n := l.Inputs[0], len(w.Channels)
	if n == 0 || len(w.Bias) != n || len(w.Codes) != depth*n {
		return fmt.Errorf("want %d×%d weights and %d biases, got %d and %d", depth, n, n, len(w.Codes), len(w.Bias))
	}
	if w.Bits < 1 || w.Bits > 8 {
		return fmt.Errorf("want weights of 1 to 8 bits, got %d", w.Bits)
	}
	floats := w.Channels[0].Rescale.Rounding == quantizers.Float32
	for c, channel := range w.Channels {
		r := channel.Rescale
		if floats != (r.Rounding == quantizers.Float32) {
			return fmt.Errorf("channel %d: want all channels to round as floats do, or none", c)
		}
		if floats && l.Output.Scales != nil {
			r.Rounding = quantizers.HalfUp
		}
		if channel.Factor < 1 || channel.Factor > 127 || r.Multiplier < 0 || checkRescales(r) != nil {
			return fmt.Errorf("channel %d: want a factor of 1 to 127 and a shift of 0 to 62, got %+v", c, channel)
		}
	}
	for row := range depth {
		for c, code := range w.Codes[row*n:][:n] {
			factor := w.Channels[c].Factor
			byteCode := int32(code) * factor
			if !w.holds(code) || byteCode != int32(int8(byteCode)) {
				return fmt.Errorf("channel %d: weight %d with factor %d does not fit %d bits in a byte",
					c, code, factor, w.Bits)
			}
		}
	}
	need, have := w.AccumulatorBits(in.Format), in.Type.AccumulatorBits()
	if need > have {
		return fmt.Errorf("the accumulator can need %d bits, and has %d", need, have)
	}
	return nil
}

func (w *Weights) holds(code int8) bool {
	if w.Bits == 1 {
		return code == -1 || code == 1
	}
	return code<<(8-w.Bits)>>(8-w.Bits) == code
}

// PackedInt4 reports whether a target's .tflite file stores weights that multiply x two to a byte.
func (w *Weights) PackedInt4(target string, x *Tensor) bool {
	return target == "micro" && w.Bits <= 4 && x.Type == Int8
}

// AccumulatorBits returns the width of the accumulator that sums codes of the type.
func (t Type) AccumulatorBits() int { return [...]int{Int8: 32, Int16: 48, Int32: 48}[t] }

// AccumulatorBits returns the width of the narrowest signed accumulator that
// no input in the given format can overflow, bias and factor included.
func (w *Weights) AccumulatorBits(in quantizers.Format) int {
	bound := 1.0 // the accumulator lies in [−bound, bound)
	for c, reach := range w.reaches(in) {
		factor, bias := float64(w.Channels[c].Factor), float64(w.Bias[c])
		bound = max(bound, -factor*(bias+reach[0]), factor*(bias+reach[1])+1)
	}
	return int(math.Ceil(math.Log2(bound))) + 1
}

// reaches returns each channel's least and greatest sum of products.
func (w *Weights) reaches(in quantizers.Format) [][2]float64 {
	n := len(w.Channels)
	positive, negative := make([]int64, n), make([]int64, n)
	for row := range len(w.Codes) / n {
		for c, code := range w.Codes[row*n:][:n] {
			below := int64(code & (code >> 7)) // min(code, 0), without a branch that random signs defeat
			positive[c] += int64(code) - below
			negative[c] += below
		}
	}
	lo, hi := min(float64(in.Min)-float64(in.Zero), 0), max(float64(in.Max)-float64(in.Zero), 0)
	reaches := make([][2]float64, n)
	for c := range reaches {
		p, q := float64(positive[c]), float64(negative[c])
		reaches[c] = [2]float64{lo*p + hi*q, hi*p + lo*q}
	}
	return reaches
}
