package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
)

func init() {
	registerOperators(map[string]operator{"DotProductAttention": dotProductAttention, "DivideNoNan": divideNoNaN})
}

// dotProductAttention attends without projections. Its query, key and value have positions, heads and a depth.
func dotProductAttention(o operation, _ *Value) *Value {
	in := []*Value{o.tensor(0, "query"), o.tensor(1, "key"), o.tensor(2, "value")}
	for _, x := range in {
		if x == nil || len(x.Shape) != 3 || x.Shape[1] != in[0].Shape[1] {
			return o.Errorf("want a query, a key and a value with as many heads, got shapes %v", shapesOf(o.inputs))
		}
	}
	o.setting("flash_attention") // which changes no result
	if o.setting("attn_logits_soft_cap") != nil || o.Argument(3, "bias") != nil {
		return o.Errorf("a bias and a soft cap are not supported")
	}
	op := graph.Attention{Heads: in[0].Shape[1], Causal: o.setting("is_causal") == true}
	shape := []int{in[0].Shape[0], op.Heads, in[2].Channels()}
	scale := o.Argument(5, "scale")
	if scale == nil {
		scale = 1 / math.Sqrt(float64(in[0].Channels()))
	}
	for i, x := range in {
		in[i] = o.reshape(x, x.Shape[0], op.Heads*x.Channels())
	}
	if scale != 1.0 {
		in[0] = o.rescale(in[0], scale, 0)
	}
	mask := o.tensor(4, "mask")
	if mask != nil {
		in = append(in, o.reshape(o.apply(graph.Differs{}, mask), align(mask.Shape, 3)...))
	}
	return o.reshape(o.apply(op, in...), shape...)
}

// divideNoNaN divides two tensors, and gives 0 where the divisor is 0.
func divideNoNaN(o operation, _ *Value) *Value {
	x, y := o.tensor(0, "x1"), o.tensor(1, "x2")
	if x == nil || y == nil {
		return o.Errorf("want two tensors")
	}
	reciprocal := curve{
		func(x float64) float64 {
			if x == 0 {
				return 0
			}
			return 1 / x
		},
		func(_, y float64) float64 { return -y * y },
	}
	return o.merge(graph.Mul{}, []*Value{x, o.curve("reciprocal_no_nan", reciprocal, y)})
}
