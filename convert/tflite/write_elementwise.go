package tflite

import (
	"fmt"
	"reflect"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func (b *builder) sum(y, p, q *integer.Tensor, op *integer.Add) error {
	if op.Average {
		// An average has the codes of a sum at twice the scale.
		total := like(y, y.Shape)
		total.Scale *= 2
		if err := b.sum(total, p, q, &integer.Add{Sum: op.Sum, Subtract: op.Subtract}); err != nil {
			return err
		}
		return b.pointwise(y, total, summing(point, y.Channels(), quantizers.Channel{Factor: 1, Scale: 0.5, Rescale: unit}))
	}
	derived := sumOf(y, p, q, op.Subtract)
	if derived.Out.Shift < 31 {
		return fmt.Errorf("the output's scale %v is too fine for operands at %v and %v", y.Scale, p.Scale, q.Scale)
	}
	if !sameSums(derived, op, y, p, q) {
		return fmt.Errorf("want the sum %v that TFLite derives from the scales, got %v", derived.Sum, op.Sum)
	}
	builtin, o, v := schema.Add, schema.Options{Kind: schema.AddOptions}, version(y, 2, 3)
	if op.Subtract {
		builtin, o.Kind, v = schema.Sub, schema.SubOptions, max(version(y, 2, 5), int32(3*count(len(y.Shape) == maxAxes)))
	}
	b.binary(y, p, q, builtin, v, o)
	return nil
}

func (b *builder) product(y, p, q *integer.Tensor, op *integer.Mul) error {
	if p == q && !b.micro {
		// XNNPACK squares with a kernel that rounds otherwise.
		b.lookUp(y, p, tabulate("", y, p, func(v int64) int64 { return int64(y.Saturate(op.Rescale.Apply(v*v)) - y.Zero) }).Codes)
		return nil
	}
	derived := productRescale(p.Scale, q.Scale, y.Scale)
	if !sameCodes(derived, op.Rescale, y.Format) {
		return fmt.Errorf("want the rescale %v that TFLite derives from the scales, got %v", derived, op.Rescale)
	}
	if p.Reach()*q.Reach() >= 1<<min(derived.Shift, 31) {
		return fmt.Errorf("a multiplier of %.3g can overflow the product", derived.Real())
	}
	b.binary(y, p, q, schema.Mul, version(y, int32(2+count(derived.Real() >= 1)), 4), schema.Options{Kind: schema.MulOptions})
	return nil
}

func (b *builder) binary(y, p, q *integer.Tensor, op schema.Builtin, version int32, o schema.Options) {
	b.fused(y, func(y int32, a schema.Activation) {
		o.Activation = a
		b.emit(op, version, o, y, b.tensor(p), b.tensor(q))
	})
}

func (b *builder) extremum(y, p, q *integer.Tensor, minimum bool) {
	op, lo, hi := schema.Maximum, max(p.Min, q.Min), max(p.Max, q.Max)
	if minimum {
		op, lo, hi = schema.Minimum, min(p.Min, q.Min), min(p.Max, q.Max)
	}
	v := version(y, int32(2+count(len(y.Shape) == maxAxes)), 4)
	b.clamped(y, lo, hi, func(y *integer.Tensor) { b.emit(op, v, schema.Options{}, b.tensor(y), b.tensor(p), b.tensor(q)) })
}

func (b *builder) softmax(y, x *integer.Tensor, op integer.Op) error {
	if !reflect.DeepEqual(op, softmaxOf(x, 1)) {
		return fmt.Errorf("want the softmax that TFLite derives from the scale %v", x.Scale)
	}
	b.emit(schema.Softmax, version(x, 2, 3), schema.Options{Kind: schema.SoftmaxOptions, Beta: 1}, b.tensor(y), b.tensor(x))
	return nil
}

func softmaxOf(x *integer.Tensor, beta float32) integer.Op {
	if x.Type == integer.Int16 {
		return integer.NewSoftmax16(float64(x.Scale) * float64(beta))
	}
	return integer.NewSoftmax(float64(x.Scale) * float64(beta))
}
