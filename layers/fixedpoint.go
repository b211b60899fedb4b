package layers

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

// Call aligns a and b within the buffer, adds them, halves the sum if Average is
// set, and applies the output quantizer if there is one. It records each
// shift. A value that the buffer cannot hold is an error that wraps
// [quantizers.ErrOverflow].
func (q *QuantizedAdd) Call(a, b quantizers.FixedPoint) (quantizers.FixedPoint, error) {
	return call(q, a, b, func() (quantizers.FixedPoint, error) {
		sum, shifts, err := a.AlignAndAdd(b, cmp.Or(q.BufferBits, quantizers.DefaultBufferBits))
		if err != nil {
			return sum, err
		}
		record(&q.AShift, shifts[0])
		record(&q.BShift, shifts[1])
		if q.Average {
			sum = sum.ShiftPoint(1)
		}
		if q.OutputQuantizer != nil {
			var shift []int
			sum, shift, err = q.OutputQuantizer.Call(sum)
			record(&q.OutputShift, shift)
		}
		return sum, err
	})
}

func record(r **recorders.TensorRecorder, values []int) {
	*r = cmp.Or(*r, new(recorders.TensorRecorder))
	(*r).Record(values...)
}

// Call joins a and b, whose first axis is the batch, as [quantizers.FixedPoint.Concat] does.
func (q *QuantizedConcatenate) Call(a, b quantizers.FixedPoint) (quantizers.FixedPoint, error) {
	return call(q, a, b, func() (quantizers.FixedPoint, error) { return a.Concat(b, cmp.Or(q.Axis, -1)) })
}

// call runs f if both inputs are quantized, and names the layer in any error.
func call(l Layer, a, b quantizers.FixedPoint, f func() (quantizers.FixedPoint, error)) (quantizers.FixedPoint, error) {
	name := cmp.Or(l.Common().Name, naming.SnakeCase(Class(l)))
	if err := errors.Join(a.Validate(), b.Validate()); err != nil {
		return quantizers.FixedPoint{}, fmt.Errorf("layer %q: %s only accepts FixedPoint inputs: %w", name, Class(l), err)
	}
	y, err := f()
	if err != nil {
		return quantizers.FixedPoint{}, fmt.Errorf("layer %q: %w", name, err)
	}
	return y, nil
}
