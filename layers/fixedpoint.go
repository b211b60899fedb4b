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
	return call(q, a, b, func() (sum quantizers.FixedPoint, err error) {
		valueBits := cmp.Or(q.BufferBits, quantizers.DefaultBufferBits) - 1
		alignedA, shiftA, errA := a.Align(b, valueBits)
		alignedB, shiftB, errB := b.Align(a, valueBits)
		if err := cmp.Or(errA, errB); err != nil {
			return sum, err
		}
		if sum, err = alignedA.Add(alignedB); err != nil {
			return sum, err
		}
		record(&q.AShift, shiftA)
		record(&q.BShift, shiftB)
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
func call(l Layer, a, b quantizers.FixedPoint, f func() (quantizers.FixedPoint, error)) (y quantizers.FixedPoint, err error) {
	if err = errors.Join(a.Validate(), b.Validate()); err != nil {
		err = fmt.Errorf("%s only accepts FixedPoint inputs: %w", Class(l), err)
	} else if y, err = f(); err == nil {
		return y, nil
	}
	return quantizers.FixedPoint{}, fmt.Errorf("layer %q: %w", cmp.Or(l.Common().Name, naming.SnakeCase(Class(l))), err)
}
