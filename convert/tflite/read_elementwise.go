package tflite

import (
	"cmp"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// broadcastable returns x, which holds v, with the rank of y.
func (r *reader) broadcastable(x *integer.Tensor, v *dataflow.Value, y *integer.Tensor) *integer.Tensor {
	shape := append(slices.Repeat([]int{1}, len(y.Shape)), v.Shape...)
	return r.view(x, shape[len(v.Shape):]...)
}

func (r *reader) binary(n *dataflow.Node) {
	if n.Outputs[0].Type == schema.Int32 {
		r.combineLookUps(n)
		return
	}
	y, operand := r.result(n), r.operand
	if n.Op == schema.Maximum || n.Op == schema.Minimum {
		operand = func(v *dataflow.Value) *integer.Tensor { return r.aligned(v, n.Outputs[0]) }
	}
	p, q := r.broadcastable(operand(n.Inputs[0]), n.Inputs[0], y), r.broadcastable(operand(n.Inputs[1]), n.Inputs[1], y)
	var op integer.Op
	switch n.Op {
	case schema.Mul:
		op = &integer.Mul{Rescale: productRescale(p.Scale, q.Scale, y.Scale)}
	case schema.Maximum:
		op, y.Min, y.Max = &integer.Extremum{}, max(p.Min, q.Min), max(p.Max, q.Max)
	case schema.Minimum:
		op, y.Min, y.Max = &integer.Extremum{Minimum: true}, min(p.Min, q.Min), min(p.Max, q.Max)
	default:
		var sum *integer.Add
		sum, q = r.subtraction(sumOf(y, p, q, n.Op == schema.Sub), y, p, q)
		op = sum
		if sum.Subtract && p.Constant != nil && y.Type == integer.Int16 {
			// This may be the complement of a mask, whose products can be written only if its range is known.
			code := func(a, b int32) int32 { return y.Saturate(sum.Apply(int64(a-p.Zero), int64(b-q.Zero))) }
			y.Min, y.Max = code(p.Min, q.Max), code(p.Max, q.Min)
		}
	}
	r.define(n.Outputs[0], r.layer(op, y, p, q))
}

// prelu adds the positive part to the sloped negative one; one is always zero.
func (r *reader) prelu(n *dataflow.Node) {
	y := r.result(n)
	x := r.broadcastable(r.operand(n.Inputs[0]), n.Inputs[0], y)
	slopes := r.broadcastable(r.operand(n.Inputs[1]), n.Inputs[1], y)
	if slopes.Constant != nil {
		slopes = &integer.Tensor{
			Name: slopes.Name, Shape: slopes.Shape, Type: x.Type, Format: slopes.Format, Constant: slopes.Constant,
		}
	}
	up := rescale(float64(x.Scale) / float64(y.Scale))
	positive := r.mapped(y.Like(nil), x, func(v int64) int64 { return up.Apply(max(v, 0)) })
	negative := r.mapped(x.Like(nil), x, func(v int64) int64 { return min(v, 0) })
	product := &integer.Mul{Rescale: productRescale(x.Scale, slopes.Scale, y.Scale)}
	sloped := r.layer(product, y.Like(y.Shape), negative, slopes)
	r.define(n.Outputs[0], r.layer(&integer.Add{Sum: plainSum}, y, positive, sloped))
}

func (r *reader) softmax(n *dataflow.Node) {
	x, y := r.operand(n.Inputs[0]), r.result(n)
	if !(n.Beta > 0) || x.Type != y.Type {
		r.fail("want a positive beta and %v output, got %v and %v", x.Type, n.Beta, y.Type)
	}
	if y.Type == integer.Int16 {
		y.Format = integer.Probability16
	}
	if r.spend(4096) {
		r.define(n.Outputs[0], r.layer(cmp.Or(r.forms.restored[n], softmaxOf(x, n.Beta)), y, x))
	}
}

// A tabulation has everything that determines a table, as a key by which equal ones are shared.
type tabulation struct {
	op    schema.Builtin
	alpha float32
	codes integer.Type
	x, y  quantizers.Format
}

func (r *reader) function(n *dataflow.Node) {
	x, y := r.operand(n.Inputs[0]), r.result(n)
	if table, ok := r.forms.restored[n].(*integer.Table); ok {
		r.define(n.Outputs[0], r.table(y, x, table))
		return
	}
	if x.Type != y.Type {
		r.fail("want %v input, got %v", y.Type, x.Type)
		return
	}
	key := tabulation{n.Op, n.Alpha, x.Type, x.Format, y.Format}
	table := r.functions[key]
	if table != nil {
		r.define(n.Outputs[0], r.table(y, x, table))
		return
	}
	var err error
	same := rescale(float64(x.Scale) / float64(y.Scale))
	switch n.Op {
	case schema.Logistic:
		table, err = logistic(y, x)
	case schema.Tanh:
		table, err = tanh(y, x)
	case schema.HardSwish:
		table, err = hardSwish(y, x)
	case schema.Relu:
		table = tabulate("relu", y, x, func(v int64) int64 { return same.Apply(max(v, 0)) })
	case schema.Relu6: // clamps the codes, and does not rescale them
		six := int64(activated(x, schema.FusedRelu6).Max - x.Zero)
		table = tabulate("relu6", y, x, func(v int64) int64 { return min(max(v, 0), six) + int64(x.Zero-y.Zero) })
	case schema.LeakyRelu:
		slope := productRescale(x.Scale, max(n.Alpha, -n.Alpha), y.Scale)
		table = tabulate("leaky_relu", y, x, func(v int64) int64 {
			if v >= 0 {
				return same.Apply(v)
			}
			return slope.Apply(v) * int64(1-2*count(n.Alpha < 0))
		})
	case schema.Elu:
		table = tabulate("elu", y, x, func(v int64) int64 {
			value := x.Scale * float32(v)
			if v < 0 {
				value = float32(math.Exp(float64(value))) - 1
			}
			return int64(min(math.Round(float64(value*(1/y.Scale))), math.MaxInt32))
		})
	}
	if r.ok(err) {
		r.functions[key] = table
		r.define(n.Outputs[0], r.table(y, x, table))
	}
}
