package quantizeml

import (
	"errors"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

var errFloat = errors.New("QuantizeML left it in float: quantize or train the model with data first")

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
		op = integer.NewTable(function, logits.Type, func(code int32) int32 {
			return out.Quantize(sigmoid(logits.Channel(0).Dequantize(code)))
		})
	case logits.Type == integer.Int8:
		op = integer.NewSoftmax(step)
	default:
		op = integer.NewSoftmax16(step)
	}
	return computed(r.build.Add(r.Name, op, out, logits), nil, 0), nil
}

// narrow returns logits in 16 bits, from −128 to 128.
func (r *reader) narrow(t *integer.Tensor) *integer.Tensor {
	const frac = 8
	n := t.Channels()
	op := &integer.Dense{Weights: integer.Weights{Codes: diagonal[int8](n), Bits: 2, Bias: make([]int64, n)}}
	op.Channels = each(n, func(c int) quantizers.Channel {
		factor := math.Ldexp(float64(t.Channel(c).Scale), frac)
		return quantizers.Channel{Factor: 1, Scale: 1, Rescale: quantizers.NewRescale(factor, 24, quantizers.HalfUp)}
	})
	return r.build.Add(r.Name, op, computed(t, slices.Repeat([]int{frac}, n), 15).newTensor(), t)
}
