package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// buffer returns the value bits of the layer's working integers.
func (r *reader) buffer() int { return min(max(cmp.Or(r.Quant.BufferBits, 32), 2), 32) - 1 }

// window returns the layer's window of a size over v, and the shape that it leaves.
func (r *reader) window(v value, size [2]int) (w integer.Window, shape []int, err error) {
	if len(v.shape) != 3 {
		return w, nil, fmt.Errorf("want an image, got shape %v", v.shape)
	}
	w = integer.Window{Size: size, Stride: r.Strides, Dilation: r.Dilation}
	if r.Padding == "same" || r.PaddingValue != nil {
		w = w.Same(v.shape[0], v.shape[1])
	}
	out, err := w.Output(v.shape[0], v.shape[1])
	return w, []int{out[0], out[1], v.channels()}, err
}

func (r *reader) weighted(v value) (_ value, err error) {
	if r.Class != "QuantizedDepthwiseConv2D" {
		v = r.expand(v, r.buffer())
	}
	if !uniform(v.scales) {
		return v, errors.New("want an input with one scale")
	}
	var padding []int64
	if r.PaddingValue != nil {
		if padding, err = aligned(r.Quant.Weights.width(), false, r.PaddingValue, v); err != nil {
			return v, err
		}
		// Subtract the padding value from the input, which can then be padded with zeros.
		v.valueBits = min(max(v.valueBits, 15)+1, 31)
		v = r.identity(v)
		v.bias = each(len(padding), func(c int) int64 { return -padding[c] })
	}
	w, config := cmp.Or(r.weight("depthwise_kernel"), r.weight("kernel")), cmp.Or(r.Quant.Weights, r.Quant.Depthwise)
	groups := 1
	switch r.Class {
	case "QuantizedConv2DTranspose":
		v, w, err = r.insertZeros(v, w)
	case "QuantizedBufferTempConv", "QuantizedDepthwiseBufferTempConv":
		v, w, groups, err = r.buffered(v, w)
	case "QuantizedStatefulProjection":
		v, err = r.subsample(v)
	case "QuantizedDepthwiseConv2D", "QuantizedSeparableConv2D":
		w, groups = &savedWeight{Shape: []int{w.Shape[0], w.Shape[1], 1, w.Shape[2]}, Values: w.Values}, w.Shape[2]
	}
	if err != nil {
		return v, err
	}
	if v, err = r.product(v, w, groups, config); err != nil {
		return v, err
	}
	pointwise := r.weight("pointwise_kernel")
	if pointwise != nil {
		matrix := &savedWeight{Shape: pointwise.Shape[2:], Values: pointwise.Values}
		if v, err = r.product(v, matrix, 1, r.Quant.Pointwise); err != nil {
			return v, err
		}
	}
	n := v.channels()
	bias := r.weight("bias")
	if bias != nil {
		if v.bias, err = aligned(r.Quant.Bias.width(), false, bias.Values, v); err != nil {
			return v, err
		}
	}
	if len(padding) > 0 { // the bias gives back what was taken off the input
		for i, code := range v.sum.Codes {
			v.bias[i%n] += int64(code) * at(padding, i/n)
		}
	}
	return v, nil
}

// aligned returns weights in v's format, for each channel. They saturate at its buffer.
func aligned(bits int, unsigned bool, w []float32, v value) ([]int64, error) {
	q, _, err := quantizers.AlignedWeightQuantizer{Bits: bits, Unsigned: unsigned}.Call(w, v.format())
	limit := int64(1) << v.valueBits
	if v.sum == nil {
		limit = 1 << 15
	}
	for c, code := range q.FP.Values {
		q.FP.Values[c] = min(max(code, -limit), limit-1)
	}
	return q.FP.Values, err
}

