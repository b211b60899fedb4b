package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

func (w *writer) dense(op *integer.Dense) error {
	in, n := w.Inputs[0], len(op.Channels)
	if in.Size() != in.Channels() {
		w.notef("Akida's dense layers take a vector, not shape %v", in.Shape)
	}
	l := w.add("QuantizedDense", w.Name, object{"units": n}, w.names[in])
	if err := w.setWeights(l, &op.Weights, op.Codes, "kernel", in.Channels(), n); err != nil {
		return err
	}
	return w.finishWeighted(l, &op.Weights)
}

func (w *writer) conv(op *integer.Conv) error {
	in, out, n := w.Inputs[0], w.Output, len(op.Channels)
	if w.isGlobalPool(op) {
		return w.globalPool(op)
	}
	depthwise := op.Groups == n && n == in.Channels() && !w.isQFloat[in]
	takes := func(size [2]int) bool { return akidaTakes(size, op.Window, depthwise, w.isQFloat[in]) }
	window, codes, padding := withKerasPadding(op, in, takes)
	input := w.names[in]
	if padding == "" {
		if w.isQFloat[in] {
			return fmt.Errorf("QuantizeML cannot pad an unsigned input by %v", op.Pad)
		}
		window, codes, padding, input = op.Window, op.Codes, "valid", w.pad(in, op.Pad[:]).Name
	}
	if !takes(window.Size) {
		w.notef("Akida has no kernel of %v with strides %v and dilation %v", window.Size, window.Stride, window.Dilation)
	}
	if op.Bits != 4 && op.Bits != 8 {
		w.notef("Akida takes weights of 4 or 8 bits, not %d", op.Bits)
	}
	c := object{"kernel_size": window.Size, "strides": window.Stride, "dilation_rate": window.Dilation, "padding": padding}
	class, name, filters := "QuantizedDepthwiseConv2D", "depthwise_kernel", 1
	if !depthwise {
		class, name, filters, c["filters"] = "QuantizedConv2D", "kernel", n, n
		codes = shapes.Ungroup(codes, in.Channels()/op.Groups, op.Groups, n)
	}
	l := w.add(class, w.Name, c, input)
	err := w.setWeights(l, &op.Weights, codes, name, window.Size[0], window.Size[1], in.Channels(), filters)
	if err != nil {
		return err
	}
	// Akida pools before the ReLU, which gives the same.
	next := w.soleReader(out)
	_, pools := next.Op.(*integer.MaxPool)
	if pools && out.Min == out.Zero {
		if window.Taps() == 1 {
			padding = "same"
		}
		if l, err = w.maxPool(next, l.Name, padding); err != nil {
			return err
		}
		if l.Config["padding"] != padding {
			w.notef("Akida pools only with the padding of the convolution")
		}
		defer func() { w.names[next.Output] = w.names[out] }()
	}
	return w.finishWeighted(l, &op.Weights)
}

// finishWeighted ends a block with weights. QuantizeML limits a ReLU before it
// rescales, which can miss the limit by a code: then the limit comes afterwards.
func (w *writer) finishWeighted(l *savedLayer, op *integer.Weights) error {
	out := w.Output
	hi := uint32(out.Max - out.Zero)
	misses := slices.ContainsFunc(op.Channels, func(c quantizers.Channel) bool {
		return c.Rescale.Real() > 0.9 || hi > 100 && bits.OnesCount32(uint32(c.Rescale.Multiplier)) == 1
	})
	limited := hi&(hi+1) != 0 || bits.Len32(hi) < fracBits(out)
	if out.Min != out.Zero || !limited || !misses {
		return w.finish(l, out)
	}
	return w.clampAfter(w.add("QuantizedReLU", w.Name+"_relu", object{"max_value": nil}, l.Name))
}

// akidaTakes reports whether Akida has a kernel of a size with w's strides. Its
// input stage takes any square one.
func akidaTakes(size [2]int, w integer.Window, depthwise, inputStage bool) bool {
	n, stride := size[0], w.Stride[0]
	return size[1] == n && w.Stride[1] == stride && w.Dilation == shapes.Point.Dilation &&
		(inputStage || stride == 1 && n%2 == 1 || stride == 2 && (n == 3 || n == 1 && !depthwise))
}

// withKerasPadding returns the window, the kernel and the padding, "valid" or "same", of
// a convolution that equals op. It may surround the kernel with zeros, and prefers a
// wanted size. The padding is "" if no such convolution exists.
func withKerasPadding(op *integer.Conv, in *integer.Tensor, wanted func([2]int) bool) (integer.Window, []int8, string) {
	if op.Pad == [2][2]int{} {
		return op.Window, op.Codes, "valid"
	}
	longer := max(op.Size[0], op.Size[1])
	squares := each(longer+2, func(i int) [2]int { return [2]int{longer + i, longer + i} })
	best := slices.DeleteFunc(slices.Clone(squares), func(size [2]int) bool { return !wanted(size) })
	for _, size := range slices.Concat(best, [][2]int{op.Size}, squares) {
		window, margins := enlarge(op.Window, size, in)
		if margins != nil {
			rest := len(op.Codes) / op.Taps()
			codes := make([]int8, window.Taps()*rest)
			pad := shapes.Pad{Amounts: append(margins, [2]int{})}
			shapes.Move(codes, op.Codes, pad.Moves([]int{op.Size[0], op.Size[1], rest}), 0)
			return window, codes, "same"
		}
	}
	return integer.Window{}, nil, ""
}

