package nettest

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// operands returns x and a partner, in either order, and the shape to which they
// broadcast, or nil. An aligned partner has the format of x.
func (b *builder) operands(x *integer.Tensor, aligned bool) (p, q *integer.Tensor, shape []int) {
	f, shape := x.Format, slices.Clone(x.Shape)
	if !aligned {
		f = b.format(-3*b.Float64(), 0.5+3*b.Float64(), 8)
	}
	if b.oneIn(2) {
		for axis, n := range shape {
			if b.oneIn(2) {
				shape[axis] = 1
			} else if n == 1 {
				shape[axis] = b.between(1, 3)
			}
		}
	}
	switch b.IntN(5) {
	case 0:
		q = b.constant(shape, f)
	case 1:
		q = b.input(shape, f)
	case 2:
		q = b.project(x, []int{1, x.Channels()}[b.IntN(2)], f)
	default:
		q = b.earlier(x, aligned)
	}
	if q == nil {
		return nil, nil, nil
	}
	shape = must(shapes.Broadcast(x.Shape, q.Shape))
	if b.oneIn(3) {
		return q, x, shape
	}
	return x, q, shape
}

// earlier returns the first tensor that broadcasts with x, for a skip connection.
func (b *builder) earlier(x *integer.Tensor, aligned bool) *integer.Tensor {
	for _, l := range b.model.Layers {
		for _, t := range l.Inputs {
			if _, err := shapes.Broadcast(x.Shape, t.Shape); err == nil && (!aligned || t.Format == x.Format) {
				return t
			}
		}
	}
	return x
}

func (b *builder) add(x *integer.Tensor) *integer.Tensor {
	p, q, shape := b.operands(x, false)
	if shape == nil {
		return nil
	}
	return b.sum(p, q, shape)
}

func (b *builder) sum(p, q *integer.Tensor, shape []int) *integer.Tensor {
	kind := b.IntN(5)
	op := &integer.Add{Subtract: kind == 0, Average: kind == 1}
	meanP, varianceP := b.moments(p, 1)
	meanQ, varianceQ := b.moments(q, 1)
	combine, terms := quantizers.Target.Sum, float32(1)
	if op.Subtract {
		combine = quantizers.Difference
		meanQ[0] = -meanQ[0]
	}
	if op.Average {
		terms = 2
	}
	f, a := b.output((meanP[0]+meanQ[0])/float64(terms), math.Sqrt(varianceP[0]+varianceQ[0])/float64(terms))
	f.Scale *= terms
	sum, scale, err := combine(b.target, p.Format, q.Format, f)
	if err != nil {
		return nil
	}
	op.Sum, f.Scale = sum, scale/terms
	return b.try(op, shape, a.clamp(f), p, q)
}

func (b *builder) mul(x *integer.Tensor) *integer.Tensor {
	p, q, shape := b.operands(x, false)
	if shape == nil {
		return nil
	}
	meanP, varianceP := b.moments(p, 1)
	meanQ, varianceQ := b.moments(q, 1)
	mean := meanP[0] * meanQ[0]
	power := (varianceP[0] + meanP[0]*meanP[0]) * (varianceQ[0] + meanQ[0]*meanQ[0])
	f, a := b.output(mean, math.Sqrt(max(power-mean*mean, 0)))
	rescale, scale, err := b.target.Product(p.Format, q.Format, f)
	if err != nil {
		return nil
	}
	f.Scale = scale
	return b.try(&integer.Mul{Rescale: rescale}, shape, a.clamp(f), p, q)
}

func (b *builder) extremum(x *integer.Tensor) *integer.Tensor {
	p, q, shape := b.operands(x, true)
	if shape == nil {
		return nil
	}
	return b.try(&integer.Extremum{Minimum: b.oneIn(2)}, shape, x.Format, p, q)
}

func (b *builder) table(x *integer.Tensor) *integer.Tensor {
	op := new(integer.Table)
	function, f := math.Sin, b.format(-1, 1, b.bits())
	switch b.IntN(3) {
	case 0:
		op.Function, f = "sigmoid", b.format(0, 255.0/256, 8)
		function = func(v float64) float64 { return 1 / (1 + math.Exp(-v)) }
	case 1:
		op.Function, function, f = "tanh", math.Tanh, b.format(-1, 127.0/128, 8)
	}
	lo, hi := x.Type.Limits()
	for code := lo; code <= hi; code++ {
		op.Codes = append(op.Codes, f.Quantize(float32(function(float64(x.Dequantize(code))))))
	}
	return b.try(op, x.Shape, f, x)
}
