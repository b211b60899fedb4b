package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/qmlfile"
	"github.com/go-qat/qat/quantizers"
)

// Read returns the integer model that computes what QuantizeML does with a file.
// Of the layers that QuantizeML left in float it takes a final softmax or sigmoid.
func Read(data []byte) (*integer.Model, error) {
	f, err := qmlfile.Parse(data)
	if err != nil {
		return nil, err
	}
	r := &reader{model: &integer.Model{Name: f.Name, Target: target}, values: map[string]value{}, inputs: map[string]*integer.Tensor{}}
	for _, r.Layer = range f.Layers {
		var in []value
		for _, name := range r.Inputs {
			in = append(in, r.values[name])
		}
		if r.values[r.Name], err = r.layer(in); err != nil {
			return nil, fmt.Errorf("layer %q: %w", r.Name, err)
		}
	}
	for _, name := range slices.Concat(f.Inputs, f.Outputs) {
		if r.values[name].shape == nil {
			return nil, fmt.Errorf("the model has no layer %q", name)
		}
	}
	for _, name := range f.Inputs {
		if r.inputs[name] == nil {
			return nil, fmt.Errorf("want an InputLayer as input %q", name)
		}
		r.model.Inputs = append(r.model.Inputs, r.inputs[name])
	}
	for _, name := range f.Outputs {
		r.Layer = &qmlfile.Layer{Name: name}
		out := r.tensor(r.values[name])
		if slices.Contains(r.model.Inputs, out) || slices.Contains(r.model.Outputs, out) {
			out = r.add(&integer.Reshape{}, like(out, out.Shape), out)
		}
		out.Name, r.model.Outputs = name, append(r.model.Outputs, out)
	}
	return r.model, r.model.Validate()
}

const target = "fixedpoint"

type reader struct {
	*qmlfile.Layer // being read
	model          *integer.Model
	values         map[string]value
	inputs         map[string]*integer.Tensor
}

var errFloat = errors.New("QuantizeML left it in float: quantize or train the model with data first")

func (r *reader) layer(in []value) (v value, err error) {
	switch {
	case r.Class == "InputLayer":
		return r.input()
	case len(in) == 0 || slices.ContainsFunc(in, func(v value) bool { return v.shape == nil }):
		return v, errors.New("want inputs from the layers before it")
	case !r.IsQuantized():
		return r.float(in[0])
	case r.Class == "InputQuantizer":
		return r.inputQuantizer(in[0])
	case slices.ContainsFunc(in, func(v value) bool { return v.frac == nil }):
		return v, errors.New("want quantized inputs, got float")
	}
	switch v = in[0]; r.Class {
	case "QuantizedDense", "QuantizedConv2D", "QuantizedDepthwiseConv2D", "QuantizedSeparableConv2D", "QuantizedConv2DTranspose":
		v, err = r.weighted(v)
	case "QuantizedReLU":
		v, err = r.relu(v)
	case "QuantizedActivation":
		v, err = r.activation(v)
	case "QuantizedMaxPooling2D", "QuantizedMaxPool2D":
		v, err = r.maxPool(v)
	case "QuantizedGlobalAveragePooling2D":
		v, err = r.globalPool(v)
	case "QuantizedAdd", "QuantizedConcatenate":
		v, err = r.merge(in)
	case "QuantizedFlatten", "QuantizedReshape", "QuantizedPermute":
		v, err = r.rearrange(v)
	case "QuantizedRescaling":
		v.scales = each(v.channels(), func(c int) float32 { return v.scale(c) * r.Scale })
	case "QuantizedDropout":
	default:
		err = fmt.Errorf("%s is not supported", r.Class)
	}
	if err != nil || r.Quant.Output == nil {
		return v, err
	}
	return r.quantize(v)
}

// input takes integers as they are. Floats wait for their quantizer.
func (r *reader) input() (value, error) {
	shape := r.Shape[min(1, len(r.Shape)):]
	if len(shape) == 0 || kernel.CheckShape(shape) != nil {
		return value{}, fmt.Errorf("want an input of known shape, got %v", shape)
	}
	t := &integer.Tensor{Name: r.Name, Shape: shape, Format: quantizers.Format{Scale: 1, Min: math.MinInt8, Max: math.MaxInt8}}
	r.inputs[r.Name] = t
	v := plain(t, make([]int, t.Channels()), 7)
	switch r.DType {
	case "int8":
	case "uint8":
		t.Zero, v.valueBits = math.MinInt8, 8
	case "int16":
		t.Type, t.Min, t.Max, v.valueBits = integer.Int16, math.MinInt16, math.MaxInt16, 15
	default:
		v.frac = nil
	}
	return v, nil
}

