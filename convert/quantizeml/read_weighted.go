package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/qmlfile"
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
		if padding, err = aligned(r.Quant.Weights.Width(), false, r.PaddingValue, v); err != nil {
			return v, err
		}
		// Less the padding value, the input is padded with zero.
		v.valueBits = min(max(v.valueBits, 15)+1, 31)
		v = r.identity(v)
		v.bias = each(len(padding), func(c int) int64 { return -padding[c] })
	}
	w, config := cmp.Or(r.Weight("depthwise_kernel"), r.Weight("kernel")), cmp.Or(r.Quant.Weights, r.Quant.Depthwise)
	if r.Class == "QuantizedConv2DTranspose" {
		if v, w, err = r.spread(v, w); err != nil {
			return v, err
		}
	}
	if v, err = r.product(v, w, config); err != nil {
		return v, err
	}
	if w := r.Weight("pointwise_kernel"); w != nil {
		if v, err = r.product(v, &qmlfile.Weight{Shape: w.Shape[2:], Values: w.Values}, r.Quant.Pointwise); err != nil {
			return v, err
		}
	}
	n := v.channels()
	if bias := r.Weight("bias"); bias != nil {
		if v.bias, err = aligned(r.Quant.Bias.Width(), false, bias.Values, v); err != nil {
			return v, err
		}
	}
	for i, code := range v.sum.Codes[:len(v.sum.Codes)*min(len(padding), 1)] {
		v.bias[i%n] += int64(code) * at(padding, i/n)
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

// product applies a dense, convolutional or depthwise kernel.
func (r *reader) product(v value, w *qmlfile.Weight, config *quantizers.QuantizerConfig) (_ value, err error) {
	rank := len(w.Shape)
	inputs, filters, depthwise := w.Shape[rank-2], w.Shape[rank-1], w.Name == "depthwise_kernel"
	if inputs != v.channels() {
		return v, fmt.Errorf("its kernel of shape %v does not fit an input of shape %v", w.Shape, v.shape)
	}
	sum, shape := new(integer.Conv), slices.Clone(v.shape)
	if rank == 4 {
		if sum.Window, shape, err = r.window(v, [2]int(w.Shape)); err != nil {
			return v, err
		}
		if sum.Groups = 1; depthwise {
			sum.Groups, filters = inputs, inputs
		}
	}
	config = cmp.Or(config, new(quantizers.QuantizerConfig))
	axis := string(config.Axis)
	if config.Unsigned() || config.PowerOfTwo || !depthwise && !slices.Contains([]string{"", "null", "-1", fmt.Sprint(rank - 1)}, axis) {
		return v, errors.New("want signed weights with one scale, or one for each output channel")
	}
	q := &quantizers.WeightQuantizer{Bits: config.Width(), PerTensor: axis == "null"}
	weights, err := q.Call(w.Values, []int{len(w.Values) / filters, filters})
	if err != nil {
		return v, err
	}
	sum.Bits, sum.Codes = q.Bits, each(len(w.Values), func(i int) int8 { return int8(weights.FP.Values[i]) })
	shape[len(shape)-1] = filters
	return summed(value{
		shape: shape, valueBits: r.buffer(),
		frac:   each(filters, func(c int) int { return at(v.frac, c) }),
		scales: each(filters, func(c int) float32 { return v.scale(0) * at(weights.Scales, c) }),
	}, r.tensor(v), sum), nil
}

// spread turns a transposed convolution into an ordinary one: it puts zeros
// between and around the pixels, and flips the kernel.
func (r *reader) spread(v value, w *qmlfile.Weight) (value, *qmlfile.Weight, error) {
	if len(v.shape) != 3 || r.Config["output_padding"] != nil || r.Dilation != kernel.Point.Dilation {
		return v, nil, errors.New("want an image, and no output_padding or dilation")
	}
	t := r.tensor(v)
	t = r.add(&integer.Pad{Amounts: [][2]int{{0, 1}, {0, 1}, {}}}, like(t, []int{v.shape[0] + 1, v.shape[1] + 1, v.shape[2]}), t)
	for axis := range 2 {
		n, size, stride := v.shape[axis], w.Shape[axis], r.Strides[axis]
		excess := max(size-stride, 0)
		length, before := n*stride+excess, size-1
		if r.Padding == "same" {
			length, before = n*stride, before-excess/2
		}
		shape := slices.Clone(t.Shape)
		shape[axis] = length + size - 1
		if err := kernel.CheckShape(append([]int{stride}, shape...)); err != nil {
			return v, nil, err
		}
		t = r.add(&integer.Take{Axis: axis, Indices: each(shape[axis], func(i int) int {
			if i -= before; i < 0 || i%stride != 0 {
				return n
			}
			return min(i/stride, n)
		})}, like(t, shape), t)
	}
	r.Strides, r.Padding = kernel.Point.Stride, "valid"
	taps, filters, inputs := w.Shape[0]*w.Shape[1], w.Shape[2], w.Shape[3]
	flipped := each(len(w.Values), func(i int) float32 {
		return w.Values[((taps-1-i/(inputs*filters))*filters+i%filters)*inputs+i/filters%inputs]
	})
	v.in, v.sum, v.shape = t, nil, t.Shape
	return v, &qmlfile.Weight{Shape: []int{w.Shape[0], w.Shape[1], inputs, filters}, Values: flipped}, nil
}