// enlarge returns a window of the given size with the padding "same", and the taps
// that it has before and after those of w, or nil if it cannot stand in for w.
func enlarge(w integer.Window, size [2]int, in *integer.Tensor) (large integer.Window, margins [][2]int) {
	large = w
	large.Size = size
	large = large.Same(in.Shape[0], in.Shape[1])
	want, _ := w.Output(in.Shape[0], in.Shape[1])
	got, _ := large.Output(in.Shape[0], in.Shape[1])
	for axis, dilation := range w.Dilation {
		more := large.Pad[axis][0] - w.Pad[axis][0]
		after := size[axis] - w.Size[axis] - more/dilation
		if got != want || more%dilation != 0 || min(more, after) < 0 {
			return large, nil
		}
		margins = append(margins, [2]int{more / dilation, after})
	}
	return large, margins
}

var errNotDerivable = errors.New("QuantizeML would derive other integers from its weights: " +
	"freeze it for the fixedpoint target")

// step returns the scale of a weight that QuantizeML rounds to a multiplier.
func (w *writer) step(r quantizers.Rescale) float32 {
	step := float32(r.Real()) * w.Output.Scale / w.Inputs[0].Scale
	if bits.OnesCount32(uint32(r.Multiplier)) == 1 {
		step *= 1 + 0x1p-10 // QuantizeML would round an exact power of two down to 255/256 of it
	}
	return step
}

// setWeights gives l the float kernel and bias that stand for op's, and checks that they do.
func (w *writer) setWeights(l *savedLayer, op *integer.Weights, codes []int8, name string, shape ...int) error {
	in, n := w.Inputs[0], len(op.Channels)
	steps := each(n, func(c int) float32 { return w.step(op.Channels[c].Rescale) })
	values := each(len(codes), func(i int) float32 { return float32(codes[i]) * steps[i%n] })
	bias := each(n, func(c int) float32 {
		b := op.Bias[c]
		if bits.OnesCount64(uint64(max(b, -b))) == 1 {
			return float32(b) * (1 + 0x1p-9) * steps[c] * in.Scale // a power of two, as in step
		}
		return float32(b) * steps[c] * in.Scale
	})
	l.Quant = quantConfig{Weights: &quantizerConfig{Bits: op.Bits}, BufferBits: 28}
	l.Weights = []*savedWeight{{Name: name, Shape: shape, Values: values}, {Name: "bias", Shape: []int{n}, Values: bias}}

	derived, err := (&quantizers.WeightQuantizer{Bits: op.Bits}).Call(values, []int{len(values) / n, n})
	if err != nil {
		return err
	}
	frac := slices.Repeat([]int{fracBits(in)}, n)
	sum := value{shape: []int{n}, frac: frac, scales: derived.Scales, valueBits: 27, sum: new(integer.Conv)}
	derivedBias, biasErr := aligned(8, false, bias, sum)
	_, multipliers, err := sum.format().ToFixedPoint(8)
	if err := cmp.Or(biasErr, err); err != nil {
		return err
	}
	sameCodes := slices.EqualFunc(derived.FP.Values, codes, func(a int64, b int8) bool { return a == int64(b) })
	same := sameCodes && slices.Equal(derivedBias, op.Bias)
	for c, multiplier := range multipliers.Float32() {
		factor := float64(multiplier * in.Scale / w.Output.Scale)
		same = same && op.Channels[c].Factor == 1 && factor == op.Channels[c].Rescale.Real()
	}
	if !same {
		return errNotDerivable
	}
	return nil
}

// identity adds a convolution with an identity kernel of the given width, since
// Akida applies a ReLU or a pool only after a convolution.
func (w *writer) identity(class, input string, n, bits int) *savedLayer {
	c := object{"kernel_size": shapes.Point.Size, "use_bias": false, "trainable": false}
	weight := &savedWeight{Name: "depthwise_kernel", Shape: []int{1, 1, n, 1}, Values: slices.Repeat([]float32{1}, n)}
	if class == "QuantizedConv2D" {
		c["filters"] = n
		weight = &savedWeight{Name: "kernel", Shape: []int{1, 1, n, n}, Values: diagonal[float32](n)}
	}
	l := w.add(class, w.Name+"_identity_conv", c, input)
	l.Quant, l.Weights = quantConfig{Weights: &quantizerConfig{Bits: bits}, BufferBits: 28}, []*savedWeight{weight}
	return l
}