func (r *reader) inputQuantizer(in value) (value, error) {
	t, n, valueBits := in.in, in.channels(), r.Bits
	least, most := r.Weight("range_min").Values, r.Weight("range_max").Values
	if r.Signed {
		valueBits--
	}
	if r.inputs[r.Inputs[0]] == nil || t.Scales != nil || valueBits < 1 || valueBits > 15 {
		return in, fmt.Errorf("want 2 to 16 bits and an input of its own, got %d bits and %q", r.Bits, r.Inputs[0])
	}
	frac := each(n, func(c int) int {
		if r.Signed {
			return quantizers.MaxFracBits(valueBits, max(at(most, c), -at(most, c), at(least, c), -at(least, c)))
		}
		return quantizers.MaxFracBits(valueBits, at(most, c)-at(least, c))
	})
	v := plain(t, frac, valueBits)
	*t = *v.holder()
	if t.Name = r.Inputs[0]; r.Signed {
		return v, nil
	}
	zero, err := quantizers.NewFixedPoint(each(n, func(c int) float32 { return -at(least, c) }), []int{n}, valueBits, frac...)
	v = r.identity(v)
	v.bias, v.scales = zero.Values, each(n, func(int) float32 { return 1 })
	return v, err
}

// float reads a final softmax or sigmoid.
func (r *reader) float(v value) (value, error) {
	function, _ := r.Config["activation"].(string)
	if r.Class == "Softmax" && r.Config["axis"] == -1.0 {
		function = "softmax"
	} else if r.Class != "Activation" {
		return v, errFloat
	}
	if function == "linear" {
		return v, nil
	}
	if function != "softmax" && function != "sigmoid" || v.frac == nil {
		return v, errFloat
	}
	logits := r.tensor(v)
	out := &integer.Tensor{Shape: v.shape, Format: integer.Probability}
	if logits.Type != integer.Int8 || !uniform(logits.Scales) {
		logits, out.Type, out.Format = r.narrow(logits), integer.Int16, integer.Probability16
	}
	var op integer.Op
	switch step := float64(logits.Channel(0).Scale); {
	case function == "sigmoid":
		op = tabulate(function, logits.Type, func(code int32) int32 { return out.Quantize(sigmoid(logits.Channel(0).Dequantize(code))) })
	case logits.Type == integer.Int8:
		op = integer.NewSoftmax(step)
	default:
		op = integer.NewSoftmax16(step)
	}
	return plain(r.add(op, out, logits), nil, 0), nil
}

// narrow returns logits in 16 bits, from −128 to 128.
func (r *reader) narrow(t *integer.Tensor) *integer.Tensor {
	const frac = 8
	n := t.Channels()
	op := &integer.Dense{Weights: integer.Weights{Codes: qmlfile.Ungroup(slices.Repeat([]int8{1}, n), 1, n, n), Bits: 2, Bias: make([]int64, n)}}
	op.Channels = each(n, func(c int) quantizers.Channel {
		return quantizers.Channel{Factor: 1, Scale: 1, Rescale: quantizers.NewRescale(math.Ldexp(float64(t.Channel(c).Scale), frac), 24, quantizers.HalfUp)}
	})
	return r.add(op, plain(t, slices.Repeat([]int{frac}, n), 15).holder(), t)
}

// quantize applies the layer's output quantizer.
func (r *reader) quantize(v value) (value, error) {
	c, n := r.Quant.Output, v.channels()
	q := quantizers.NewOutputQuantizer(min(max(c.Width(), 1), 24), !c.Unsigned(), r.Weight("range_max").Values...)
	if q.Bits != c.Width() || c.ScaleBits < 0 || c.ScaleBits > 24 {
		return v, fmt.Errorf("want an output of 1 to 24 bits with as many scale_bits, got %d and %d", c.Width(), c.ScaleBits)
	}
	multipliers := quantizers.FixedPoint{Values: []int64{1}, FracBits: []int{0}}
	if v.scales != nil {
		rate := cmp.Or(r.Weight("rescaling_rate"), &qmlfile.Weight{Values: []float32{1}})
		v.scales = each(n, func(c int) float32 { return v.scales[c] * at(rate.Values, c) })
		var err error
		if _, multipliers, err = v.format().ToFixedPoint(cmp.Or(c.ScaleBits, 8)); err != nil {
			return v, err
		}
		// The product saturates in the quantizer's own buffer.
		limit := int64(1) << min(max(cmp.Or(c.BufferBits, 32), 1), 60)
		v = v.clamp(func(c int) (lo, hi int64) {
			return -limit / at(multipliers.Values, c), limit / at(multipliers.Values, c)
		})
	}
	fracBits := q.FracBits()
	out := plain(&integer.Tensor{Shape: v.shape}, each(n, func(c int) int { return at(fracBits, c) }), q.ValueBits())
	out.in = r.emit(v, out, func(c int) quantizers.Rescale {
		return rescale(at(multipliers.Values, c), out.frac[c]-v.frac[c]-at(multipliers.FracBits, c))
	})
	return out, nil
}