// product applies a dense or a convolutional kernel.
func (r *reader) product(v value, w *savedWeight, groups int, config *quantizerConfig) (_ value, err error) {
	rank := len(w.Shape)
	filters := w.Shape[rank-1]
	if w.Shape[rank-2]*groups != v.channels() {
		return v, fmt.Errorf("its kernel of shape %v does not fit an input of shape %v", w.Shape, v.shape)
	}
	sum, out := new(integer.Conv), value{shape: slices.Clone(v.shape), valueBits: r.buffer()}
	if rank == 4 {
		if sum.Window, out.shape, err = r.window(v, [2]int(w.Shape)); err != nil {
			return v, err
		}
		sum.Groups = groups
	}
	config = cmp.Or(config, new(quantizerConfig))
	axis := string(config.Axis)
	lastAxis := slices.Contains([]string{"", "null", "-1", fmt.Sprint(rank - 1)}, axis)
	if config.unsigned() || config.width() > 8 || !lastAxis && !strings.Contains(r.Class, "Depthwise") {
		return v, errors.New("want signed weights of up to 8 bits with one scale, or one for each output channel")
	}
	var weights quantizers.QFloat
	switch {
	case !config.PowerOfTwo:
		q := quantizers.WeightQuantizer{Bits: config.width(), PerTensor: axis == "null"}
		weights, err = q.Call(w.Values, []int{len(w.Values) / filters, filters})
	case axis == "null":
		weights.FP, err = binaryWeights(config.width(), w.Values, 1)
	default:
		weights.FP, err = binaryWeights(config.width(), w.Values, filters)
	}
	if err != nil {
		return v, err
	}
	sum.Bits, sum.Codes = config.width(), each(len(w.Values), func(i int) int8 { return int8(weights.FP.Values[i]) })
	out.shape[len(out.shape)-1] = filters
	out.frac = each(filters, func(c int) int { return at(v.frac, c) + at(weights.FP.FracBits, c) })
	if weights.Scales != nil {
		out.scales = each(filters, func(c int) float32 { return v.scale(0) * at(weights.Scales, c) })
	} else if v.scales != nil {
		return v, errors.New("want a FixedPoint input for weights with a binary point")
	}
	return summed(out, r.tensor(v), sum), nil
}

// insertZeros turns a transposed convolution into an ordinary one: it puts zeros
// between and around the pixels, and flips the kernel.
func (r *reader) insertZeros(v value, w *savedWeight) (value, *savedWeight, error) {
	if len(v.shape) != 3 || r.Config["output_padding"] != nil || r.Dilation != shapes.Point.Dilation {
		return v, nil, errors.New("want an image, and no output_padding or dilation")
	}
	t := r.tensor(v)
	// A last row and a last column of zeros are what the gaps are taken from.
	padded := t.Like([]int{v.shape[0] + 1, v.shape[1] + 1, v.shape[2]})
	t = r.build.Add(r.Name, &integer.Pad{Amounts: [][2]int{{0, 1}, {0, 1}, {}}}, padded, t)
	for axis := range 2 {
		n, size, stride := v.shape[axis], w.Shape[axis], r.Strides[axis]
		excess := max(size-stride, 0)
		length, before := n*stride+excess, size-1
		if r.Padding == "same" {
			length, before = n*stride, before-excess/2
		}
		shape := slices.Clone(t.Shape)
		shape[axis] = length + size - 1
		if err := shapes.Check(append([]int{stride}, shape...)); err != nil {
			return v, nil, err
		}
		t = r.build.Add(r.Name, &integer.Take{Axis: axis, Indices: each(shape[axis], func(i int) int {
			i -= before
			if i < 0 || i%stride != 0 {
				return n
			}
			return min(i/stride, n)
		})}, t.Like(shape), t)
	}
	r.Strides, r.Padding = shapes.Point.Stride, "valid"
	taps, filters, inputs := w.Shape[0]*w.Shape[1], w.Shape[2], w.Shape[3]
	flipped := each(len(w.Values), func(i int) float32 {
		return w.Values[((taps-1-i/(inputs*filters))*filters+i%filters)*inputs+i/filters%inputs]
	})
	v.source, v.sum, v.shape = t, nil, t.Shape
	return v, &savedWeight{Shape: []int{w.Shape[0], w.Shape[1], inputs, filters}, Values: flipped}, nil
}
