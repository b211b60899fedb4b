package quantizeml

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// input reads an InputLayer. An input of floats gets its format from the InputQuantizer that follows.
func (r *reader) input() (value, error) {
	shape := r.shapes[r.Name]
	if shape == nil {
		shape = r.Shape[min(1, len(r.Shape)):]
	}
	if len(shape) == 0 || shapes.Check(shape) != nil {
		return value{}, fmt.Errorf("want an input of known shape, got %v", shape)
	}
	format := quantizers.Format{Scale: 1, Min: math.MinInt8, Max: math.MaxInt8}
	t := &integer.Tensor{Name: r.Name, Shape: shape, Format: format}
	r.inputs[r.Name] = t
	v := computed(t, make([]int, t.Channels()), 7)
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
	t, n, valueBits := in.source, in.channels(), r.Bits
	least, most := r.weight("range_min").Values, r.weight("range_max").Values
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
	v := computed(t, frac, valueBits)
	*t = *v.newTensor()
	t.Name = r.Inputs[0]
	if r.Signed {
		return v, nil
	}
	offsets := each(n, func(c int) float32 { return -at(least, c) })
	zero, err := quantizers.NewFixedPoint(offsets, []int{n}, valueBits, frac...)
	v = r.identity(v)
	v.bias, v.scales = zero.Values, each(n, func(int) float32 { return 1 })
	return v, err
}
